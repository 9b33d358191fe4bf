#include "testing.hpp"

namespace tenon {
namespace {

using autograd::grad;

TEST(Backward, SumsOverBroadcastsAndUndoesPromotion) {
  const Tensor w = matrix().requires_grad_();
  const Tensor b = leaf({0, 0}, kHalf);
  (matmul(matrix(), w) + b).sum().backward();
  EXPECT_EQ(values(w.grad()), Values({4, 4, 6, 6}));
  EXPECT_EQ(values(b.grad()), Values({2, 2}));
  EXPECT_EQ(b.grad().dtype(), kHalf);
}

TEST(Backward, GradientsAccumulateAndShareNoMemory) {
  const Tensor x = leaf({0, 0});
  const Tensor y = leaf({0, 0});
  const Tensor g = tensor({1.0, 2.0});
  (x + y).backward(g);
  (x + y).view({2}).backward(g);
  EXPECT_EQ(values(x.grad()), Values({2, 4}));
  EXPECT_EQ(values(y.grad()), Values({2, 4}));
  EXPECT_EQ(values(g), Values({1, 2}));
}

TEST(Backward, FreesWhatItSavedUnlessTheGraphIsRetained) {
  const Tensor x = leaf({3});
  const Tensor y = x * x;
  y.backward({}, true);
  y.backward();
  EXPECT_THAT([&] { y.backward(); }, throws("retain_graph"));
  EXPECT_EQ(values(x.grad()), Values({12}));
}

TEST(Backward, AChangedSavedTensorIsAnErrorBeforeAnyGradChanges) {
  const Tensor x = leaf({1, 2});
  const Tensor w = leaf({1, 2});
  const Tensor y = exp(x);
  const Tensor loss = (y + w).sum();
  y.detach()[0].add_(1);
  EXPECT_THAT([&] { loss.backward(); },
              throws("exp: its result (float32 [2]) was changed in place"));
  EXPECT_FALSE(w.grad().defined());
}

TEST(Backward, OnlyWhatARuleReadsIsSaved) {
  const Tensor x = leaf({1, 2});
  const Tensor y = x * 3;
  const Tensor loss = (y * 2).sum() + y.sum();
  y.mul_(0);
  loss.backward();
  EXPECT_EQ(values(x.grad()), Values({9, 9}));
}

TEST(Backward, AMillionNodesNeedNoDeepStack) {
  const Tensor x = leaf({0});
  Tensor y = x;
  for (int i = 0; i < 1'000'000; ++i) {
    y = y.view({1});
  }
  y.backward();
  EXPECT_EQ(values(x.grad()), Values({1}));
}

TEST(Backward, AGraphThatIsDroppedFreesItsMemory) {
  const Tensor x = leaf({1, 2});
  const int64_t before = x.device().memory_stats().allocated_bytes;
  {
    const Tensor y = exp(x);
    y.add_(sin(y))[0].mul_(y[1]);
  }
  EXPECT_EQ(x.device().memory_stats().allocated_bytes, before);
}

TEST(Backward, MisuseIsNamed) {
  const Tensor x = leaf({1, 2});
  EXPECT_THAT([&] { (x * 2).backward(); }, throws("needs a gradient"));
  EXPECT_THAT([&] { (x * 2).backward(ones({3})); }, throws("its gradient [3]"));
  EXPECT_THAT([] { ones({1}).backward(); }, throws("does not require grad"));
  EXPECT_THAT([] { arange(2).requires_grad_(); }, throws<TypeError>("not int64"));
  EXPECT_THAT([&] { (x * 2).requires_grad_(false); }, throws("only a leaf"));
}

TEST(Grad, GivesHigherOrdersAndChangesNoLeaf) {
  const Tensor x = leaf({2}, kDouble);
  Tensor y = pow(x, 4) + exp(x);
  for (const double polynomial : {32, 48, 48, 24, 0}) {
    y = grad({y}, {x}, {}, {}, true)[0];
    EXPECT_NEAR(y.item<double>(), polynomial + std::exp(2), 1e-12);
  }
  EXPECT_FALSE(x.grad().defined());
}

TEST(Grad, TakesInnerTensorsAndNamesUnusedOnes) {
  const Tensor x = leaf({2});
  const Tensor unused = leaf({1});
  const Tensor inner = x * 3;
  const Tensor y = inner * inner;
  EXPECT_THAT([&] { grad({y}, {x, unused}); }, throws("do not depend on input 1"));
  const auto all = grad({y}, {inner, x, unused}, {}, {}, false, true);
  EXPECT_EQ(values(all[0]), Values({12}));
  EXPECT_EQ(values(all[1]), Values({36}));
  EXPECT_FALSE(all[2].defined());
}

TEST(Grad, RetainedGradFollowsATensorThroughAWrite) {
  const Tensor y = leaf({1}) * 2;
  y.retain_grad();
  (y.mul_(5) * 3).backward();
  EXPECT_EQ(values(y.grad()), Values({3}));
}

TEST(InPlace, AnOverwrittenOperandIsSavedFirst) {
  const Tensor x = leaf({3});
  const Tensor y = x.clone();
  y.mul_(y).sin_().backward();
  EXPECT_THAT(values(x.grad()), near({6 * std::cos(9)}));
}

TEST(InPlace, AWriteThroughAViewReachesTheBaseAndItsOtherViews) {
  const Tensor x = matrix().requires_grad_();
  const Tensor w = leaf({10, 20});
  const Tensor base = x.clone();
  const Tensor column = base.select(1, 1);
  base[0].mul_(w);
  column.sum().backward();
  EXPECT_EQ(values(x.grad()), Values({0, 20, 0, 1}));
  EXPECT_EQ(values(w.grad()), Values({0, 2}));
}

TEST(InPlace, APlainTensorJoinsTheGraphThroughAView) {
  const Tensor w = leaf({5});
  const Tensor base = zeros({3});
  const Tensor earlier = base.expand({2, 3});
  base.narrow(0, 1, 1).copy_(w * w);
  EXPECT_FALSE(earlier.is_leaf());
  const Tensor slope = grad({(earlier * earlier).sum()}, {w}, {}, {}, true)[0];  // of 2 w^4
  EXPECT_EQ(values(slope), Values({1000}));
  EXPECT_EQ(values(grad({slope}, {w})[0]), Values({600}));
}

TEST(InPlace, WhatWasOverwrittenGetsAGradientOfZero) {
  const Tensor x = leaf({1, 2});
  x.clone().fill_(3).sum().backward();
  EXPECT_EQ(values(x.grad()), Values({0, 0}));
}

TEST(InPlace, LeavesChangeOnlyWithoutGrad) {
  const Tensor x = leaf({1, 2});
  EXPECT_THAT([&] { x.add_(1); }, throws("a leaf that requires grad"));
  EXPECT_THAT([&] { x[0].zero_(); }, throws("a view of a leaf"));
  const Tensor y = x * 1;
  Tensor untracked;
  {
    const NoGradGuard no_grad;
    EXPECT_FALSE((x * 2).requires_grad());
    x[0].sub_(1);
    untracked = y[0];
  }
  EXPECT_THAT([&] { untracked.mul_(2); }, throws("while autograd was not recording"));
  EXPECT_EQ(values(x), Values({0, 2}));
  EXPECT_TRUE(x.is_leaf());
}

TEST(InPlace, AViewWhoseBaseWasSwitchedOffCanBecomeALeaf) {
  const Tensor base = zeros({2});
  const Tensor view = base[0];
  base.requires_grad_();
  EXPECT_FALSE(view.is_leaf());
  base.requires_grad_(false);
  (view.requires_grad_() * 3).backward();
  EXPECT_TRUE(view.is_leaf());
  EXPECT_EQ(values(view.grad()), Values({3}));
}

TEST(AsStrided, OverlappingWindowsAddTheirGradients) {
  const Tensor x = leaf({1, 2, 3, 4});
  x.as_strided({3, 2}, {1, 1}).sum().backward();
  EXPECT_EQ(values(x.grad()), Values({1, 2, 2, 1}));
}

TEST(Inference, NewTensorsAreInferenceTensorsAndViewsKeepTheirKind) {
  const Tensor w = leaf({1, 2});
  Tensor made;
  {
    const InferenceMode mode;
    const AutoGradMode still_off(true);
    made = w * 2;
    EXPECT_FALSE(w[0].is_inference());
    made.add_(1);
    w.add_(1);
  }
  EXPECT_TRUE(made.is_inference() && made[0].is_inference() && !made.requires_grad());
  EXPECT_FALSE(made.clone().is_inference());
  EXPECT_EQ(values(made), Values({3, 5}));
}

TEST(Inference, ItsTensorsAreNeitherSavedNorChangedOutside) {
  const Tensor w = leaf({1, 2});
  const Tensor made = [] {
    const InferenceMode mode;
    return ones({2});
  }();
  EXPECT_THAT([&] { made* w; }, throws("cannot be saved for backward"));
  EXPECT_THAT([&] { made.add_(1); }, throws("outside inference mode"));
  EXPECT_THAT([&] { made[0].zero_(); }, throws("outside inference mode"));
  (made + w).sum().backward();
  EXPECT_EQ(values(w.grad()), Values({1, 1}));
}

TEST(Inference, AWriteInTheModeStillInvalidatesWhatWasSaved) {
  const Tensor y = exp(leaf({1}));
  {
    const InferenceMode mode;
    y.add_(1);
  }
  EXPECT_THAT([&] { y.backward(); }, throws("changed in place"));
}

}  // namespace
}  // namespace tenon
