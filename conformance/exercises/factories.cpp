// Functions that make a tensor from numbers alone. The input `like` gives its device and dtype.
#include "exercises/define.hpp"

namespace tenon::conformance {
namespace {

/// Each call draws the same bits. How many a value takes depends on its dtype, so the oracle's
/// evaluation in float64 has to draw in float32 too.
TensorOptions seeded_float32(const Call& call) {
  manual_seed(0x0123456789abcdef);
  return call.in(0).options().dtype(kFloat32);
}

Exercise of_draws(OpDefinition own) {
  own.dtypes = TENON_DTYPE(TENON_FLOAT32);
  return {.op = Op(own), .variety = Variety::samples, .unsettled_by = TENON_NUMERICS_OWN_GENERATOR};
}

/// Its results are positions, whatever the dtype of `like`.
Exercise of_positions(OpDefinition own) {
  own.dtypes = TENON_DTYPE(TENON_INT64);
  return {Op(own), Variety::samples};
}

const Exercise kFactoryExercises[] = {
    {Op({
         .signature = "arange(like; start: int, end: int, step: int) -> out",
         .doc = "Evenly spaced whole numbers.",
         .dtypes = detail::dtypes::number,
         .decompose = [](const Call& call) -> Results {
           return arange(call.integer(0), call.integer(1), call.integer(2), call.in(0).options());
         },
         .samples = "[1] start=0 end=67 step=1\n[1] start=120 end=3 step=-7",
     }),
     Variety::samples},
    {Op({
         .signature = "eye(like) -> out",
         .doc = "Ones on the diagonal of a matrix of this shape.",
         .decompose = [](const Call& call) -> Results {
           return eye(call.in(0).size(0), call.in(0).size(1), call.in(0).options());
         },
         .samples = "[5,35]\n[35,5]",
     }),
     Variety::samples},
    of_positions({
        .signature = "tril_indices(like; offset: int) -> out",
        .doc = "For a matrix of this shape.",
        .decompose = [](const Call& call) -> Results {
          const Tensor& like = call.in(0);
          return tril_indices(like.size(0), like.size(1), call.integer(0), like.options());
        },
        .samples = "[5,7] offset=0\n[7,5] offset=-2",
    }),
    of_positions({
        .signature = "triu_indices(like; offset: int) -> out",
        .doc = "For a matrix of this shape.",
        .decompose = [](const Call& call) -> Results {
          const Tensor& like = call.in(0);
          return triu_indices(like.size(0), like.size(1), call.integer(0), like.options());
        },
        .samples = "[5,7] offset=0\n[7,5] offset=2",
    }),
    of_positions({
        .signature = "unravel_index(indices; shape: ints) -> out",
        .doc = "The coordinates, stacked.",
        .decompose = [](const Call& call) -> Results {
          return stack(unravel_index(call.in(0), call.list(0)));
        },
        .samples = "[35]:index(105) shape=(3,5,7)",
    }),
    of_draws({
        .signature = "rand(like) -> out",
        .doc = "From a fixed seed.",
        .decompose = [](const Call& call) -> Results {
          return rand(call.in(0).sizes(), seeded_float32(call));
        },
        .samples = "[3,67]",
    }),
    of_draws({
        .signature = "randn(like) -> out",
        .doc = "From a fixed seed.",
        .accuracy = Accuracy::normwise,
        .decompose = [](const Call& call) -> Results {
          return randn(call.in(0).sizes(), seeded_float32(call));
        },
        .samples = "[3,67]",
    }),
    of_draws({
        .signature = "randint(like; low: int, high: int) -> out",
        .doc = "From a fixed seed.",
        .decompose = [](const Call& call) -> Results {
          return randint(call.integer(0), call.integer(1), call.in(0).sizes(),
                         seeded_float32(call).dtype(kInt64));
        },
        .samples = "[3,67] low=-5 high=1000\n[67] low=0 high=2000000000",
    }),
    of_draws({
        .signature = "randperm(like) -> out",
        .doc = "From a fixed seed.",
        .decompose = [](const Call& call) -> Results {
          return randperm(call.in(0).numel(), seeded_float32(call).dtype(kInt64));
        },
        .samples = "[259]",
    }),
    of_draws({
        .signature = "bernoulli(like; p: float) -> out",
        .doc = "From a fixed seed.",
        .decompose = [](const Call& call) -> Results {
          return bernoulli(call.in(0).to(seeded_float32(call)),
                           call.attrs[0].scalar().to<double>());
        },
        .samples = "[3,67] p=0.3",
    }),
    of_draws({
        .signature = "dropout(x; p: float) -> out",
        .doc = "In training, from a fixed seed.",
        .decompose = [](const Call& call) -> Results {
          return dropout(call.in(0).to(seeded_float32(call)), call.attrs[0].scalar().to<double>(),
                         true);
        },
        .samples = "[3,67] p=0.75",
    }),
};

}  // namespace

std::span<const Exercise> factory_exercises() { return kFactoryExercises; }

}  // namespace tenon::conformance
