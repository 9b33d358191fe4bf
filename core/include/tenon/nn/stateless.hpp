// Layers without parameters: activations, dropout, pooling, resizing and losses.
#pragma once

#include <tenon/functions.hpp>
#include <tenon/nn/module.hpp>
#include <tenon/nn/options.hpp>

namespace tenon::detail {

class LossImpl : public nn::Module {
 public:
  explicit LossImpl(std::function<Tensor(const Tensor&, const Tensor&)> loss)
      : loss_(std::move(loss)) {}
  Tensor forward(const Tensor& input, const Tensor& target) { return loss_(input, target); }

 private:
  std::function<Tensor(const Tensor&, const Tensor&)> loss_;
};

}  // namespace tenon::detail

namespace tenon::nn {

/// Any function of one tensor, as a module.
class FunctionalImpl : public Module {
 public:
  explicit FunctionalImpl(std::function<Tensor(const Tensor&)> function)
      : function_(std::move(function)) {}
  Tensor forward(const Tensor& input) { return function_(input); }

 private:
  std::function<Tensor(const Tensor&)> function_;
};
TENON_MODULE(Functional);

/// A layer whose constructor takes the arguments that follow the input in its function.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names
#define TENON_FUNCTION_LAYER(Name, function)                                       \
  struct Name##Impl : FunctionalImpl {                                             \
    template <class... Args>                                                       \
    explicit Name##Impl(Args... args)                                              \
        : FunctionalImpl([=](const Tensor& x) { return function(x, args...); }) {} \
  };                                                                               \
  TENON_MODULE(Name)

/// The same for a loss, where they follow the input and the target.
#define TENON_LOSS_LAYER(Name, loss)                                                         \
  struct Name##Impl : detail::LossImpl {                                                     \
    template <class... Args>                                                                 \
    explicit Name##Impl(Args... args)                                                        \
        : LossImpl([=](const Tensor& x, const Tensor& y) { return loss(x, y, args...); }) {} \
  };                                                                                         \
  TENON_MODULE(Name)
// NOLINTEND(bugprone-macro-parentheses)

// NOLINTBEGIN(performance-unnecessary-value-param): by value, so that a string literal decays
TENON_FUNCTION_LAYER(Identity, Tensor);
TENON_FUNCTION_LAYER(ReLU, relu);
TENON_FUNCTION_LAYER(ReLU6, relu6);
TENON_FUNCTION_LAYER(LeakyReLU, leaky_relu);
TENON_FUNCTION_LAYER(ELU, elu);
TENON_FUNCTION_LAYER(SELU, selu);
TENON_FUNCTION_LAYER(GELU, gelu);
TENON_FUNCTION_LAYER(SiLU, silu);
TENON_FUNCTION_LAYER(Mish, mish);
TENON_FUNCTION_LAYER(GLU, glu);
TENON_FUNCTION_LAYER(Sigmoid, sigmoid);
TENON_FUNCTION_LAYER(Tanh, tanh);
TENON_FUNCTION_LAYER(Softplus, softplus);
TENON_FUNCTION_LAYER(Softmax, softmax);
TENON_FUNCTION_LAYER(LogSoftmax, log_softmax);
TENON_FUNCTION_LAYER(AdaptiveAvgPool1d, adaptive_avg_pool1d);
TENON_FUNCTION_LAYER(AdaptiveAvgPool2d, adaptive_avg_pool2d);
TENON_FUNCTION_LAYER(AdaptiveAvgPool3d, adaptive_avg_pool3d);

TENON_LOSS_LAYER(L1Loss, l1_loss);
TENON_LOSS_LAYER(MSELoss, mse_loss);
TENON_LOSS_LAYER(SmoothL1Loss, smooth_l1_loss);
TENON_LOSS_LAYER(HuberLoss, huber_loss);
TENON_LOSS_LAYER(NLLLoss, nll_loss);
TENON_LOSS_LAYER(CrossEntropyLoss, cross_entropy);
TENON_LOSS_LAYER(BCELoss, binary_cross_entropy);
TENON_LOSS_LAYER(BCEWithLogitsLoss, binary_cross_entropy_with_logits);
TENON_LOSS_LAYER(KLDivLoss, kl_div);
// NOLINTEND(performance-unnecessary-value-param)

#undef TENON_FUNCTION_LAYER
#undef TENON_LOSS_LAYER

