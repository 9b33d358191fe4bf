// The mathematics of multi-head attention, which the C++ and Python classes share.
#pragma once

#include <tenon/tensor.hpp>

namespace tenon::detail {

/// The parameters of multi-head attention. Those that it does not have are undefined.
struct AttentionWeights {
  /// The three projections in one; or else each on its own.
  Tensor in_proj_weight, q_proj_weight, k_proj_weight, v_proj_weight;
  Tensor in_proj_bias;
  /// One more key and value, learned.
  Tensor bias_k, bias_v;
  Tensor out_proj_weight, out_proj_bias;
  /// Keys and values [batch * heads, length, features of a head], in place of the projected ones.
  Tensor static_k{}, static_v{};
};

struct AttentionSettings {
  int64_t num_heads = 1;
  double dropout = 0;
  bool add_zero_attn = false;
  bool batch_first = false;
  bool need_weights = true;
  bool average_attn_weights = true;
  /// Without an `attn_mask`, no query sees a later key.
  bool is_causal = false;
};

/// Takes [length, batch, features], or no batch. A bool mask is true where attention is forbidden,
/// and any other is added to the scores. Returns the output and, if needed, the probabilities.
std::tuple<Tensor, Tensor> multi_head_attention(const Tensor& query, const Tensor& key,
                                                const Tensor& value,
                                                const AttentionWeights& weights,
                                                const AttentionSettings& settings,
                                                const Tensor& key_padding_mask = {},
                                                const Tensor& attn_mask = {});

}  // namespace tenon::detail
