#include "distributed/reduction.hpp"

#include <tenon/sdk/arithmetic.hpp>
#include <tenon/sdk/dtypes.hpp>

#include "runtime/dtypes.hpp"
#include "runtime/fail.hpp"

namespace tenon::detail {
namespace {

using distributed::ReduceOp;

template <class T>
using Total = std::conditional_t<std::is_same_v<T, sdk::Bool>, uint8_t,
                                 std::conditional_t<std::is_class_v<T>, float, T>>;

template <class T>
Total<T> as_total(T element) {
  if constexpr (std::is_class_v<T>) {
    return element.value();
  } else {
    return element;
  }
}

/// The elements from `at`, in blocks whose totals stay in vector registers. Returns where it ends.
template <int kBlock, class T, class Combine>
int64_t reduce_blocks(std::span<const char* const> sources, T* target, int64_t at, int64_t end,
                      bool averages, Combine combine) {
  using U = Total<T>;
  const auto ranks = static_cast<U>(sources.size());
  for (; at + kBlock <= end; at += kBlock) {
    U totals[kBlock];
    const auto each = [](auto body) {
#pragma GCC unroll 16
      for (int i = 0; i < kBlock; ++i) {
        body(i);
      }
    };
    const T* block = reinterpret_cast<const T*>(sources[0]) + at;
    each([&](int i) { totals[i] = as_total(block[i]); });
    for (const char* source : sources.subspan(1)) {
      block = reinterpret_cast<const T*>(source) + at;
      each([&](int i) { totals[i] = combine(totals[i], as_total(block[i])); });
    }
    if constexpr (std::is_floating_point_v<U>) {
      if (averages) {
        each([&](int i) { totals[i] /= ranks; });
      }
    }
    each([&](int i) { target[at + i] = sdk::convert<T>(totals[i]); });
  }
  return at;
}

template <class T>
void reduce_as(ReduceOp op, std::span<const char* const> sources, T* target, int64_t count) {
  using U = Total<T>;
  const auto from = [&](int64_t at, auto combine) {
    reduce_blocks<1>(sources, target, at, count, op == ReduceOp::AVG, combine);
  };
  if (op == ReduceOp::SUM || op == ReduceOp::AVG) {
    const auto add = [](U a, U b) { return sdk::add(a, b); };
    from(reduce_blocks<16>(sources, target, 0, count, op == ReduceOp::AVG, add), add);
  } else if (op == ReduceOp::PRODUCT) {
    from(0, [](U a, U b) { return sdk::mul(a, b); });
  } else if (op == ReduceOp::MIN) {
    from(0, [](U a, U b) { return sdk::minimum(a, b); });
  } else if (op == ReduceOp::MAX) {
    from(0, [](U a, U b) { return sdk::maximum(a, b); });
  } else if constexpr (std::is_integral_v<U>) {
    from(0, [op](U a, U b) -> U {
      return op == ReduceOp::BAND ? a & b : (op == ReduceOp::BOR ? a | b : a ^ b);
    });
  }
}

}  // namespace

std::string_view name_of(ReduceOp op) {
  constexpr std::array kNames = {"SUM", "PRODUCT", "MIN", "MAX", "AVG", "BAND", "BOR", "BXOR"};
  return kNames.at(static_cast<size_t>(op));
}

void check_reduction(std::string_view caller, ReduceOp op, DType dtype) {
  const bool is_bitwise = op >= ReduceOp::BAND;
  const bool is_linear = op == ReduceOp::SUM || op == ReduceOp::AVG;
  if (is_carried_in_a_byte(dtype) || (is_complex(dtype) && !is_linear) ||
      (is_continuous(dtype) ? is_bitwise : op == ReduceOp::AVG)) {
    fail<TypeError>("{}: {} is not defined for {}", caller, name_of(op), dtype);
  }
}

void reduce_elements(ReduceOp op, DType dtype, std::span<const char* const> sources, char* target,
                     int64_t count) {
  // A count of bools would wrap around.
  op = dtype == kBool && op == ReduceOp::SUM ? ReduceOp::MAX : op;
  sdk::dispatch(static_cast<uint32_t>(dtype),
                [&]<class T>(T) { reduce_as(op, sources, reinterpret_cast<T*>(target), count); });
}

}  // namespace tenon::detail
