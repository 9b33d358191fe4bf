// Images, layers, losses and optimizers.
#include "table/rows.hpp"

namespace tenon::bridge {
namespace {

template <auto kFunction, class... Rest>
Tensor backward_of(T grad, T self, Rest... rest) {
  return gradient_of([&](T x) { return kFunction(x, rest...); }, self, grad);
}

Tensor margin_loss(T self, T target, int64_t p, double margin, T weight, Reduction reduction) {
  return multi_margin_loss(self, target, p, margin, weight, reduction);
}

constexpr Text kNearest = "nearest";
constexpr Text kNearestExact = "nearest-exact";
constexpr Text kLinear = "linear";
constexpr Text kBilinear = "bilinear";
constexpr Text kTrilinear = "trilinear";
constexpr Text kBicubic = "bicubic";

template <const Text& kMode>
Tensor select(T self, Ints size, Maybe<double> a, Maybe<double> b, Maybe<double> c) {
  return resampled(self, size, kMode, {}, false, {a, b, c});
}

template <const Text& kMode>
Tensor select_backward(T grad, Ints size, Ints input_size, Maybe<double> a, Maybe<double> b,
                       Maybe<double> c) {
  return gradient_of([&](T x) { return select<kMode>(x, size, a, b, c); },
                     zeros(input_size, grad.options()), grad);
}

template <const Text& kMode, bool kAntialias>
Tensor blend(T self, Ints size, bool corners, Maybe<double> a, Maybe<double> b, Maybe<double> c) {
  return resampled(self, size, kMode, corners, kAntialias, {a, b, c});
}

template <const Text& kMode, bool kAntialias>
Tensor blend_backward(T grad, Ints size, Ints input_size, bool corners, Maybe<double> a,
                      Maybe<double> b, Maybe<double> c) {
  return gradient_of([&](T x) { return blend<kMode, kAntialias>(x, size, corners, a, b, c); },
                     zeros(input_size, grad.options()), grad);
}

}  // namespace

std::vector<Row> network_rows() {
  return {
      // Images.
      {"convolution", taking<T, T, T, Ints, Ints, Ints, bool, Ints, int64_t, Out>(convolution)},
      {"convolution_backward", convolution_backward},
      {"im2col", im2col},
      {"col2im", col2im},
      {"channel_shuffle", channel_shuffle},
      {"max_pool2d_with_indices", max_pool2d_with_indices},
      {"max_pool2d_with_indices_backward", max_pool_backward<2>},
      {"avg_pool2d", avg_pool2d},
      {"avg_pool2d_backward", avg_pool_backward<2>},
      {"_adaptive_avg_pool2d", adaptive_avg_pool2d},
      {"_adaptive_avg_pool2d_backward",
       +[](T grad, T self) {
         return gradient_of(
             [&](T x) { return adaptive_avg_pool2d(x, grad.sizes().slice(grad.dim() - 2)); }, self,
             grad);
       }},
      {"adaptive_max_pool2d", adaptive_max_pool2d},
      {"adaptive_max_pool2d_backward",
       +[](T grad, T self, T indices) { return spread_to_indices(2, grad, self, indices); }},
      {"fractional_max_pool2d",
       +[](T self, Ints kernel, Ints size, T samples) {
         return fractional_max_pool2d(self, kernel, size, {}, samples);
       }},
      {"fractional_max_pool2d_backward",
       +[](T grad, T self, Ints /*kernel*/, Ints /*size*/, T indices) {
         return spread_to_indices(2, grad, self, indices);
       }},
      {"grid_sampler_2d", grid_sampler_2d},
      {"max_pool3d_with_indices", max_pool3d_with_indices},
      {"max_pool3d_with_indices_backward", max_pool_backward<3>},
      {"avg_pool3d", avg_pool3d},
      {"avg_pool3d_backward", avg_pool_backward<3>},
      {"_adaptive_avg_pool3d", adaptive_avg_pool3d},
      {"_adaptive_avg_pool3d_backward",
       +[](T grad, T self) {
         return gradient_of(
             [&](T x) { return adaptive_avg_pool3d(x, grad.sizes().slice(grad.dim() - 3)); }, self,
             grad);
       }},
      {"adaptive_max_pool3d", adaptive_max_pool3d},
      {"adaptive_max_pool3d_backward",
       +[](T grad, T self, T indices) { return spread_to_indices(3, grad, self, indices); }},
      {"fractional_max_pool3d",
       +[](T self, Ints kernel, Ints size, T samples) {
         return fractional_max_pool3d(self, kernel, size, {}, samples);
       }},
      {"fractional_max_pool3d_backward",
       +[](T grad, T self, Ints /*kernel*/, Ints /*size*/, T indices) {
         return spread_to_indices(3, grad, self, indices);
       }},
      {"grid_sampler_3d", grid_sampler_3d},
      {"grid_sampler_2d_backward grid_sampler_3d_backward",
       +[](T grad, T input, T grid, int64_t mode, int64_t padding, bool corners) {
         return gradients_of(
             [&](TensorList x) { return grid_sampler(x[0], x[1], mode, padding, corners); },
             {input, grid}, grad);
       }},
      {"reflection_pad1d", reflection_pad1d},
      {"reflection_pad1d_backward", backward_of<reflection_pad1d, Ints>},
      {"reflection_pad2d", reflection_pad2d},
      {"reflection_pad2d_backward", backward_of<reflection_pad2d, Ints>},
      {"reflection_pad3d", reflection_pad3d},
      {"reflection_pad3d_backward", backward_of<reflection_pad3d, Ints>},
      {"replication_pad1d", replication_pad1d},
      {"replication_pad1d_backward", backward_of<replication_pad1d, Ints>},
      {"replication_pad2d", replication_pad2d},
      {"replication_pad2d_backward", backward_of<replication_pad2d, Ints>},
      {"replication_pad3d", replication_pad3d},
      {"replication_pad3d_backward", backward_of<replication_pad3d, Ints>},
      {"upsample_nearest1d upsample_nearest2d upsample_nearest3d", select<kNearest>},
      {"upsample_nearest1d_backward upsample_nearest2d_backward upsample_nearest3d_backward",
       select_backward<kNearest>},
      {"_upsample_nearest_exact1d _upsample_nearest_exact2d _upsample_nearest_exact3d",
       select<kNearestExact>},
      {"_upsample_nearest_exact1d_backward _upsample_nearest_exact2d_backward "
       "_upsample_nearest_exact3d_backward",
       select_backward<kNearestExact>},
      {"upsample_linear1d", blend<kLinear, false>},
      {"upsample_linear1d_backward", blend_backward<kLinear, false>},
      {"upsample_bilinear2d", blend<kBilinear, false>},
      {"upsample_bilinear2d_backward", blend_backward<kBilinear, false>},
      {"_upsample_bilinear2d_aa", blend<kBilinear, true>},
      {"_upsample_bilinear2d_aa_backward", blend_backward<kBilinear, true>},
      {"upsample_trilinear3d", blend<kTrilinear, false>},
      {"upsample_trilinear3d_backward", blend_backward<kTrilinear, false>},
      {"upsample_bicubic2d", blend<kBicubic, false>},
      {"upsample_bicubic2d_backward", blend_backward<kBicubic, false>},
      {"_upsample_bicubic2d_aa", blend<kBicubic, true>},
      {"_upsample_bicubic2d_aa_backward", blend_backward<kBicubic, true>},

      // Layers and losses.
      {"native_layer_norm", native_layer_norm},
      {"native_layer_norm_backward", layer_norm_backward},
      {"native_batch_norm _native_batch_norm_legit", native_batch_norm},
      {"native_batch_norm_backward", batch_norm_backward},
      {"_batch_norm_with_update",
       +[](T input, T weight, T bias, T mean, T variance, double momentum, double eps) {
         Results found =
             native_batch_norm(input, weight, bias, mean, variance, true, momentum, eps);
         found[3] = empty({0}, input.options().dtype(kUInt8));
         return found;
       }},
      {"_weight_norm_interface_backward", weight_norm_backward},
      {"native_group_norm", native_group_norm},
      {"_scaled_dot_product_flash_attention_for_cpu", attention},
      {"_scaled_dot_product_flash_attention_for_cpu_backward", attention_backward},
      {"_thnn_fused_lstm_cell", lstm_cell},
      {"_thnn_fused_lstm_cell_backward_impl", lstm_cell_backward},
      {"_thnn_fused_gru_cell", gru_cell},
      {"_thnn_fused_gru_cell_backward", gru_cell_backward},
      {"nll_loss_forward nll_loss2d_forward", nll_loss_forward},
      {"nll_loss_backward nll_loss2d_backward", nll_loss_backward},
      {"mse_loss",
       +[](T self, T target, Reduction reduction) { return mse_loss(self, target, reduction); }},
      {"smooth_l1_loss",
       +[](T self, T target, Reduction reduction, double beta) {
         return smooth_l1_loss(self, target, reduction, beta);
       }},
      {"huber_loss", +[](T self, T target, Reduction reduction,
                         double delta) { return huber_loss(self, target, reduction, delta); }},
      {"binary_cross_entropy",
       +[](T self, T target, T weight, Reduction reduction) {
         return binary_cross_entropy(self, target, weight, reduction);
       }},
      {"multi_margin_loss", margin_loss},
      {"multi_margin_loss_backward", backward_of<margin_loss, T, int64_t, double, T, Reduction>},

      // Training.
      {"_amp_foreach_non_finite_check_and_unscale_", unscale},
      {"_amp_update_scale_", update_scale},
      {"_fused_adam_ _fused_adam_.tensor_lr", adam_steps<false>},
      {"_fused_adamw_ _fused_adamw_.tensor_lr", adam_steps<true>},
      {"_fused_sgd_ _fused_sgd_.tensor_lr", sgd_steps},
  };
}

}  // namespace tenon::bridge
