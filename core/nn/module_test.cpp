#include "testing.hpp"

namespace tenon::nn {
namespace {

using ::testing::ElementsAre;

/// Its two layers share a weight.
struct Tied : Module {
  struct Scale : Module {
    explicit Scale(const Tensor& shared) : weight(register_parameter("weight", shared)) {}
    Tensor weight;
  };
  Linear first = register_module("first", Linear(2, 2));
  std::shared_ptr<Scale> second = register_module("second", std::make_shared<Scale>(first->weight));
  Tensor count = register_buffer("count", tensor(3));
};

TEST(Module, ATiedParameterIsListedOnceAndSavedUnderBothNames) {
  const Tied model;
  EXPECT_EQ(model.parameters().size(), 2);
  EXPECT_TRUE(model.parameters(false).empty());
  using ::testing::Key;
  EXPECT_THAT(model.state_dict(), ElementsAre(Key("count"), Key("first.bias"), Key("first.weight"),
                                              Key("second.weight")));
}

TEST(Module, AnOptimizerAndTiesSurviveAConversion) {
  Tied model;
  optim::SGD optimizer(model.parameters(), 0.5);
  init::ones_(model.first->weight).sum().backward();
  model.to(Device("reference"), kFloat64);
  optimizer.step();
  EXPECT_EQ(model.second->weight.dtype(), kFloat64);
  EXPECT_EQ(model.second->weight.device(), Device("reference"));
  EXPECT_EQ(model.count.dtype(), kInt64);
  EXPECT_EQ(values(model.second->weight), Values(4, 0.5));
  EXPECT_THAT([&] { model.to(kInt32); }, throws("floating-point"));
}

TEST(Module, ARefusedStateDictNamesEveryMismatchAndChangesNothing) {
  Tied model;
  const StateDict state{{"count", tensor(9)}, {"first.bias", ones({3})}, {"extra", ones({1})}};
  for (const char* text : {"first.bias has the shape [3], and the module needs [2]",
                           "missing: first.weight, second.weight", "unexpected: extra"}) {
    EXPECT_THAT([&] { model.load_state_dict(state); }, throws(text));
  }
  EXPECT_EQ(model.count.item<int64_t>(), 3);

  const auto keys = model.load_state_dict({{"count", tensor(9)}, {"extra", ones({1})}}, false);
  EXPECT_EQ(keys.missing_keys.size(), 3);
  EXPECT_THAT(keys.unexpected_keys, ElementsAre("extra"));
  EXPECT_EQ(model.count.item<int64_t>(), 9);
}

TEST(Module, SparseStateIsLoadedAndConverted) {
  struct Graph : Module {
    Tensor weight = register_parameter("weight", eye(2).to_sparse());
  } model;
  model.load_state_dict({{"weight", tensor({0.F, 3.F, 0.F, 0.F}).view({2, 2}).to_sparse()}});
  EXPECT_THAT([&] { model.load_state_dict({{"weight", eye(2)}}); }, throws("another layout"));
  model.weight.sum().backward();
  model.to(Device("reference"), kFloat64);
  EXPECT_EQ(model.weight.dtype(), kFloat64);
  EXPECT_EQ(values(model.weight.to_dense()), (Values{0, 3, 0, 0}));
  EXPECT_EQ(values(model.weight.grad().to_dense()), (Values{0, 1, 0, 0}));
}

TEST(Module, HooksReplaceInputsAndOutputsUntilTheyAreRemoved) {
  const ReLU layer;
  const Sequential model(layer);
  const HookHandle negate = layer->register_forward_pre_hook(
      [](Module&, std::span<Tensor> inputs) { inputs[0] = -inputs[0]; });
  HookHandle once;
  once = layer->register_forward_hook([&](Module&, TensorList inputs, std::span<Tensor> outputs) {
    once.remove();
    outputs[0] = outputs[0] * 10 + inputs[0];
  });
  const Tensor x = tensor({1.0, -2.0});
  EXPECT_EQ(values(model(x)), (Values{-1, 22}));
  EXPECT_EQ(values(model(x)), (Values{0, 2}));
  negate.remove();
  EXPECT_EQ(values(model(x)), (Values{1, 0}));
}

TEST(Module, EvalReachesEveryLayer) {
  const Sequential model(Identity(), Sequential(Dropout(1.0)));
  EXPECT_EQ(values(model(ones({2}))), (Values{0, 0}));
  model->eval();
  EXPECT_EQ(values(model(ones({2}))), (Values{1, 1}));
}

TEST(Module, BadMembersAreRefused) {
  const Linear layer(1, 1);
  const Sequential model(layer);
  const auto refused = throws<ValueError>;
  EXPECT_THAT([&] { layer->register_buffer("bias", ones({1})); }, refused("already has"));
  EXPECT_THAT([&] { layer->register_buffer("a.b", ones({1})); }, refused("without a dot"));
  EXPECT_THAT([&] { layer->register_parameter("p", layer->bias * 2); }, refused("no leaf"));
  EXPECT_THAT([&] { layer->register_module("outer", model); }, refused("contain itself"));
  EXPECT_THAT([&] { Linear(nullptr)(ones({1})); }, throws("empty"));
}

}  // namespace
}  // namespace tenon::nn
