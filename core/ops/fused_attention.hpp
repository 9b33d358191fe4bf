// The fused op behind scaled_dot_product_attention.
#pragma once

#include "dispatch/op.hpp"

namespace tenon::detail {

extern const Op attention_op;

/// The op's formula, for its operands in float32 or float64, with dropout on the probabilities.
Tensor attention_with_dropout(const Tensor& q, const Tensor& k, const Tensor& v, const Tensor& mask,
                              Attrs attrs, double dropout_p);

}  // namespace tenon::detail