struct FlattenImpl : FunctionalImpl {
  explicit FlattenImpl(int64_t start_dim = 1, int64_t end_dim = -1)
      : FunctionalImpl([=](const Tensor& x) { return flatten(x, start_dim, end_dim); }) {}
};
TENON_MODULE(Flatten);

struct DropoutImpl : Module {
  explicit DropoutImpl(double probability = 0.5) : p(probability) {}
  Tensor forward(const Tensor& input) { return dropout(input, p, is_training()); }

  double p;
};
TENON_MODULE(Dropout);

struct MaxPoolOptions {
  MaxPoolOptions(Sizes kernel) : kernel_size_(std::move(kernel)) {}
  TENON_ARG(Sizes, kernel_size);
  /// The kernel's size if it is empty.
  TENON_ARG(Sizes, stride);
  TENON_ARG(Sizes, padding, 0);
  TENON_ARG(Sizes, dilation, 1);
  TENON_ARG(bool, ceil_mode, false);
};

struct AvgPoolOptions {
  AvgPoolOptions(Sizes kernel) : kernel_size_(std::move(kernel)) {}
  TENON_ARG(Sizes, kernel_size);
  TENON_ARG(Sizes, stride);
  TENON_ARG(Sizes, padding, 0);
  TENON_ARG(bool, ceil_mode, false);
  TENON_ARG(bool, count_include_pad, true);
};

}  // namespace tenon::nn

namespace tenon::detail {

template <int kRank, class Options>
struct PoolImpl : nn::Module {
  explicit PoolImpl(const nn::Sizes& kernel_size) : options(kernel_size) {}
  explicit PoolImpl(Options given) : options(std::move(given)) {}

  Tensor forward(const Tensor& input) {
    const auto with = [&](auto... rest) {
      return pool(input, options.kernel_size(), options.stride(), options.padding(), rest...);
    };
    if constexpr (std::is_same_v<Options, nn::MaxPoolOptions>) {
      return with(IntArrayRef(options.dilation()), options.ceil_mode());
    } else {
      return with(options.ceil_mode(), options.count_include_pad());
    }
  }

  Options options;

 private:
  static Tensor pool(const auto&... args) {
    if constexpr (std::is_same_v<Options, nn::MaxPoolOptions>) {
      return kRank == 1   ? max_pool1d(args...)
             : kRank == 2 ? max_pool2d(args...)
                          : max_pool3d(args...);
    } else {
      return kRank == 1   ? avg_pool1d(args...)
             : kRank == 2 ? avg_pool2d(args...)
                          : avg_pool3d(args...);
    }
  }
};

}  // namespace tenon::detail

namespace tenon::nn {

using MaxPool1dImpl = detail::PoolImpl<1, MaxPoolOptions>;
using MaxPool2dImpl = detail::PoolImpl<2, MaxPoolOptions>;
using MaxPool3dImpl = detail::PoolImpl<3, MaxPoolOptions>;
using AvgPool1dImpl = detail::PoolImpl<1, AvgPoolOptions>;
using AvgPool2dImpl = detail::PoolImpl<2, AvgPoolOptions>;
using AvgPool3dImpl = detail::PoolImpl<3, AvgPoolOptions>;
TENON_MODULE(MaxPool1d);
TENON_MODULE(MaxPool2d);
TENON_MODULE(MaxPool3d);
TENON_MODULE(AvgPool1d);
TENON_MODULE(AvgPool2d);
TENON_MODULE(AvgPool3d);
using MaxPool1dOptions = MaxPoolOptions;
using MaxPool2dOptions = MaxPoolOptions;
using MaxPool3dOptions = MaxPoolOptions;
using AvgPool1dOptions = AvgPoolOptions;
using AvgPool2dOptions = AvgPoolOptions;
using AvgPool3dOptions = AvgPoolOptions;

struct UpsampleOptions {
  TENON_ARG(Sizes, size);
  TENON_ARG(std::vector<double>, scale_factor);
  TENON_ARG(std::string, mode, "nearest");
  TENON_ARG(std::optional<bool>, align_corners);
};

struct UpsampleImpl : Module {
  explicit UpsampleImpl(UpsampleOptions given) : options(std::move(given)) {}
  Tensor forward(const Tensor& input) {
    return interpolate(input, options.size(), options.scale_factor(), options.mode(),
                       options.align_corners());
  }

  UpsampleOptions options;
};
TENON_MODULE(Upsample);

}  // namespace tenon::nn
