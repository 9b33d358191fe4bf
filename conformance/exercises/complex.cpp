// A complex operand is two real ones, and a complex result is viewed as real.
#include <tenon/ops.h>

#include "exercises/define.hpp"

namespace tenon::conformance {
namespace {

/// Inputs `first` and the next, as the parts of one tensor.
Tensor complex_at(const Call& call, size_t first) {
  return complex(call.in(first), call.in(first + 1));
}

Tensor parts_of(const Tensor& z) { return view_as_real(z).clone(); }

/// With the call's attributes `n`, `dim` and `norm`.
Tensor transformed(decltype(fft_fft)* transform, const Tensor& x, const Call& call) {
  return transform(x, integer_if_given(call, 0), call.integer(1), call.attrs[2].text());
}

Exercise of_transform(const OpDefinition& own) {
  return {normwise_op(own), Variety::gradients, {TENON_OP_FFT}};
}

const Exercise kComplexExercises[] = {
    {normwise_op({
        .signature = "complex_arithmetic(a, b, c, d) -> out",
        .doc = "The parts of z * conj(w) - z / w, for z = a + ib and w = c + id.",
        .decompose = [](const Call& call) -> Results {
          const Tensor z = complex_at(call, 0);
          const Tensor w = complex_at(call, 2);
          return parts_of(z * conj(w) - z / w);
        },
        .samples = "[3,5] [3,5] [5]:nonzero [5]:nonzero",
    })},
    {normwise_op({
        .signature = "complex_functions(a, b) -> out",
        .doc = "The parts of exp(z), log(z), sqrt(z), sin(z) and tanh(z), for z = a + ib.",
        .decompose = [](const Call& call) -> Results {
          const Tensor z = complex_at(call, 0);
          return parts_of(stack({exp(z), log(z), sqrt(z), sin(z), tanh(z)}));
        },
        .samples = "[3,5]:positive [3,5]:unit",
    })},
    {normwise_op({
        .signature = "complex_matmul(a, b, c, d) -> out",
        .doc = "The parts of the running sums along the rows of matmul(a + ib, c + id).",
        .decompose = [](const Call& call) -> Results {
          return parts_of(cumsum(matmul(complex_at(call, 0), complex_at(call, 2)), -1));
        },
        .samples = "[3,4] [3,4] [4,5] [4,5]\n[2,3,4] [2,3,4] [2,4,2] [2,4,2]",
    })},
    {normwise_op({
         .signature = "polar(abs, angle) -> out",
         .doc = "The parts of polar(abs, angle).",
         .decompose = [](const Call& call) -> Results {
           return parts_of(polar(call.in(0), call.in(1)));
         },
         .samples = "[3,5]:positive [5]",
     }),
     Variety::gradients},
    of_transform({
        .signature = "fft_fft(a, b; n: int, dim: int, norm: text) -> out",
        .doc = "The parts of the fft of a + ib.",
        .decompose = [](const Call& call) -> Results {
          return parts_of(transformed(fft_fft, complex_at(call, 0), call));
        },
        .samples = "[3,8] [3,8] dim=1 norm=backward\n[5,3] [5,3] n=7 dim=0 norm=ortho",
    }),
    of_transform({
        .signature = "fft_ifft(a, b; n: int, dim: int, norm: text) -> out",
        .doc = "The parts of the ifft of a + ib.",
        .decompose = [](const Call& call) -> Results {
          return parts_of(transformed(fft_ifft, complex_at(call, 0), call));
        },
        .samples = "[3,8] [3,8] dim=1 norm=backward\n[7,3] [7,3] n=5 dim=0 norm=forward",
    }),
    of_transform({
        .signature = "fft_rfft(x; n: int, dim: int, norm: text) -> out",
        .doc = "The parts of the rfft of x.",
        .decompose = [](const Call& call) -> Results {
          return parts_of(transformed(fft_rfft, call.in(0), call));
        },
        .samples = "[3,8] dim=1 norm=backward\n[7,3] dim=0 norm=ortho",
    }),
    of_transform({
        .signature = "fft_irfft(a, b; n: int, dim: int, norm: text) -> out",
        .doc = "The irfft of a + ib.",
        .decompose = [](const Call& call) -> Results {
          return transformed(fft_irfft, complex_at(call, 0), call);
        },
        .samples = "[3,5] [3,5] dim=1 norm=backward\n[4,3] [4,3] n=7 dim=0 norm=ortho",
    }),
};

}  // namespace

std::span<const Exercise> complex_exercises() { return kComplexExercises; }

}  // namespace tenon::conformance
