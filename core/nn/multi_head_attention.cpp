#include "nn/multi_head_attention.hpp"

#include <cmath>
#include <limits>
#include <tenon/functions.hpp>
#include <tenon/operators.hpp>

#include "runtime/fail.hpp"

namespace tenon::detail {
namespace {

/// Query, key and value.
using Triple = std::array<Tensor, 3>;

Triple projected(const Triple& inputs, const AttentionWeights& weights) {
  const auto thirds = [](const Tensor& x, int64_t dim) {
    if (!x.defined()) {
      return Triple();
    }
    const std::vector<Tensor> parts = x.unflatten(dim, {3, -1}).unbind(dim < 0 ? dim - 1 : dim);
    return Triple{parts[0], parts[1], parts[2]};
  };
  const bool packed = weights.in_proj_weight.defined();
  if (packed && inputs[0].is_same(inputs[1]) && inputs[0].is_same(inputs[2])) {
    return thirds(linear(inputs[0], weights.in_proj_weight, weights.in_proj_bias), -1);
  }
  const Triple matrices =
      packed ? thirds(weights.in_proj_weight, 0)
             : Triple{weights.q_proj_weight, weights.k_proj_weight, weights.v_proj_weight};
  const Triple biases = thirds(weights.in_proj_bias, 0);
  return {linear(inputs[0], matrices[0], biases[0]), linear(inputs[1], matrices[1], biases[1]),
          linear(inputs[2], matrices[2], biases[2])};
}

Tensor additive(const char* name, const Tensor& mask, const Tensor& query) {
  if (mask.is_floating_point()) {
    return mask.to(query.dtype());
  }
  if (mask.dtype() != kBool) {
    fail<TypeError>("multi_head_attention: {} must be bool or floating-point, not {}", name,
                    mask.dtype());
  }
  return zeros(mask.sizes(), query.options())
      .masked_fill(mask, -std::numeric_limits<double>::infinity());
}

/// What both masks add to the scores [batch, heads, queries, keys]. Undefined without either.
Tensor merged_masks(const Tensor& query, int64_t keys, bool batched,
                    const AttentionSettings& settings, const Tensor& padding, Tensor mask) {
  const int64_t batch = query.size(0);
  const int64_t queries = query.size(1);
  const int64_t heads = settings.num_heads;
  if (!mask.defined() && settings.is_causal) {
    mask = ones({queries, keys}, query.options().dtype(kBool)).triu(1);
  }
  if (mask.defined()) {
    const std::vector<int64_t> each{batch * heads, queries, keys};
    const IntArrayRef shared = IntArrayRef(each).slice(1);
    if (mask.sizes() != shared && mask.sizes() != each) {
      fail("multi_head_attention: attn_mask must have the shape {} or {}, not {}", shared,
           IntArrayRef(each), mask.sizes());
    }
    mask = additive("attn_mask", mask, query);
    mask = mask.dim() == 3 ? mask.unflatten(0, {batch, heads}) : mask;
  }
  if (!padding.defined()) {
    return mask;
  }
  const std::vector<int64_t> shape = batched ? std::vector{batch, keys} : std::vector{keys};
  if (padding.sizes() != shape) {
    fail("multi_head_attention: key_padding_mask must have the shape {}, not {}",
         IntArrayRef(shape), padding.sizes());
  }
  const Tensor padded = additive("key_padding_mask", padding, query).reshape({batch, 1, 1, keys});
  return mask.defined() ? mask + padded : padded;
}

}  // namespace

std::tuple<Tensor, Tensor> multi_head_attention(
    const Tensor& query, const Tensor& key, const Tensor& value, const AttentionWeights& weights,
    const AttentionSettings& settings, const Tensor& key_padding_mask, const Tensor& attn_mask) {
  const bool batched = query.dim() == 3;
  const int64_t batch_dim = settings.batch_first ? 0 : 1;
  if ((!batched && query.dim() != 2) || key.dim() != query.dim() || value.dim() != query.dim() ||
      key.sizes().slice(0, key.dim() - 1) != value.sizes().slice(0, key.dim() - 1) ||
      (batched && key.size(batch_dim) != query.size(batch_dim))) {
    fail(
        "multi_head_attention: the query {}, key {} and value {} need 2 or 3 dimensions and one "
        "batch size, and the last two one length",
        query.sizes(), key.sizes(), value.sizes());
  }
  const bool transposed = batched && !settings.batch_first;
  Triple parts = projected({query, key, value}, weights);
  for (Tensor& part : parts) {
    part = !batched ? part.unsqueeze(0) : (transposed ? part.transpose(0, 1) : part);
  }
  auto& [q, k, v] = parts;
  const int64_t batch = q.size(0);
  const int64_t width = q.size(2);
  if (settings.num_heads < 1 || width % settings.num_heads != 0) {
    fail("multi_head_attention: {} features do not form {} heads", width, settings.num_heads);
  }
  const int64_t head_width = width / settings.num_heads;
  const auto replace = [&](Tensor& part, const Tensor& given) {
    if (!given.defined()) {
      return;
    }
    if (weights.bias_k.defined() || given.dim() != 3 ||
        given.size(0) != batch * settings.num_heads || given.size(2) != head_width) {
      fail(
          "multi_head_attention: static keys and values need the shape [{}, length, {}], not {}, "
          "and no bias_k",
          batch * settings.num_heads, head_width, given.sizes());
    }
    part = given.unflatten(0, {batch, settings.num_heads}).transpose(1, 2).flatten(2);
  };
  replace(k, weights.static_k);
  replace(v, weights.static_v);
  Tensor mask = merged_masks(q, k.size(1), batched, settings, key_padding_mask, attn_mask);

  const auto append = [&](const Tensor& extra_key, const Tensor& extra_value) {
    k = cat({k, extra_key.to(k.dtype()).expand({batch, 1, width})}, 1);
    v = cat({v, extra_value.to(v.dtype()).expand({batch, 1, width})}, 1);
    mask = mask.defined() ? pad(mask, {0, 1}) : mask;
  };
  if (weights.bias_k.defined()) {
    append(weights.bias_k, weights.bias_v);
  }
  if (settings.add_zero_attn) {
    const Tensor zero = zeros({1}, q.options());
    append(zero, zero);
  }
  for (Tensor& part : parts) {
    part = part.unflatten(2, {settings.num_heads, head_width}).transpose(1, 2);
  }

  Tensor mixed;
  Tensor probabilities;
  if (settings.need_weights) {
    const Tensor scores = matmul(q * (1 / std::sqrt(head_width)), k.transpose(2, 3));
    probabilities = softmax(mask.defined() ? scores + mask : scores, -1);
    probabilities = dropout(probabilities, settings.dropout, true);
    mixed = matmul(probabilities, v);
    probabilities = settings.average_attn_weights ? probabilities.mean(1) : probabilities;
    probabilities = batched ? probabilities : probabilities.squeeze(0);
  } else {
    mixed = scaled_dot_product_attention(q, k, v, mask, settings.dropout);
  }
  mixed = (transposed ? mixed.permute({2, 0, 1, 3}) : mixed.transpose(1, 2)).flatten(2);
  return {
      linear(batched ? mixed : mixed.squeeze(0), weights.out_proj_weight, weights.out_proj_bias),
      probabilities};
}

}  // namespace tenon::detail
