// Complex arithmetic and functions in terms of real ops, below all layers.
//
// Operands are tensors of one device and precision. Each returns a new tensor.
#pragma once

#include "dispatch/carried.hpp"
#include "ops/complex.hpp"
#include "ops/define.hpp"

namespace tenon::detail::on_complex {

/// What the real ops make of pairs, as a complex tensor that is no view.
inline Tensor joined(const Tensor& pairs) { return from_pairs(pairs).detach(); }

/// Either operand may be real.
Tensor product(const Tensor& z, const Tensor& w);
Tensor quotient(const Tensor& z, const Tensor& w);

Tensor power(const Tensor& z, const Tensor& w);
/// By multiplication, and so exact where the parts are small whole numbers.
Tensor whole_power(const Tensor& z, int64_t n);

Tensor sqrt_of(const Tensor& z);
Tensor exp_of(const Tensor& z);
Tensor expm1_of(const Tensor& z);
Tensor log_of(const Tensor& z);
Tensor log1p_of(const Tensor& z);
Tensor sin_of(const Tensor& z);
Tensor cos_of(const Tensor& z);
Tensor tan_of(const Tensor& z);
Tensor sinh_of(const Tensor& z);
Tensor cosh_of(const Tensor& z);
Tensor tanh_of(const Tensor& z);
Tensor sigmoid_of(const Tensor& z);

Tensor matrix_product(const Tensor& a, const Tensor& b);
/// These two keep `dim`.
Tensor sum_along(const Tensor& z, int64_t dim);
Tensor product_along(const Tensor& z, int64_t dim);
Tensor running_sum(const Tensor& z, int64_t dim);
Tensor running_product(const Tensor& z, int64_t dim);

}  // namespace tenon::detail::on_complex
