// The derivatives of the ops in factorisations.cpp, which say how their factors are stacked.
#pragma once

#include "dispatch/op.hpp"

namespace tenon::detail {

/// They exist where the first min(m, n) columns are independent.
Tensor qr_vjp(const Point& at, const Tensor& gradient);
Tensor qr_jvp(const Point& at, const Tensor& tangent);

/// Among symmetric matrices: the gradient is one, and only that part of a tangent counts.
Tensor eigh_vjp(const Point& at, const Tensor& gradient);
Tensor eigh_jvp(const Point& at, const Tensor& tangent);

Tensor svd_vjp(const Point& at, const Tensor& gradient);
Tensor svd_jvp(const Point& at, const Tensor& tangent);

}  // namespace tenon::detail
