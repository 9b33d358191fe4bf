// Attention, and the bilinear layer: products of three operands.
#include <cmath>

#include "ops/fused_attention.hpp"
#include "ops/layers.hpp"

namespace tenon {
namespace {

constexpr std::string_view kAttention = "scaled_dot_product_attention";

int64_t heads_of(const Tensor& x) { return x.dim() < 3 ? 1 : x.size(-3); }

/// The dimensions before the last two, with 1 for the heads if there are none.
Dims stack_of(const Tensor& x) {
  return x.dim() == 2 ? Dims{1} : Dims(x.sizes().slice(0, x.dim() - 2));
}

/// Keys or values with each head repeated for its group of the query's heads.
Tensor for_each_head(const Tensor& x, int64_t heads) {
  Dims grouped = x.sizes();
  grouped.insert(x.dim() - 2, heads / x.size(-3));
  return x.unsqueeze(-3).expand(grouped).reshape(Dims(x.sizes()).with(x.dim() - 3, heads));
}

/// x broadcast to a `stack` of matrices, as [batch, heads, rows, columns].
Tensor in_four_dims(const Tensor& x, const Dims& stack, int64_t rows, int64_t columns) {
  Dims shape = stack;
  shape.append({rows, columns});
  const Tensor whole = x.sizes() == shape ? x : x.expand(shape);
  const size_t last = stack.size() - 1;
  return last == 1 ? whole
                   : whole.reshape(
                         {product(IntArrayRef(stack).slice(0, last)), stack[last], rows, columns});
}

/// What a mask adds to the scores.
Tensor additive(const Tensor& mask, DType dtype) {
  return mask.dtype() == kBool ? where(mask, zeros({}, mask.options().dtype(dtype)), -INFINITY)
                               : mask.to(dtype);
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
  Dims stack = stack_of(query);
  for (const Tensor& x : {key, value}) {
    const bool divides = heads_of(x) != 0 && heads_of(query) % heads_of(x) == 0;
    if (enable_gqa && (x.dim() < 3 || query.dim() < 3 || !divides)) {
      fail("{}: with enable_gqa, the heads of {} must divide those of the query {}", kAttention,
           x.sizes(), query.sizes());
    }
    const Dims own = stack_of(x);
    stack = broadcast_shapes(kAttention, stack, enable_gqa ? own.with(own.size() - 1, 1) : own);
  }
  const int64_t rows = query.size(-2);
  const int64_t rank = std::max({query.dim(), key.dim(), value.dim()});
  Dims shape = IntArrayRef(stack).slice(0, rank - 2);
  shape.append({rows, key.size(-2)});
  if (attn_mask.defined() && broadcast_shapes(kAttention, attn_mask.sizes(), shape) != shape) {
    fail("{}: a mask of the shape {} does not broadcast to the scores' shape {}", kAttention,
         attn_mask.sizes(), shape);
  }

  // The op has no dropout, and takes no vectors without elements.
  const bool fuses = dropout_p == 0 && query.size(-1) != 0 && value.size(-1) != 0;
  const bool mask_fits =
      !attn_mask.defined() || attn_mask.dtype() == kBool || attn_mask.dtype() == query.dtype();
  const DType dtype = fuses && mask_fits ? query.dtype() : widened(query.dtype());
  const int64_t shared_heads = heads_of(key) == heads_of(value) ? heads_of(key) : stack.back();
  const auto memory = [&](const Tensor& x) {
    const bool repeats = enable_gqa && heads_of(x) != shared_heads;
    return in_four_dims((repeats ? for_each_head(x, shared_heads) : x).to(dtype),
                        stack.with(stack.size() - 1, shared_heads), x.size(-2), x.size(-1));
  };
  const Tensor q = in_four_dims(query.to(dtype), stack, rows, query.size(-1));
  const Tensor mask = attn_mask.defined()
                          ? in_four_dims(additive(attn_mask, dtype), stack, rows, key.size(-2))
                          : Tensor();
  const double factor = scale.value_or(1 / std::sqrt(static_cast<double>(query.size(-1))));
  const std::array<Attr, 2> attrs = {factor, is_causal};
  Tensor result =
      fuses ? call_for_all(attention_op, {q, memory(key), memory(value), mask}, attrs)[0]
            : attention_with_dropout(q, memory(key), memory(value), mask, attrs, dropout_p);
  shape.back() = value.size(-1);
  return deliver(kAttention, wide.narrowed(in_shape(std::move(result), shape)), out);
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
