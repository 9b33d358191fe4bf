// Short complex programs from real operands to a real result. Conformance has no complex operands,
// and checks the rules on a device through these.
#include "ops/define.hpp"

namespace tenon::detail {
namespace {

/// Inputs `first` and the next, as the parts of one tensor.
Tensor operand_at(const Call& call, size_t first) {
  return complex(call.in(first), call.in(first + 1));
}

OpDefinition complex_program(OpDefinition own) {
  own.dtypes = set_of(kFloat32) | set_of(kFloat64);
  own.accuracy = Accuracy::normwise;
  return own;
}

const Op complex_arithmetic_op(complex_program({
    .signature = "complex_arithmetic(a, b, c, d) -> out",
    .doc = "The parts of z * conj(w) - z / w, for z = a + ib and w = c + id.",
    .decompose = [](const Call& call) -> Results {
      const Tensor z = operand_at(call, 0);
      const Tensor w = operand_at(call, 2);
      return view_as_real(z * conj(w) - z / w).clone();
    },
    .samples = "[3,5] [3,5] [5]:nonzero [5]:nonzero",
}));

const Op complex_functions_op(complex_program({
    .signature = "complex_functions(a, b) -> out",
    .doc = "The parts of exp(z), log(z), sqrt(z), sin(z) and tanh(z), for z = a + ib.",
    .decompose = [](const Call& call) -> Results {
      const Tensor z = operand_at(call, 0);
      return view_as_real(stack({exp(z), log(z), sqrt(z), sin(z), tanh(z)})).clone();
    },
    .samples = "[3,5]:positive [3,5]:unit",
}));

const Op complex_matmul_op(complex_program({
    .signature = "complex_matmul(a, b, c, d) -> out",
    .doc = "The parts of the running sums along the rows of matmul(a + ib, c + id).",
    .decompose = [](const Call& call) -> Results {
      return view_as_real(cumsum(matmul(operand_at(call, 0), operand_at(call, 2)), -1)).clone();
    },
    .samples = "[3,4] [3,4] [4,5] [4,5]\n[2,3,4] [2,3,4] [2,4,2] [2,4,2]",
}));

}  // namespace
}  // namespace tenon::detail
