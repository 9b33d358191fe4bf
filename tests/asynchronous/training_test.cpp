// Backward and the optimizers, on devices that run behind the host.
#include "stall.hpp"

namespace tenon {
namespace {

TEST(Backward, EachNodeRunsOnTheStreamOfItsForwardOp) {
  const Device device("sim");
  const Tensor x = ones({4}, device).requires_grad_();
  const Stream side(device);
  std::vector<int64_t> streams;
  const auto watched = [&](const Tensor& y) {
    y.register_hook([&](const Tensor&) { streams.push_back(current_stream(device).id()); });
    return y;
  };
  const Tensor first = watched(x * 2);
  side.wait_stream(current_stream(device));
  Tensor second;
  {
    const StreamGuard guard(side);
    second = watched(first * 3);
  }
  current_stream(device).wait_stream(side);
  watched(second * 5).sum().backward();
  EXPECT_EQ(streams, std::vector<int64_t>({0, side.id(), 0}));
  EXPECT_EQ(values(x.grad()), Values(4, 30));
}

TEST(Backward, GradientsWaitForWhicheverStreamIsBehind) {
  const Device device("sim");
  const std::array streams = {current_stream(device), Stream(device), Stream(device)};
  for (const Stream& behind : streams) {
    const Tensor x = full({4}, 2.0, device).requires_grad_();
    const Tensor shared = x * x;
    Tensor total = zeros({4}, device);
    for (const Stream& branch : std::span(streams).subspan(1)) {
      branch.wait_stream(streams[0]);
      const Tensor part = (StreamGuard(branch), shared * shared);
      streams[0].wait_stream(branch);
      total = total + part;
    }
    Stall stall(behind);
    const Tensor returned =
        autograd::grad({total}, {shared}, {full({4}, 1.0, device)}, true)[0] * 1;
    total.backward(full({4}, 0.5, device));
    const Tensor accumulated = x.grad() * 1;
    let_others_run();
    stall.release();
    EXPECT_EQ(values(returned), Values(4, 16));     // 4 shared
    EXPECT_EQ(values(accumulated), Values(4, 32));  // 8 x^3 / 2
  }
}

TEST(Backward, CrossesDevicesWithoutTheHostWaiting) {
  const Tensor x = full({4}, 3.0, Device("sim:0")).requires_grad_();
  Stall stall(current_stream("sim:1"));
  const Tensor y = (x * x).to(Device("sim:1"));
  (y * y).sum().backward();
  let_others_run();
  stall.release();
  EXPECT_EQ(values(x.grad()), Values(4, 108));  // 4 x^3
}

/// Convolution, pooling, norms, an embedding, attention, dropout and a loss.
class Mixed : public nn::Module {
 public:
  Tensor loss(const Tensor& images, const Tensor& tokens, const Tensor& labels) {
    const Tensor features = max_pool2d(norm_->forward(convolution_->forward(images)).relu(), {2});
    const Tensor seen = adaptive_avg_pool2d(features, {3, 2}).flatten(1).unsqueeze(1);
    const Tensor read = encoder_->forward(embedding_->forward(tokens) + seen);
    return cross_entropy(read.mean({1}), labels);
  }

 private:
  nn::Conv2d convolution_ = register_module("convolution", nn::Conv2d(1, 2, 3));
  nn::BatchNorm2d norm_ = register_module("norm", nn::BatchNorm2d(2));
  nn::Embedding embedding_ = register_module("embedding", nn::Embedding(5, 12));
  nn::TransformerEncoderLayer encoder_ = register_module(
      "encoder",
      nn::TransformerEncoderLayer(nn::TransformerEncoderLayerOptions(12, 2).dim_feedforward(8)));
};

class TrainingStep : public ::testing::TestWithParam<const char*> {};

TEST_P(TrainingStep, MakesTheHostWaitOnlyWhereItReadsAValue) {
  const PolicyGuard on_device(FallbackPolicy::error);
  const Device device(GetParam());
  Mixed model;
  model.to(device);
  optim::AdamW optimizer(model.parameters());
  amp::GradScaler scaler;
  const auto loss = [&] {
    const AutocastGuard region(kBFloat16);
    return model.loss(randn({3, 1, 10, 10}).to(device, {}, /*non_blocking=*/true),
                      randint(5, {3, 4}, device), tensor({0, 1, 2}, device));
  };
  const int64_t before = device.synchronization_count();
  Tensor last;
  for (int step = 0; step < 3; ++step) {
    optimizer.zero_grad();
    last = loss();
    last.backward();
    nn::utils::clip_grad_norm_(model.parameters(), 1.0);
    optimizer.step();
  }
  EXPECT_EQ(device.synchronization_count() - before, 0);
  EXPECT_TRUE(std::isfinite(last.item<double>()));
  EXPECT_EQ(device.synchronization_count() - before, 1);
  scaler.scale(loss()).backward();
  scaler.step(optimizer);
  scaler.update();
  EXPECT_EQ(device.synchronization_count() - before, 2);
}

INSTANTIATE_TEST_SUITE_P(On, TrainingStep, ::testing::Values("sim", "npu"));

}  // namespace
}  // namespace tenon
