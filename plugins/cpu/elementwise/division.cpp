// The elementwise ops that x86 has no vector instructions for: integer division, remainders and
// integer powers.
#include <cmath>
#include <optional>

#include "elementwise/elementwise.hpp"
#include "kernels.hpp"

namespace tenon_cpu {
namespace {

// An op gives nothing for a division by zero. Dividing by -1 apart avoids the trap at MIN / -1.
struct Divide {
  template <class T>
  std::optional<T> operator()(T a, T b) const {
    if (b == 0) {
      return std::nullopt;
    }
    return std::is_signed_v<T> && b == T(-1) ? T(0 - uint64_t(a)) : T(a / b);
  }
};

struct Remainder {
  template <class T>
  std::optional<T> operator()(T a, T b) const {
    if constexpr (std::is_floating_point_v<T>) {
      return std::fmod(a, b);
    } else if (b == 0) {
      return std::nullopt;
    } else {
      return std::is_signed_v<T> && b == T(-1) ? T(0) : T(a % b);
    }
  }
};

struct Power {
  template <class T>
  std::optional<T> operator()(T base, T exponent) const {
    if constexpr (std::is_signed_v<T>) {
      if (exponent < 0) {
        return base == 1 || base == -1 ? (exponent % 2 ? base : T(1)) : T(0);
      }
    }
    uint64_t result = 1;
    uint64_t factor = base;
    for (uint64_t bits = exponent; bits != 0; bits /= 2, factor *= factor) {
      result *= bits % 2 ? factor : 1;
    }
    return T(result);
  }
};

template <class Op, class T>
bool scalar_block(const Block& block) {
  const int64_t a_step = !block.operands[1].repeats;
  const int64_t b_step = !block.operands[2].repeats;
  for (int64_t row = 0; row < block.rows; ++row) {
    T* out = block.row<T>(0, row);
    const T* a = block.row<T>(1, row);
    const T* b = block.row<T>(2, row);
    for (int64_t i = 0, size = block.columns; i < size; ++i) {
      const auto result = Op()(widen(a[i * a_step]), widen(b[i * b_step]));
      if (!result) {
        return false;
      }
      out[i] = narrow<T>(*result);
    }
  }
  return true;
}

template <TenonDTypes dtypes, class Op>
void add_scalar_binary(KernelList& kernels, uint32_t op) {
  static ElementwiseOp table{.cost = 24};
  for_each_dtype<dtypes>([]<class T>(T) { table.functions[dtype_of<T>] = scalar_block<Op, T>; });
  add_elementwise(kernels, op, 2, table);
}

}  // namespace

void add_division_kernels(KernelList& kernels) {
  add_scalar_binary<integers, Divide>(kernels, TENON_OP_DIV);
  add_scalar_binary<numbers, Remainder>(kernels, TENON_OP_FMOD);
  add_scalar_binary<integers, Power>(kernels, TENON_OP_POW);
}

}  // namespace tenon_cpu
