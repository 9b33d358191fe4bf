#include <tenon/functions.hpp>
#include <tenon/nn/normalization.hpp>

#include "runtime/fail.hpp"

namespace tenon::detail {

template <int64_t kRank, bool kOverBatch>
ChannelNormImpl<kRank, kOverBatch>::ChannelNormImpl(const ChannelNormOptions<kOverBatch>& given)
    : options(given) {
  const int64_t features = options.num_features();
  if (options.affine()) {
    weight = register_parameter("weight", ones({features}));
    bias = register_parameter("bias", zeros({features}));
  }
  if (options.track_running_stats()) {
    running_mean = register_buffer("running_mean", zeros({features}));
    running_var = register_buffer("running_var", ones({features}));
    num_batches_tracked = register_buffer("num_batches_tracked", tensor(0, kInt64));
  }
}

template <int64_t kRank, bool kOverBatch>
Tensor ChannelNormImpl<kRank, kOverBatch>::forward(const Tensor& input) {
  // BatchNorm1d may be without the length, and instance norm without the batch.
  const bool shorter = input.dim() == kRank + 1 && (kRank == 1 || !kOverBatch);
  if (input.dim() != kRank + 2 && !shorter) {
    fail<ValueError>("{}Norm{}d: needs {} dimensions, not the shape {}",
                     kOverBatch ? "Batch" : "Instance", kRank, kRank + 2, input.sizes());
  }
  const bool from_input = is_training() || !running_mean.defined();
  double momentum = options.momentum().value_or(0);
  if constexpr (kOverBatch) {
    if (is_training() && running_mean.defined()) {
      num_batches_tracked.add_(1);
      momentum = options.momentum() ? momentum : 1 / num_batches_tracked.template item<double>();
    }
    return batch_norm(input, running_mean, running_var, weight, bias, from_input, momentum,
                      options.eps());
  } else {
    const Tensor output =
        instance_norm(shorter ? input.unsqueeze(0) : input, running_mean, running_var, weight, bias,
                      from_input, momentum, options.eps());
    return shorter ? output.squeeze(0) : output;
  }
}

template struct ChannelNormImpl<1, true>;
template struct ChannelNormImpl<2, true>;
template struct ChannelNormImpl<3, true>;
template struct ChannelNormImpl<1, false>;
template struct ChannelNormImpl<2, false>;
template struct ChannelNormImpl<3, false>;

}  // namespace tenon::detail

namespace tenon::nn {

LayerNormImpl::LayerNormImpl(LayerNormOptions given) : options(std::move(given)) {
  if (options.elementwise_affine()) {
    weight = register_parameter("weight", ones(options.normalized_shape()));
    if (options.bias()) {
      bias = register_parameter("bias", zeros(options.normalized_shape()));
    }
  }
}

Tensor LayerNormImpl::forward(const Tensor& input) {
  return layer_norm(input, options.normalized_shape(), weight, bias, options.eps());
}

RMSNormImpl::RMSNormImpl(RMSNormOptions given) : options(std::move(given)) {
  if (options.elementwise_affine()) {
    weight = register_parameter("weight", ones(options.normalized_shape()));
  }
}

Tensor RMSNormImpl::forward(const Tensor& input) {
  return rms_norm(input, options.normalized_shape(), weight, options.eps());
}

GroupNormImpl::GroupNormImpl(const GroupNormOptions& given) : options(given) {
  const int64_t channels = options.num_channels();
  if (options.num_groups() < 1 || channels % options.num_groups() != 0) {
    detail::fail<ValueError>("GroupNorm: {} channels do not form {} groups", channels,
                             options.num_groups());
  }
  if (options.affine()) {
    weight = register_parameter("weight", ones({channels}));
    bias = register_parameter("bias", zeros({channels}));
  }
}

Tensor GroupNormImpl::forward(const Tensor& input) {
  return group_norm(input, options.num_groups(), weight, bias, options.eps());
}

}  // namespace tenon::nn
