// Reading and writing at the positions that an index tensor names.
#include "dispatch/job.hpp"
#include "ops/forms.hpp"
#include "ops/positions.hpp"

namespace tenon {
namespace {

/// Checks that the index has the shape of input 0 but for `dim`, and something to point at.
void check_index(const Call& call) {
  const int64_t dim = checked_dim(call);
  const IntArrayRef shape = call.in(0).sizes();
  const Tensor& index = call.in(1);
  if (index.dim() != call.in(0).dim() || Dims(index.sizes()).with(dim, shape[dim]) != shape) {
    fail("{}: an index of the shape {} does not fit the shape {} outside dimension {}",
         call.op.name, index.sizes(), shape, dim);
  }
  if (shape[dim] == 0 && index.numel() != 0) {
    fail<IndexError>("{}: dimension {} is empty, so every index is out of range", call.op.name,
                     dim);
  }
}

const Op gather_op({
    .signature = "gather(x, index: int64; dim: int) -> out",
    .id = 37,
    .doc =
        "out[..., j, ...] = x[..., index[..., j, ...], ...], with j at `dim`. The output has the "
        "index's shape, which is x's except at `dim`. An index below 0 or past the end is "
        "TENON_BAD_INDEX.",
    .family = Family::along_dim,
    .shape =
        [](const Call& call, Inferred& result) {
          check_index(call);
          result.shapes[0] = call.in(1).sizes();
        },
    .derivatives = {{{
        .reads = reads::in1,
        .vjp =
            [](const Point& at, const Tensor& v) {
              const auto [index, terms] = with_examples_along(at, at.integer(0), at.in(1), v);
              return summed_at(at.input_shape(), at.integer(0), index, terms);
            },
        .jvp = [](const Point& at, const Tensor& v) { return v.gather(at.integer(0), at.in(1)); },
    }}},
    .samples = "[3,5] [3,7]:index(5) dim=1\n"
               "[4,3,2] [6,3,2]:index(4) dim=0\n"
               "[2,6,3] [2,1,3]:index(6) dim=1\n"
               "[3,5] [3,0]:index(5) dim=1",
});

/// `v` times the derivative of a scatter's results by the base's elements, or by the source's.
Tensor weighted(const Point& at, const Tensor& v, bool of_source) {
  const int64_t dim = at.integer(0);
  const int64_t combiner = at.integer(1);
  const Tensor& index = at.in(1);
  const auto seen = [&](const Tensor& per_result) {
    return of_source ? per_result.gather(dim, index) : per_result;
  };
  if (combiner == TENON_COMBINE_SUM) {
    return v;
  }
  if (combiner == TENON_COMBINE_REPLACE) {
    const Tensor turn = positions_along(index, dim);
    const Tensor last_turn = scattered(full(at.result_shape(), -1, index.options()), dim, index,
                                       turn, TENON_COMBINE_MAX);
    return where(of_source ? seen(last_turn) == turn : last_turn < 0, v, 0);
  }
  const Widened wide(v.dtype());
  const Tensor base = wide(at.in(0));
  const Tensor source = wide(at.in(2));
  const auto count = [&](const Tensor& in_base, const Tensor& in_source) {
    return seen(scattered(in_base.to(base.dtype()), dim, index, in_source.to(base.dtype()),
                          TENON_COMBINE_SUM));
  };
  if (combiner == TENON_COMBINE_PROD) {
    // The product of the others: of those that are not zero, unless one of the others is.
    const auto factor = [](const Tensor& x) { return where(x == 0, 1, x); };
    const Tensor& own = of_source ? source : base;
    const Tensor product = seen(scattered(factor(base), dim, index, factor(source), combiner));
    const Tensor other_zeros = count(base == 0, source == 0) - (own == 0).to(own.dtype());
    // A single zero among them stays a factor, since the product has a derivative by it.
    const auto zero = [](const Tensor& x) { return where(x == 0, x, 0); };
    const Tensor other_zero = count(zero(base), zero(source)) - zero(own);
    return v * product / factor(own) *
           where(other_zeros == 0, 1, where(other_zeros == 1, other_zero, 0));
  }
  const Tensor base_chosen = (base == at.result()) | isnan(base);
  const Tensor source_chosen = (source == at.result().gather(dim, index)) | isnan(source);
  return where(of_source ? source_chosen : base_chosen, v / count(base_chosen, source_chosen), 0);
}

constexpr Reads kAllOfScatter = reads::in0 | reads::in1 | reads::in2 | reads::result;

const Op scatter_op({
    .signature = "scatter(base, index: int64, source; dim: int, combiner: combiner) -> out",
    .id = 35,
    .doc =
        "out = base; then out[..., index[..., j, ...], ...] is combined with source[..., j, ...], "
        "with j at `dim`. The index and the source have one shape, which is the base's except at "
        "`dim`. Combiners are as in reduce. With REPLACE the last j wins, or any j if the kernel "
        "is nondeterministic. An index below 0 or past the end is TENON_BAD_INDEX.",
    .family = Family::along_dim,
    .accuracy = Accuracy::accumulated,
    .autocast = AutocastClass::widest,
    .in_place_inputs = 1 << 0,
    .shape =
        [](const Call& call, Inferred& result) {
          check_index(call);
          check_combiner(call, result.dtype, TENON_COMBINE_REPLACE);
          if (call.in(2).sizes() != call.in(1).sizes()) {
            fail("scatter: the index has the shape {}, and the source {}", call.in(1).sizes(),
                 call.in(2).sizes());
          }
          result.shapes[0] = call.in(0).sizes();
          result.order = &call.in(0);
        },
    .when_empty = [](const Call& call) { copy_into(call.out(), call.in(0)); },
    .derivatives = {{
        {kAllOfScatter, [](const Point& at, const Tensor& v) { return weighted(at, v, false); }},
        {},
        {kAllOfScatter,
         [](const Point& at, const Tensor& v) {
           return weighted(at, v.gather(at.integer(0), at.in(1)), true);
         },
         [](const Point& at, const Tensor& v) {
           return summed_at(at.result_shape(), at.integer(0), at.in(1), weighted(at, v, true));
         }},
    }},
    .reads_at_most =
        [](const Call& call) {
          const int64_t combiner = call.integer(1);
          const bool linear = combiner == TENON_COMBINE_SUM || combiner == TENON_COMBINE_REPLACE;
          return linear ? reads::in1 : kAllOfScatter;
        },
    .samples = "[3,4] [3,9]:index(4) [3,9] dim=1 combiner=sum\n"
               "[5,2,3] [4,2,3]:index(5) [4,2,3] dim=0 combiner=sum\n"
               "[2,5] [2,4]:index(5) [2,4] dim=1 combiner=replace\n"
               "[2,4,3] [2,6,3]:index(4) [2,6,3] dim=1 combiner=max\n"
               "[3,4] [3,6]:index(4) [3,6] dim=1 combiner=min\n"
               "[2,4] [2,5]:index(4) [2,5] dim=1 combiner=prod\n"
               "[3,4] [3,0]:index(4) [3,0] dim=1 combiner=sum",
});

/// The part of x that an index covers: all of `whole_dim`, and the start of the others.
Tensor covered(std::string_view op, const Tensor& x, const Tensor& index, int64_t whole_dim) {
  Tensor part = x;
  for (int64_t d = 0; d < x.dim(); ++d) {
    if (index.dim() != x.dim() || (d != whole_dim && index.sizes()[d] > x.sizes()[d])) {
      fail("{}: an index of the shape {} does not fit inside the shape {}", op, index.sizes(),
           x.sizes());
    }
    if (d != whole_dim && index.sizes()[d] < x.sizes()[d]) {
      part = part.narrow(d, 0, index.sizes()[d]);
    }
  }
  return part;
}

/// Calls `combine(base, dim, index, source, out)` on the parts of `self` and `src` that the index
/// covers.
template <class Combine>
Tensor scatter_with(std::string_view op, const Tensor& self, int64_t dim, const Tensor& given_index,
                    const Tensor& src, Out out, Combine combine) {
  dim = wrap_dim(op, dim, self.dim());
  const Tensor index = with_a_dim(as_positions(op, given_index));
  if (index.numel() == 0) {
    return deliver(op, self.clone(), out);
  }
  const Tensor source = is_number(src) ? as_tensor(src, self).expand_as(index)
                                       : covered(op, with_a_dim(src), index, -1);
  const Tensor part = covered(op, with_a_dim(self), index, dim);
  if (part.is_same(self)) {
    return combine(self, dim, index, source, out);
  }
  const Tensor combined = combine(kept_from(out, part), dim, index, kept_from(out, source), Out());
  // Autocast may have widened it.
  Tensor result = empty_room_for(empty_like(self, combined.dtype()), {combined}).copy_(self);
  covered(op, with_a_dim(result), index, dim).copy_(combined);
  return deliver(op, std::move(result), out);
}

auto by(int64_t combiner) {
  return [=](const Tensor& base, int64_t dim, const Tensor& index, const Tensor& source, Out out) {
    return scattered(base, dim, index, source, combiner_for(base.dtype(), combiner), out);
  };
}

int64_t combiner_named(std::optional<std::string_view> reduce) {
  if (reduce && reduce != "add" && reduce != "multiply") {
    fail("scatter: reduce is \"{}\"; expected \"add\" or \"multiply\"", *reduce);
  }
  return !reduce ? TENON_COMBINE_REPLACE
                 : (reduce == "add" ? TENON_COMBINE_SUM : TENON_COMBINE_PROD);
}

}  // namespace

Tensor detail::scattered(const Tensor& base, int64_t dim, const Tensor& index, const Tensor& source,
                         int64_t combiner, Out out) {
  return call(scatter_op, {base, index, source}, {dim, combiner}, out);
}

Tensor detail::summed_at(IntArrayRef shape, int64_t dim, const Tensor& index,
                         const Tensor& source) {
  Tensor total = allocate_in_order_of(source, *impl(source).device, source.dtype(), shape);
  total = empty_room_for(std::move(total), {index});
  scattered(total.zero_(), dim, index, source, TENON_COMBINE_SUM, in_place(total));
  return total;
}

/// The elements that `index` names along `dim`, in its shape.
/// @op method out
/// @sample [4,5] [3,6]:index(5) dim=-1
Tensor gather(const Tensor& self, int64_t dim, const Tensor& index, Out out) {
  dim = wrap_dim("gather", dim, self.dim());
  const Tensor positions = with_a_dim(as_positions("gather", index));
  if (index.numel() == 0 && index.dim() != self.dim()) {
    return deliver("gather", self.flatten().narrow(0, 0, 0).clone().view(index.sizes()), out);
  }
  const Tensor x = covered("gather", with_a_dim(self), positions, dim);
  if (index.dim() == 0) {
    return deliver("gather", in_shape(call(gather_op, {x, positions}, {dim}), {}), out);
  }
  return call(gather_op, {x, positions}, {dim}, out);
}

/// The slices along `dim` that an index of one dimension names.
/// @op method out
/// @sample [4,3,2] [5]:index(3) dim=1
Tensor index_select(const Tensor& self, int64_t dim, const Tensor& index, Out out) {
  dim = wrap_dim("index_select", dim, self.dim());
  if (index.dim() > 1 || (self.dim() == 0 && index.numel() != 1)) {
    fail("index_select: an index of the shape {} cannot select from the shape {}", index.sizes(),
         self.sizes());
  }
  if (self.dim() == 0) {
    return gather(self, 0, index.reshape({}), out);
  }
  return call(gather_op,
              {self, spread_along(as_positions("index_select", index), self.sizes(), dim)}, {dim},
              out);
}

/// `self` with `src` written where `index` says along `dim`. Of equal indices the last wins, unless
/// `reduce` is "add" or "multiply".
/// @op method in_place out accuracy=accumulated
/// @sample [4,5] [3,2]:index(5) [3,4] dim=1
/// @sample [3,4] [3,6]:index(4) [3,6] dim=1 reduce=multiply
Tensor scatter(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src,
               std::optional<std::string_view> reduce /*= {}*/, Out out) {
  return scatter_with("scatter", self, dim, index, src, out, by(combiner_named(reduce)));
}

/// @op method in_place out
/// @sample [4,5] [4,2]:index(5) dim=1 value=3
Tensor scatter(const Tensor& self, int64_t dim, const Tensor& index, Scalar value,
               std::optional<std::string_view> reduce /*= {}*/, Out out) {
  return scatter(self, dim, index, *Operand(value), reduce, out);
}

/// `self` with `src` added where `index` says along `dim`.
/// @op method in_place out accuracy=accumulated
/// @sample [3,4] [7,4]:index(3) [7,4] dim=0
Tensor scatter_add(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src,
                   Out out) {
  return scatter_with("scatter_add", self, dim, index, src, out, by(TENON_COMBINE_SUM));
}

/// `self` with `src` combined into it where `index` says along `dim`, by "sum", "prod", "mean",
/// "amax" or "amin". Without `include_self`, an element that is named does not take part itself.
/// @op method in_place out accuracy=accumulated
/// @sample [3,4] [3,6]:index(4) [3,6] dim=1 reduce=mean
/// @sample [3,4] [2,3]:index(4) [3,6] dim=1 reduce=amax include_self=false
/// @sample [4,3] [3,3]:index(4) [3,3] dim=0 reduce=prod include_self=false
Tensor scatter_reduce(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& src,
                      std::string_view reduce, bool include_self /*= true*/) {
  return scatter_with(
      "scatter_reduce", self, dim, index, src, {},
      [&](const Tensor& base, int64_t along, const Tensor& at, const Tensor& source, Out) {
        return scatter_reduced("scatter_reduce", base, along, at, source, reduce, include_self);
      });
}

}  // namespace tenon
