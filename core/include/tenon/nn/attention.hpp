#pragma once

#include <tenon/nn/layers.hpp>
#include <tenon/nn/normalization.hpp>

namespace tenon::nn {

struct MultiheadAttentionOptions {
  MultiheadAttentionOptions(int64_t width, int64_t heads)
      : embed_dim_(width), num_heads_(heads), kdim_(width), vdim_(width) {}
  TENON_ARG(int64_t, embed_dim);
  TENON_ARG(int64_t, num_heads);
  TENON_ARG(double, dropout, 0);
  TENON_ARG(bool, bias, true);
  TENON_ARG(bool, add_bias_kv, false);
  TENON_ARG(bool, add_zero_attn, false);
  TENON_ARG(int64_t, kdim);
  TENON_ARG(int64_t, vdim);
  TENON_ARG(bool, batch_first, false);
};

struct MultiheadAttentionImpl : Module {
  MultiheadAttentionImpl(int64_t embed_dim, int64_t num_heads)
      : MultiheadAttentionImpl(MultiheadAttentionOptions(embed_dim, num_heads)) {}
  explicit MultiheadAttentionImpl(const MultiheadAttentionOptions& given);
  std::tuple<Tensor, Tensor> forward(const Tensor& query, const Tensor& key, const Tensor& value,
                                     const Tensor& key_padding_mask = {}, bool need_weights = true,
                                     const Tensor& attn_mask = {},
                                     bool average_attn_weights = true);

  MultiheadAttentionOptions options;
  Tensor in_proj_weight, q_proj_weight, k_proj_weight, v_proj_weight, in_proj_bias, bias_k, bias_v;
  Linear out_proj{nullptr};
};
TENON_MODULE(MultiheadAttention);

struct TransformerEncoderLayerOptions {
  using Activation = std::function<Tensor(const Tensor&)>;

  TransformerEncoderLayerOptions(int64_t width, int64_t heads) : d_model_(width), nhead_(heads) {}
  TENON_ARG(int64_t, d_model);
  TENON_ARG(int64_t, nhead);
  TENON_ARG(int64_t, dim_feedforward, 2048);
  TENON_ARG(double, dropout, 0.1);
  /// relu if it is empty.
  TENON_ARG(Activation, activation);
  TENON_ARG(double, layer_norm_eps, 1e-5);
  TENON_ARG(bool, batch_first, false);
  TENON_ARG(bool, norm_first, false);
};

struct TransformerEncoderLayerImpl : Module {
  TransformerEncoderLayerImpl(int64_t d_model, int64_t nhead)
      : TransformerEncoderLayerImpl(TransformerEncoderLayerOptions(d_model, nhead)) {}
  explicit TransformerEncoderLayerImpl(TransformerEncoderLayerOptions given);
  Tensor forward(const Tensor& src, const Tensor& src_mask = {},
                 const Tensor& src_key_padding_mask = {});

  TransformerEncoderLayerOptions options;
  MultiheadAttention self_attn{nullptr};
  Linear linear1{nullptr}, linear2{nullptr};
  LayerNorm norm1{nullptr}, norm2{nullptr};
};
TENON_MODULE(TransformerEncoderLayer);

struct TransformerEncoderImpl : Module {
  /// Every layer starts as a copy of `encoder_layer`.
  TransformerEncoderImpl(const TransformerEncoderLayer& encoder_layer, int64_t num_layers,
                         LayerNorm final_norm = nullptr);
  Tensor forward(Tensor src, const Tensor& mask = {}, const Tensor& src_key_padding_mask = {});

  ModuleList layers;
  LayerNorm norm;
};
TENON_MODULE(TransformerEncoder);

}  // namespace tenon::nn
