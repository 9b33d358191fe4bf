// Attention, and the bilinear layer: products of three operands.
#include <cmath>

#include "ops/layers.hpp"

namespace tenon {
namespace {

constexpr std::string_view kAttention = "scaled_dot_product_attention";

/// Keys or values with each head repeated for its group of the query's heads.
Tensor for_each_head(const Tensor& x, const Tensor& query) {
  if (x.dim() < 3 || query.dim() < 3 || x.size(-3) == 0 || query.size(-3) % x.size(-3) != 0) {
    fail("{}: with enable_gqa, the heads of {} must divide those of the query {}", kAttention,
         x.sizes(), query.sizes());
  }
  const int64_t heads = x.dim() - 3;
  Dims grouped = x.sizes();
  grouped.insert(heads + 1, query.size(-3) / x.size(-3));
  return x.unsqueeze(-3).expand(grouped).reshape(Dims(x.sizes()).with(heads, query.size(-3)));
}

/// What the masks add to the scores, or nothing.
Tensor score_bias(const Tensor& mask, bool is_causal, const Tensor& scores) {
  Tensor bias = zeros({}, scores.options());
  if (mask.defined()) {
    if (broadcast_shapes(kAttention, mask.sizes(), scores.sizes()) != scores.sizes()) {
      fail("{}: a mask of the shape {} does not broadcast to the scores' shape {}", kAttention,
           mask.sizes(), scores.sizes());
    }
    bias = mask.dtype() == kBool ? where(mask, bias, -INFINITY) : mask.to(scores.dtype());
  }
  if (is_causal) {
    const Tensor queries = arange(scores.size(-2), scores.device()).unsqueeze(1);
    bias = where(arange(scores.size(-1), scores.device()) <= queries, bias, -INFINITY);
  }
  return bias;
}

}  // namespace

/// softmax(query @ key^T * scale + mask) @ value, for a query [..., l, e], a key [..., s, e] and a
/// value [..., s, v]. `scale` defaults to 1 / sqrt(e). A bool mask is true where a query may look,
/// and with `is_causal` query i sees keys 0 to i. A query that may look nowhere gives zeros. With
/// `enable_gqa`, groups of the query's heads, dimension -3, share a head of the key and value.
/// @op functional accuracy=normwise autocast=lower
/// @sample [2,3,4]:unit [2,5,4]:unit [2,5,3] -
/// @sample [1,4,3,4]:unit [1,2,3,4]:unit [1,2,3,2] - is_causal=true enable_gqa=true
/// @sample [2,3,4]:unit [2,2,4]:unit [2,2,3] [3,2]:bool scale=0.25
/// @sample [3,4]:unit [5,4]:unit [5,3] [3,5]:unit
Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const Tensor& attn_mask /*= {}*/, double dropout_p /*= 0*/,
                                    bool is_causal /*= false*/,
                                    std::optional<double> scale /*= {}*/,
                                    bool enable_gqa /*= false*/, Out out) {
  const Widened wide = widening(kAttention, query);
  if (key.dtype() != query.dtype() || value.dtype() != query.dtype()) {
    fail<TypeError>("{}: the query, key and value are {}, {} and {}", kAttention, query.dtype(),
                    key.dtype(), value.dtype());
  }
  if (attn_mask.defined() && attn_mask.dtype() != kBool && !attn_mask.is_floating_point()) {
    fail<TypeError>("{}: the mask is {}; expected bool or a float", kAttention, attn_mask.dtype());
  }
  if (std::min({query.dim(), key.dim(), value.dim()}) < 2 || query.size(-1) != key.size(-1) ||
      key.size(-2) != value.size(-2)) {
    fail("{}: the query {}, key {} and value {} are not [..., l, e], [..., s, e] and [..., s, v]",
         kAttention, query.sizes(), key.sizes(), value.sizes());
  }
  const Tensor keys = enable_gqa ? for_each_head(wide(key), query) : wide(key);
  const Tensor values = enable_gqa ? for_each_head(wide(value), query) : wide(value);
  const double factor = scale.value_or(1 / std::sqrt(static_cast<double>(query.size(-1))));
  Tensor scores = matmul(wide(query) * factor, keys.transpose(-2, -1));

  Tensor blind;
  if (attn_mask.defined() || is_causal) {
    Tensor bias = score_bias(attn_mask, is_causal, scores);
    if (attn_mask.defined() && scores.numel() != 0) {
      blind = bias.detach().amax(-1, true) == -INFINITY;
      bias = where(blind, 0, bias);
    }
    scores = scores + bias;
  }
  const Tensor result = matmul(dropout(softmax(scores, -1), dropout_p, true), values);
  return deliver(kAttention, wide.narrowed(blind.defined() ? where(blind, 0, result) : result),
                 out);
}

/// input1^T weight[k] input2 + bias[k] for each k, over the inputs' last dimensions.
/// @op accuracy=accumulated autocast=widest
/// @sample [2,3,4] [2,3,2] [5,4,2] [5]
/// @sample [3] [4] [2,3,4] -
Tensor bilinear(const Tensor& input1, const Tensor& input2, const Tensor& weight,
                const Tensor& bias /*= {}*/, Out out) {
  const int64_t last = input1.dim() - 1;
  if (last < 0 || weight.dim() != 3 || input1.size(-1) != weight.size(1) ||
      input2.sizes() != Dims(input1.sizes()).with(last, weight.size(2)) ||
      (bias.defined() && bias.sizes() != weight.sizes().slice(0, 1))) {
    fail("bilinear: inputs of the shapes {} and {} do not fit a weight of the shape {} or its bias",
         input1.sizes(), input2.sizes(), weight.sizes());
  }
  for (const Tensor& other : {input2, weight, bias}) {
    if (other.defined() && other.dtype() != input1.dtype()) {
      fail<TypeError>("bilinear: the operands are {} and {}", input1.dtype(), other.dtype());
    }
  }
  const Widened wide(input1.dtype());
  const int64_t rows = product(input1.sizes().slice(0, last));
  const Tensor left = wide(input1).reshape({rows, weight.size(1)});
  const Tensor right = wide(input2).reshape({rows, weight.size(2)});
  const auto part = [&](int64_t start, int64_t length) {
    return (matmul(left, wide(weight.narrow(0, start, length))) * right).sum(2).t();
  };
  const Tensor result = in_chunks(weight.size(0), right.numel(), weight.numel(), 1, part)
                            .contiguous()
                            .view(Dims(input1.sizes()).with(last, weight.size(0)));
  return deliver("bilinear", wide.narrowed(bias.defined() ? result + wide(bias) : result), out);
}

}  // namespace tenon
