#include "testing.hpp"

namespace tenon {
namespace {

using Tensors = std::vector<Tensor>;

/// What sim.swiglu says that it computes.
Tensor swiglu_formula(const Tensor& x, double beta) {
  const Tensors halves = x.chunk(2, -1);
  return halves[0] * sigmoid(halves[0] * beta) * halves[1];
}

class OwnOps : public ::testing::Test {
 protected:
  Tensor on_device(const Values& elements) const { return tensor(elements, device); }

  /// This plugin has no `copy`.
  const PolicyGuard quiet{FallbackPolicy::allow};
  const Device device{"own_ops"};
  const VendorOp product{"own_ops.product"};
  const VendorOp moments{"own_ops.moments"};
  const VendorOp pick{"own_ops.pick"};
};

TEST(Swiglu, RunsOnAnyLayoutAndStreamWithoutTheHost) {
  const PolicyGuard strict(FallbackPolicy::error);
  const Device sim("sim:1");
  const StreamGuard guard{Stream(sim)};
  const Tensor x = (arange(24, dtype(kFloat32).device(sim)) / 8 - 1).view({4, 6}).t();
  const Tensor y = VendorOp("sim.swiglu")({x}, {1.5});
  EXPECT_EQ(y.sizes(), IntArrayRef({6, 2}));
  EXPECT_THAT(values(y), near(values(swiglu_formula(x.to(host_device()), 1.5))));
  EXPECT_THAT([&] { VendorOp("sim.swiglu")({x.slice(1, 1)}); },
              throws("sim.swiglu: x needs a last dimension of even size"));
  EXPECT_EQ(VendorOp("sim.swiglu")({x.slice(0, 0, 0)}).sizes(), IntArrayRef({0, 2}));
}

TEST(Swiglu, PassesGradcheckWithItsBackwardOpAndTwiceWithARegisteredFormula) {
  const VendorOp swiglu("sim.swiglu");
  manual_seed(0);
  const Tensors x = {randn({2, 4}, dtype(kFloat64).device("sim")).requires_grad_()};
  const auto function = [&](const Tensors& in) { return swiglu.call(in, {0.7}); };
  EXPECT_TRUE(autograd::gradcheck(function, x));
  EXPECT_THAT([&] { autograd::gradgradcheck(function, x); },
              throws("sim.swiglu_backward has no derivative by x"));

  swiglu.register_backward([](const VendorOp::Call& call, const Tensors& grads) {
    const double beta = std::get<double>(call.attributes[0]);
    const Tensors h = call.inputs[0].chunk(2, -1);
    const Tensor gate = sigmoid(h[0] * beta);
    return Tensors{cat(
        {grads[0] * (h[1] * gate + call.outputs[0] * beta * (1 - gate)), grads[0] * h[0] * gate},
        -1)};
  });
  EXPECT_TRUE(autograd::gradcheck(function, x));
  EXPECT_TRUE(autograd::gradgradcheck(function, x));
  swiglu.register_backward({});
  EXPECT_THROW(autograd::gradgradcheck(function, x), Error);
}

TEST_F(OwnOps, AnElementwiseOneBroadcastsPromotesAndWidens) {
  const Tensor column = on_device({1, 2}).view({2, 1});
  const Tensor row = tensor({1, 10, 100}, dtype(kInt64).device(device));
  EXPECT_EQ(values(product({column, row}, {2})), Values({2, 20, 200, 4, 40, 400}));
  EXPECT_EQ(values(product({tensor(3.0, host_device()), column})), Values({3, 6}));
  const Tensor half = product({column.to(kFloat16), column.to(kFloat16)});
  EXPECT_EQ(half.dtype(), kFloat16);
  EXPECT_EQ(values(half), Values({1, 4}));
}

TEST_F(OwnOps, AnElementwiseOnesShapeRuleIsAskedOnThePlainestCallToo) {
  const Tensor x = on_device({1, 2});
  EXPECT_THAT([&] { product({x, x}, {0}); },
              ::testing::ThrowsMessage<Error>(::testing::HasSubstr("scale must not be 0")));
}

TEST_F(OwnOps, GradientsFollowTheBackwardOpsNamesAndAreSummedOverBroadcasts) {
  const Tensor a = on_device({1, 2}).view({2, 1}).requires_grad_();
  const Tensor b = on_device({1, 10, 100}).requires_grad_();
  product({a, b}, {2}).sum().backward();
  EXPECT_EQ(values(a.grad()), Values({222, 222}));
  EXPECT_EQ(values(b.grad()), Values({6, 6, 6}));
}

TEST_F(OwnOps, SaveOnlyWhatTheBackwardOpReads) {
  const Tensor a = on_device({3}).requires_grad_();
  const Tensor b = on_device({5});
  product({a, b}).add_(1).sum().backward();
  EXPECT_EQ(values(a.grad()), Values({5}));
  const Tensor result = product({a, b});
  b.add_(1);
  EXPECT_THAT([&] { result.sum().backward(); }, throws("own_ops.product"));
}

TEST_F(OwnOps, WithoutADerivativeRunForwardAndRefuseBackward) {
  const Tensor picked = pick({on_device({5, 6, 7}).requires_grad_()});
  EXPECT_EQ(values(picked), Values({5, 7}));
  EXPECT_THAT([&] { picked.sum().backward(); }, throws("own_ops.pick has no derivative by x"));
}

TEST_F(OwnOps, HaveOptionalInputsSeveralOutputsAndOnePlanForEachShape) {
  const Tensor x = on_device({1, 2, 3, 4, 5, 6, 7});
  const Tensors first = moments.call({x});
  const Tensors centred = moments.call({x, tensor(4.0, device)});
  EXPECT_EQ(first[1].dim(), 0);
  EXPECT_EQ(Values({first[0].item<double>(), first[1].item<double>()}), Values({28, 140}));
  EXPECT_EQ(Values({centred[0].item<double>(), centred[1].item<double>()}), Values({0, 28}));
  EXPECT_EQ(moments.call({x * 2})[2].item<int>(), centred[2].item<int>());
  EXPECT_THAT([&] { moments({x}); }, throws("several outputs"));
}

TEST_F(OwnOps, OfAnEmptyInputGiveZerosOnlyIfTheySaySo) {
  EXPECT_EQ(values(moments.call({on_device({})})[1]), Values({0}));
  EXPECT_THAT([&] { pick({on_device({})}); }, throws("x has no elements"));
}

TEST_F(OwnOps, ThatNoKernelTakesSayWhyAndNeverRunOnTheHost) {
  const Tensor x = on_device({1, 2, 3});
  EXPECT_THAT([&] { pick({x}, {1, true}); }, throws("takes this call: it cannot wrap around yet"));
  EXPECT_THAT([&] { pick({x}, {3}); }, throws<IndexError>("own_ops.pick on own_ops:0: a place"));
  const VendorOp resize("own_ops.resize");
  EXPECT_THAT([&] { resize({x}, {1, 2}); }, throws("has no own_ops.resize kernel for float32"));
  EXPECT_THAT([&] { resize({x}, {17, 2}); }, throws("gave out a rank of 17"));
  EXPECT_THAT([&] { resize({x}, {1, -2}); }, throws("the impossible shape [-2]"));
}

TEST_F(OwnOps, AreRefusedOnAnotherPluginThoughItUsesTheSameNumber) {
  const Tensor x = ones({2}, Device("sim"));
  EXPECT_THAT([&] { product({x, x}); }, throws("is on sim:0, and only own_ops has this op"));
  EXPECT_THAT([&] { product({on_device({1, 2}), x}); }, throws("another on sim:0"));
  EXPECT_THAT([] { VendorOp("sim.product"); },
              throws<SetupError>("That plugin has sim.swiglu, sim.swiglu_backward."));
  EXPECT_THAT([] { VendorOp("swiglu"); }, throws<SetupError>("PLUGIN.NAME"));
}

TEST_F(OwnOps, CheckTheirArguments) {
  const Tensor x = on_device({1, 2, 3});
  EXPECT_THAT([&] { product({x}); }, throws("the input b is missing"));
  EXPECT_THAT([&] { product({x, x, x}); }, throws("cannot take 3 inputs"));
  EXPECT_THAT([&] { product({x, x}, {true}); }, throws<TypeError>("scale must be float, not bool"));
  EXPECT_THAT([&] { VendorOp("own_ops.resize")({x}, {1}); }, throws("attribute size is missing"));
  EXPECT_THAT([&] { pick({x.to(kFloat16)}); }, throws<TypeError>("does not take float16"));
  EXPECT_THAT([&] { moments.call({x, x}); }, throws("centre must have no dimensions"));
}

}  // namespace
}  // namespace tenon
