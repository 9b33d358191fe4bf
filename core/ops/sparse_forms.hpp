// Where the public functions that are marked `sparse` turn if an operand is. core/sparse defines
// these, over the operands' indices and values.
#pragma once

#include "dispatch/call.hpp"
#include "tensor/tensor_impl.hpp"

namespace tenon::detail {

/// `combine` is the public add or sub.
using Combine = Tensor (*)(const Operand& a, const Operand& b, Scalar alpha, Out out);
Tensor sparse_combined(std::string_view op, Combine combine, const Tensor& a, const Tensor& b,
                       Scalar alpha, Out out);
Tensor sparse_negated(const Tensor& x, Out out);
Tensor sparse_multiplied(const Tensor& a, const Tensor& b, Out out);
Tensor sparse_divided(std::string_view op, const Tensor& a, const Tensor& b,
                      std::optional<std::string_view> rounding_mode, Out out);
Tensor sparse_summed(const Tensor& x, IntArrayRef dims, bool keepdim, std::optional<DType> dtype,
                     Out out);
Tensor sparse_product(std::string_view op, const Tensor& a, const Tensor& b, Out out);
/// `order` is a permutation of its dimensions, with none negative.
Tensor sparse_permuted(std::string_view op, const Tensor& x, IntArrayRef order);
/// Always a copy.
Tensor sparse_converted(const Tensor& x, Device device, DType dtype, bool non_blocking);

}  // namespace tenon::detail
