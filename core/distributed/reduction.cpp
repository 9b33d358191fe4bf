#include "distributed/reduction.hpp"

#include <cstring>
#include <tenon/sdk/arithmetic.hpp>
#include <tenon/sdk/dtypes.hpp>

#include "runtime/dtypes.hpp"
#include "runtime/fail.hpp"

namespace tenon::detail {
namespace {

using distributed::ReduceOp;

/// Loops of a fixed length are the ones that compilers vectorise at every level.
constexpr int64_t kReducedAtOnce = 256;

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

template <class T>
void combine_block(ReduceOp op, Total<T>* __restrict totals, const T* __restrict next) {
  using U = Total<T>;
  const auto each = [&](auto combine) {
    for (int64_t i = 0; i < kReducedAtOnce; ++i) {
      totals[i] = combine(totals[i], as_total(next[i]));
    }
  };
  if (op == ReduceOp::SUM || op == ReduceOp::AVG) {
    each([](U a, U b) { return sdk::add(a, b); });
  } else if (op == ReduceOp::PRODUCT) {
    each([](U a, U b) { return sdk::mul(a, b); });
  } else if (op == ReduceOp::MIN) {
    each([](U a, U b) { return sdk::minimum(a, b); });
  } else if (op == ReduceOp::MAX) {
    each([](U a, U b) { return sdk::maximum(a, b); });
  } else if constexpr (std::is_integral_v<U>) {
    each([op](U a, U b) -> U {
      return op == ReduceOp::BAND ? a & b : (op == ReduceOp::BOR ? a | b : a ^ b);
    });
  }
}

template <class T>
void reduce_as(ReduceOp op, std::span<const char* const> sources, T* target, int64_t count) {
  std::array<Total<T>, kReducedAtOnce> totals;
  std::array<T, kReducedAtOnce> padded{};
  for (int64_t at = 0; at < count; at += kReducedAtOnce) {
    const int64_t length = std::min(count - at, kReducedAtOnce);
    const auto block_of = [&](const char* source) -> const T* {
      const T* const block = reinterpret_cast<const T*>(source) + at;
      return length == kReducedAtOnce
                 ? block
                 : static_cast<T*>(std::memcpy(padded.data(), block, length * sizeof(T)));
    };
    const T* const first = block_of(sources[0]);
    for (int64_t i = 0; i < kReducedAtOnce; ++i) {
      totals[i] = as_total(first[i]);
    }
    for (const char* source : sources.subspan(1)) {
      combine_block<T>(op, totals.data(), block_of(source));
    }
    if constexpr (std::is_floating_point_v<Total<T>>) {
      if (op == ReduceOp::AVG) {
        for (Total<T>& total : totals) {
          total /= static_cast<Total<T>>(sources.size());
        }
      }
    }
    if constexpr (std::is_class_v<T>) {
      for (int64_t i = 0; i < length; ++i) {
        target[at + i] = sdk::convert<T>(totals[i]);
      }
    } else if (length == kReducedAtOnce) {
      std::memcpy(target + at, totals.data(), sizeof totals);
    } else {
      std::memcpy(target + at, totals.data(), length * sizeof(T));
    }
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
