// What the composites behind neural-network layers and losses share.
#pragma once

#include "ops/formula.hpp"

namespace tenon::detail {

inline constexpr double kSeluAlpha = 1.6732632423543772;
inline constexpr double kSeluScale = 1.0507009873554805;

/// The widening for an op that takes floats only.
inline Widened widening(std::string_view op, const Tensor& x) {
  require_floating(op, x.dtype());
  return Widened(x.dtype());
}

/// For a shape rule: an input that is present must have this shape.
inline void expect_shape(const Call& call, size_t input, IntArrayRef shape) {
  if (call.in(input).defined() && call.in(input).sizes() != shape) {
    fail("{}: {} must have the shape {}, not {}", call.op.name, call.op.inputs[input].name, shape,
         call.in(input).sizes());
  }
}

/// A list as a view that broadcasts along dimension `dim` of a tensor of `rank` dimensions.
inline Tensor along_dim(const Tensor& list, int64_t dim, int64_t rank) {
  return list.reshape(Dims(rank, 1).with(dim, list.numel()));
}

/// `value`, which autograd differentiates as if it were `stand_in`.
inline Tensor with_gradient_of(const Tensor& value, const Tensor& stand_in) {
  if (!stand_in.requires_grad()) {
    return value;
  }
  const Tensor zero = stand_in.detach() - stand_in;
  return value.detach() - where(isnan(zero), 0, zero);
}

/// Joins `part(start, length)` over `count` items along `dim`, taking so few at a time that the
/// `cost` of each, in elements of scratch, stays near the `budget`.
template <class Part>
Tensor in_chunks(int64_t count, int64_t cost, int64_t budget, int64_t dim, const Part& part) {
  constexpr int64_t kAlwaysAffordable = 1 << 20;
  const int64_t step =
      std::max<int64_t>(std::max(budget, kAlwaysAffordable) / std::max<int64_t>(cost, 1), 1);
  if (count <= step) {
    return part(0, count);
  }
  std::vector<Tensor> parts;
  for (int64_t start = 0; start < count; start += step) {
    parts.push_back(part(start, std::min(step, count - start)));
  }
  return cat(parts, dim);
}

/// Ends a loss: reduces it as `reduction` says, "mean", "sum" or "none", and rounds it.
Tensor reduced_loss(std::string_view op, const Tensor& loss, std::string_view reduction,
                    const Widened& wide, Out out);

}  // namespace tenon::detail
