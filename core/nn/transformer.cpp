#include <tenon/functions.hpp>
#include <tenon/nn/attention.hpp>
#include <tenon/nn/init.hpp>
#include <tenon/operators.hpp>

#include "nn/multi_head_attention.hpp"
#include "runtime/fail.hpp"

namespace tenon::nn {

MultiheadAttentionImpl::MultiheadAttentionImpl(const MultiheadAttentionOptions& given)
    : options(given) {
  const int64_t width = options.embed_dim();
  if (width < 1 || options.num_heads() < 1 || width % options.num_heads() != 0) {
    detail::fail<ValueError>("MultiheadAttention: {} features do not form {} heads", width,
                             options.num_heads());
  }
  const auto projection = [&](const char* name, int64_t rows, int64_t columns) {
    return register_parameter(name, init::xavier_uniform_(empty({rows, columns})));
  };
  if (options.kdim() == width && options.vdim() == width) {
    in_proj_weight = projection("in_proj_weight", 3 * width, width);
  } else {
    q_proj_weight = projection("q_proj_weight", width, width);
    k_proj_weight = projection("k_proj_weight", width, options.kdim());
    v_proj_weight = projection("v_proj_weight", width, options.vdim());
  }
  out_proj = register_module("out_proj", Linear(LinearOptions(width, width).bias(options.bias())));
  if (options.bias()) {
    in_proj_bias = register_parameter("in_proj_bias", zeros({3 * width}));
    init::zeros_(out_proj->bias);
  }
  if (options.add_bias_kv()) {
    bias_k = register_parameter("bias_k", init::xavier_normal_(empty({1, 1, width})));
    bias_v = register_parameter("bias_v", init::xavier_normal_(empty({1, 1, width})));
  }
}

std::tuple<Tensor, Tensor> MultiheadAttentionImpl::forward(
    const Tensor& query, const Tensor& key, const Tensor& value, const Tensor& key_padding_mask,
    bool need_weights, const Tensor& attn_mask, bool average_attn_weights) {
  return detail::multi_head_attention(
      query, key, value,
      {in_proj_weight, q_proj_weight, k_proj_weight, v_proj_weight, in_proj_bias, bias_k, bias_v,
       out_proj->weight, out_proj->bias},
      {.num_heads = options.num_heads(),
       .dropout = is_training() ? options.dropout() : 0,
       .add_zero_attn = options.add_zero_attn(),
       .batch_first = options.batch_first(),
       .need_weights = need_weights,
       .average_attn_weights = average_attn_weights},
      key_padding_mask, attn_mask);
}

TransformerEncoderLayerImpl::TransformerEncoderLayerImpl(TransformerEncoderLayerOptions given)
    : options(std::move(given)) {
  const int64_t width = options.d_model();
  const auto attention = MultiheadAttentionOptions(width, options.nhead())
                             .dropout(options.dropout())
                             .batch_first(options.batch_first());
  self_attn = register_module("self_attn", MultiheadAttention(attention));
  linear1 = register_module("linear1", Linear(width, options.dim_feedforward()));
  linear2 = register_module("linear2", Linear(options.dim_feedforward(), width));
  const auto norm = LayerNormOptions(width).eps(options.layer_norm_eps());
  norm1 = register_module("norm1", LayerNorm(norm));
  norm2 = register_module("norm2", LayerNorm(norm));
}

Tensor TransformerEncoderLayerImpl::forward(const Tensor& src, const Tensor& src_mask,
                                            const Tensor& src_key_padding_mask) {
  const auto drop = [&](const Tensor& x) { return dropout(x, options.dropout(), is_training()); };
  const auto attend = [&](const Tensor& x) {
    return drop(std::get<0>(self_attn(x, x, x, src_key_padding_mask, false, src_mask)));
  };
  const auto feed = [&](const Tensor& x) {
    const Tensor hidden = linear1(x);
    return drop(linear2(drop(options.activation() ? options.activation()(hidden) : relu(hidden))));
  };
  if (options.norm_first()) {
    const Tensor x = src + attend(norm1(src));
    return x + feed(norm2(x));
  }
  const Tensor x = norm1(src + attend(src));
  return norm2(x + feed(x));
}

TransformerEncoderImpl::TransformerEncoderImpl(const TransformerEncoderLayer& encoder_layer,
                                               int64_t num_layers, LayerNorm final_norm)
    : norm(std::move(final_norm)) {
  register_module("layers", layers);
  const Tensor& like = encoder_layer->linear1->weight;
  for (int64_t i = 0; i < num_layers; ++i) {
    const TransformerEncoderLayer layer(encoder_layer->options);
    layer->to(like.device(), like.dtype());
    layer->load_state_dict(encoder_layer->state_dict());
    layers->push_back(layer);
  }
  if (!norm.is_empty()) {
    register_module("norm", norm);
  }
}

Tensor TransformerEncoderImpl::forward(Tensor src, const Tensor& mask,
                                       const Tensor& src_key_padding_mask) {
  for (size_t i = 0; i < layers->size(); ++i) {
    src = call(layers->at<TransformerEncoderLayerImpl>(i), src, mask, src_key_padding_mask);
  }
  return norm.is_empty() ? src : norm(src);
}

}  // namespace tenon::nn
