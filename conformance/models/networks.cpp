// The sizes leave tails, and the weights keep activations near 1. No bias comes before a norm or
// into the keys, since its true gradient is zero and has no relative error.
#include "models/networks.hpp"

#include <cmath>
#include <tenon/tenon.hpp>

namespace tenon::conformance {
namespace {

/// Adam divides by the gradient's own size. With the usual 1e-8, the sign of a rounding error in a
/// gradient near zero would decide a whole step.
constexpr double kAdamEpsilon = 0.03;

Tensor weight(Trace& trace, const std::string& layer, const Shape& shape) {
  const auto fan_in = static_cast<double>(element_count({shape.begin() + 1, shape.end()}));
  return trace.parameter(layer + ".weight", shape, std::sqrt(3 / fan_in));
}

Tensor dense(Trace& trace, const std::string& name, const Tensor& x, int64_t width,
             bool biased = true) {
  const Tensor matrix = weight(trace, name, {width, x.size(-1)});
  const Tensor bias = biased ? trace.parameter(name + ".bias", {width}, 0.2) : Tensor();
  return trace.show(name, linear(x, matrix, bias));
}

Tensor normalised(Trace& trace, const std::string& name, const Tensor& x) {
  const int64_t width = x.size(-1);
  const Tensor scale = trace.parameter(name + ".weight", {width}, 0.2, 1);
  const Tensor bias = trace.parameter(name + ".bias", {width}, 0.2);
  return trace.show(name, layer_norm(x, {width}, scale, bias));
}

Tensor mlp(Trace& trace) {
  constexpr int64_t kBatch = 12;
  constexpr int64_t kClasses = 10;
  Tensor x = trace.inputs({kBatch, 19});
  x = trace.show("relu", trace.relu(dense(trace, "linear1", x, 33)));
  x = trace.show("tanh", tanh(dense(trace, "linear2", x, 17)));
  x = dense(trace, "linear3", x, kClasses);
  return cross_entropy(x, trace.labels("classes", {kBatch}, kClasses));
}

Tensor cnn(Trace& trace) {
  constexpr int64_t kBatch = 3;
  constexpr int64_t kChannels = 6;
  constexpr int64_t kClasses = 9;
  Tensor x = trace.inputs({kBatch, 2, 8, 8});
  x = trace.show("conv1", conv2d(x, weight(trace, "conv1", {kChannels, 2, 3, 3}), {}, 1, 1));
  const Tensor mean = trace.buffer("norm.running_mean", {kChannels}, 0.2);
  const Tensor variance = trace.buffer("norm.running_var", {kChannels}, 0.2, 1.5);
  const Tensor scale = trace.parameter("norm.weight", {kChannels}, 0.2, 1);
  const Tensor shift = trace.parameter("norm.bias", {kChannels}, 0.2);
  x = trace.show("norm", batch_norm(x, mean, variance, scale, shift, trace.is_training()));
  x = trace.show("max_pool", trace.max_pool(trace.relu(x), 2));
  const Tensor filters = weight(trace, "conv2", {8, kChannels / 2, 3, 3});
  const Tensor bias = trace.parameter("conv2.bias", {8}, 0.2);
  x = trace.show("conv2", conv2d(x, filters, bias, 1, 1, 1, /*groups=*/2));
  x = trace.show("avg_pool", avg_pool2d(silu(x), 2));
  x = dense(trace, "linear", x.flatten(1), kClasses);
  return cross_entropy(x, trace.labels("classes", {kBatch}, kClasses));
}

/// One causal block.
Tensor transformer(Trace& trace) {
  constexpr int64_t kBatch = 2;
  constexpr int64_t kLength = 7;
  constexpr int64_t kWidth = 16;
  constexpr int64_t kHeads = 2;
  constexpr int64_t kWords = 13;
  const Tensor words = trace.parameter("words", {kWords, kWidth}, 1);
  const Tensor positions = trace.parameter("positions", {kLength, kWidth}, 1);
  Tensor x = trace.show(
      "embedding", embedding(trace.labels("tokens", {kBatch, kLength}, kWords), words) + positions);

  const Tensor packed = dense(trace, "qkv", normalised(trace, "norm1", x), 3 * kWidth, false);
  const std::vector<Tensor> qkv =
      packed.view({kBatch, kLength, 3, kHeads, kWidth / kHeads}).permute({2, 0, 3, 1, 4}).unbind(0);
  const Tensor heads = trace.show(
      "attention", scaled_dot_product_attention(qkv[0], qkv[1], qkv[2], {}, 0, /*is_causal=*/true));
  x = x +
      dense(trace, "projection", heads.transpose(1, 2).reshape({kBatch, kLength, kWidth}), kWidth);

  const Tensor hidden =
      trace.show("gelu", gelu(dense(trace, "up", normalised(trace, "norm2", x), 24)));
  x = x + dense(trace, "down", hidden, kWidth);
  x = dense(trace, "head", normalised(trace, "norm3", x), kWords);
  return cross_entropy(x.flatten(0, 1), trace.labels("next", {kBatch * kLength}, kWords));
}

using Optimizer = std::unique_ptr<optim::Optimizer>;

Optimizer adam(std::vector<Tensor> parameters) {
  return std::make_unique<optim::Adam>(std::move(parameters),
                                       optim::AdamOptions(0.01).eps(kAdamEpsilon));
}

Optimizer sgd(std::vector<Tensor> parameters) {
  return std::make_unique<optim::SGD>(std::move(parameters),
                                      optim::SGDOptions(0.02).momentum(0.9).weight_decay(0.01));
}

Optimizer adamw(std::vector<Tensor> parameters) {
  return std::make_unique<optim::AdamW>(
      std::move(parameters), optim::AdamWOptions(0.01).eps(kAdamEpsilon).weight_decay(0.1));
}

constexpr Network kNetworks[] = {
    {"mlp", mlp, adam}, {"cnn", cnn, sgd}, {"transformer", transformer, adamw}};

}  // namespace

std::span<const Network> networks() { return kNetworks; }

}  // namespace tenon::conformance
