#pragma once

#include <optional>
#include <tenon/nn/module.hpp>
#include <tenon/nn/options.hpp>

namespace tenon::detail {

template <bool kOverBatch>
struct ChannelNormOptions {
  ChannelNormOptions(int64_t features) : num_features_(features) {}
  TENON_ARG(int64_t, num_features);
  TENON_ARG(double, eps, 1e-5);
  /// Without it, batch norm keeps the plain average of all batches.
  TENON_ARG(std::optional<double>, momentum, 0.1);
  TENON_ARG(bool, affine, kOverBatch);
  TENON_ARG(bool, track_running_stats, kOverBatch);
};

/// Batch norm, or instance norm.
template <int64_t kRank, bool kOverBatch>
struct ChannelNormImpl : nn::Module {
  explicit ChannelNormImpl(const ChannelNormOptions<kOverBatch>& given);
  Tensor forward(const Tensor& input);

  ChannelNormOptions<kOverBatch> options;
  Tensor weight, bias, running_mean, running_var, num_batches_tracked;
};

}  // namespace tenon::detail

namespace tenon::nn {

using BatchNormOptions = detail::ChannelNormOptions<true>;
using BatchNorm1dOptions = BatchNormOptions;
using BatchNorm2dOptions = BatchNormOptions;
using BatchNorm3dOptions = BatchNormOptions;
using InstanceNormOptions = detail::ChannelNormOptions<false>;
using InstanceNorm1dOptions = InstanceNormOptions;
using InstanceNorm2dOptions = InstanceNormOptions;
using InstanceNorm3dOptions = InstanceNormOptions;

using BatchNorm1dImpl = detail::ChannelNormImpl<1, true>;
using BatchNorm2dImpl = detail::ChannelNormImpl<2, true>;
using BatchNorm3dImpl = detail::ChannelNormImpl<3, true>;
using InstanceNorm1dImpl = detail::ChannelNormImpl<1, false>;
using InstanceNorm2dImpl = detail::ChannelNormImpl<2, false>;
using InstanceNorm3dImpl = detail::ChannelNormImpl<3, false>;
TENON_MODULE(BatchNorm1d);
TENON_MODULE(BatchNorm2d);
TENON_MODULE(BatchNorm3d);
TENON_MODULE(InstanceNorm1d);
TENON_MODULE(InstanceNorm2d);
TENON_MODULE(InstanceNorm3d);

struct LayerNormOptions {
  LayerNormOptions(Sizes shape) : normalized_shape_(std::move(shape)) {}
  TENON_ARG(Sizes, normalized_shape);
  TENON_ARG(double, eps, 1e-5);
  TENON_ARG(bool, elementwise_affine, true);
  TENON_ARG(bool, bias, true);
};

struct LayerNormImpl : Module {
  explicit LayerNormImpl(const Sizes& shape) : LayerNormImpl(LayerNormOptions(shape)) {}
  explicit LayerNormImpl(LayerNormOptions given);
  Tensor forward(const Tensor& input);

  LayerNormOptions options;
  Tensor weight, bias;
};
TENON_MODULE(LayerNorm);

struct RMSNormOptions {
  RMSNormOptions(Sizes shape) : normalized_shape_(std::move(shape)) {}
  TENON_ARG(Sizes, normalized_shape);
  TENON_ARG(std::optional<double>, eps);
  TENON_ARG(bool, elementwise_affine, true);
};

struct RMSNormImpl : Module {
  explicit RMSNormImpl(const Sizes& shape) : RMSNormImpl(RMSNormOptions(shape)) {}
  explicit RMSNormImpl(RMSNormOptions given);
  Tensor forward(const Tensor& input);

  RMSNormOptions options;
  Tensor weight;
};
TENON_MODULE(RMSNorm);

struct GroupNormOptions {
  GroupNormOptions(int64_t groups, int64_t channels)
      : num_groups_(groups), num_channels_(channels) {}
  TENON_ARG(int64_t, num_groups);
  TENON_ARG(int64_t, num_channels);
  TENON_ARG(double, eps, 1e-5);
  TENON_ARG(bool, affine, true);
};

struct GroupNormImpl : Module {
  GroupNormImpl(int64_t num_groups, int64_t num_channels)
      : GroupNormImpl(GroupNormOptions(num_groups, num_channels)) {}
  explicit GroupNormImpl(const GroupNormOptions& given);
  Tensor forward(const Tensor& input);

  GroupNormOptions options;
  Tensor weight, bias;
};
TENON_MODULE(GroupNorm);

}  // namespace tenon::nn
