// What a file that defines ops includes.
#pragma once

#include <tenon/operators.hpp>

#include "dispatch/dispatch.hpp"
#include "dispatch/promotion.hpp"
#include "ops/batched.hpp"
#include "ops/internal_functions.hpp"
#include "ops/sparse_forms.hpp"

namespace tenon {

using namespace detail;

namespace detail {

/// The derivative of an op that passes its input on.
inline constexpr Derivative kIdentity{.vjp = [](const Point&, const Tensor& v) { return v; }};
/// The derivative of a step function.
inline constexpr Derivative kZero{
    .vjp = [](const Point&, const Tensor& v) { return zeros_like(v); }};

inline Device device_in(const TensorOptions& options) {
  const std::optional<Device> device = options.device_opt();
  return device ? *device : default_device();
}

inline void refuse_complex(std::string_view op, DType dtype) {
  if (is_complex(dtype)) [[unlikely]] {
    fail<TypeError>("{} does not take {}", op, dtype);
  }
}

inline bool equals(Scalar number, double real) {
  return number.real() == real && number.imag() == 0;
}

/// An operand, perhaps a number, as a tensor of `like`'s dtype.
inline Tensor as_tensor(const Tensor& operand, const Tensor& like) {
  return is_number(operand) ? full({}, number_value(operand), like.options())
                            : operand.to(like.dtype());
}

/// For a composite of several steps: it computes 16-bit floats in float32, and rounds once.
class Widened {
 public:
  explicit Widened(Inputs operands) : dtype_(result_type(operands)) {}
  explicit Widened(DType dtype) : dtype_(dtype) {}

  DType dtype() const { return dtype_; }
  Tensor operator()(const Tensor& operand) const {
    return is_number(operand) ? operand : operand.to(widened(dtype_));
  }
  Tensor narrowed(const Tensor& result) const { return result.to(dtype_); }

 private:
  DType dtype_;
};

/// A result that nothing else refers to yet, in another shape: without a view, where that can be.
inline Tensor in_shape(Tensor result, IntArrayRef shape) {
  if (result.sizes() == shape) {
    return result;
  }
  if (impl(result).layers == 0 && result.is_contiguous() && take_sole_ownership(result)) {
    relabel(result, shape);
    return result;
  }
  return result.reshape(shape);
}

/// Ops along a dimension take a tensor of no dimensions as one of size [1].
inline Tensor with_a_dim(const Tensor& x) { return x.dim() == 0 ? x.view({1}) : x; }

/// Checks attribute 0 of an op along a dimension, and returns it.
inline int64_t checked_dim(const Call& call) {
  const int64_t dim = call.integer(0);
  if (dim < 0 || dim >= call.in(0).dim()) {
    throw_bad_dim(call.op.name, dim, call.in(0).dim());
  }
  return dim;
}

/// x.to(device), for an op's own use. The host does not wait, and the caller may change x at once.
Tensor sent_to(const Tensor& x, Device device);

/// A view with one dimension running backwards.
Tensor reversed(const Tensor& x, int64_t dim);

/// 0, 1, 2, ... along `dim` of `x`, expanded to its shape.
Tensor positions_along(const Tensor& x, int64_t dim);

/// The scatter and gather ops, with operands that already agree in shape.
Tensor scattered(const Tensor& base, int64_t dim, const Tensor& index, const Tensor& source,
                 int64_t combiner, Out out = {});
/// Zeros of `shape`, with `source` added at `index`.
Tensor summed_at(IntArrayRef shape, int64_t dim, const Tensor& index, const Tensor& source);

/// Checks a call's combiner, attribute 1, against its dtype.
void check_combiner(const Call& call, DType dtype, int64_t last_allowed);

}  // namespace detail
}  // namespace tenon
