// Whether tensors share memory. Exact, unless a search runs past a bound that real layouts stay
// far below; the answer is then "they may", which every caller treats as "they do".
#pragma once

#include <optional>
#include <tenon/tensor.hpp>

namespace tenon::detail {

enum class Overlap : uint8_t {
  none,
  identical,  ///< the same elements at the same indices
  partial,
};

Overlap overlap(const Tensor& a, const Tensor& b);

/// If two indices of the tensor name one element: a dimension in which they differ.
std::optional<int64_t> self_overlap(const Tensor& tensor);

}  // namespace tenon::detail
