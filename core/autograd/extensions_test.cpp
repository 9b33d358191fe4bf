// Custom functions, hooks, checkpoints, set_data and gradcheck, from C++.
#include "testing.hpp"

namespace tenon::autograd {
namespace {

/// scale * x^3, with a gradient that is `error` times the true one.
struct Cube : Function<Cube> {
  static Tensor forward(AutogradContext* ctx, const Tensor& x, double scale, double error) {
    ctx->save_for_backward({x});
    ctx->saved_data["factor"] = 3 * scale * error;
    return scale * x * x * x;
  }
  static variable_list backward(AutogradContext* ctx, const variable_list& grads) {
    const Tensor x = ctx->get_saved_variables()[0];
    return {std::any_cast<double>(ctx->saved_data["factor"]) * x * x * grads[0], {}, {}};
  }
};

struct SumAndDifference : Function<SumAndDifference> {
  static variable_list forward(AutogradContext* ctx, std::vector<bool>* needed,
                               const variable_list& pair) {
    ctx->saved_data["needed"] = needed;
    return {pair[0] + pair[1], pair[0] - pair[1]};
  }
  static variable_list backward(AutogradContext* ctx, const variable_list& grads) {
    *std::any_cast<std::vector<bool>*>(ctx->saved_data["needed"]) = {ctx->needs_input_grad(1),
                                                                     ctx->needs_input_grad(2)};
    return {{}, grads[0] + grads[1], grads[0] - grads[1]};
  }
};

TEST(CustomFunction, HasHigherOrdersAndAName) {
  const Tensor x = leaf({2});
  const Tensor y = Cube::apply(x, 10, 1);
  EXPECT_EQ(y.grad_fn()->name(), "CubeBackward");
  const Tensor first = grad({y}, {x}, {}, {}, true)[0];
  EXPECT_EQ(values(first), Values({120}));
  EXPECT_EQ(values(grad({first * first}, {x})[0]), Values({2 * 120 * 120}));
}

TEST(CustomFunction, TakesAndReturnsListsAndKnowsWhatThePassNeeds) {
  const variable_list pair = {leaf({5}), leaf({3})};
  std::vector<bool> needed;
  const variable_list results = SumAndDifference::apply(&needed, pair);
  EXPECT_EQ(values(results[1]), Values({2}));
  EXPECT_EQ(values(grad({results[1]}, {pair[1]})[0]), Values({-1}));
  EXPECT_EQ(needed, std::vector<bool>({false, true}));
}

TEST(Hooks, ReplaceOrWatchAGradientUntilTheyAreRemoved) {
  const Tensor x = leaf({1});
  Values seen;
  const HookHandle handle = x.register_hook([](const Tensor& gradient) { return gradient * 10; });
  x.register_hook([&](const Tensor& gradient) { seen.push_back(gradient.item<double>()); });
  (x * 2).backward();
  x.remove_hook(handle);
  (x * 2).backward();
  EXPECT_EQ(seen, Values({20, 2}));
  EXPECT_EQ(values(x.grad()), Values({22}));
}

TEST(Checkpoint, KeepsNoActivationAndReleasesWhatItRecomputed) {
  const Tensor w = leaf({0.5});
  const Tensor x = ones({1000});
  const auto chain = [&w](Tensor y, int length) {
    for (int i = 0; i < length; ++i) {
      y = Cube::apply(sin(y * w), 4, 1);
    }
    return y.sum();
  };
  const auto allocated = [&] { return x.device().memory_stats().allocated_bytes; };
  const int64_t before = allocated();
  const Tensor plain = chain(x, 3);
  EXPECT_GT(allocated() - before, 6 * 4000);
  const Values expected = values(grad({plain}, {w})[0]);

  const Tensor loss = utils::checkpoint(chain, x, 3);
  EXPECT_LT(allocated() - before, 4000);
  loss.backward();
  EXPECT_LT(allocated() - before, 4000);
  EXPECT_EQ(values(w.grad()), expected);
}

TEST(SetData, ALeafKeepsItsHooksAndTakesGradientsOfItsNewKind) {
  const Tensor w = leaf({1, 2});
  w.register_hook([](const Tensor& gradient) { return gradient + 1; });
  w.set_data(tensor({1.0, 2.0, 3.0}, dtype(kFloat64).device("reference")));
  (w * w).sum().backward();
  EXPECT_TRUE(w.is_leaf());
  EXPECT_EQ(values(w.grad()), Values({3, 5, 7}));
  EXPECT_EQ(w.grad().dtype(), kFloat64);
  EXPECT_THAT([&] { w.set_data(arange(3)); }, throws<TypeError>("requires grad"));
  EXPECT_THAT([&] { (w * 2).set_data(ones({1})); }, throws("only a leaf"));
}

TEST(SetData, AutocastDoesNotReuseTheCastOfTheOldData) {
  const Tensor w = ones({1, 1}).requires_grad_();
  const AutocastGuard autocast(kBFloat16);
  EXPECT_EQ(values(mm(w, w)), Values({1}));
  w.set_data(full({1, 1}, 3.0));
  EXPECT_EQ(values(mm(w, w)), Values({9}));
}

CheckedFunction cube_with(double error) {
  return [error](const variable_list& x) { return variable_list{Cube::apply(x[0], 1, error)}; };
}

TEST(Gradcheck, FailsForAWrongGradient) {
  const Tensor x = leaf({0.5, -2}, kDouble);
  EXPECT_TRUE(gradcheck(cube_with(1), {x}));
  EXPECT_TRUE(gradgradcheck(cube_with(1), {x}));
  EXPECT_THAT([&] { gradcheck(cube_with(1.01), {x}); }, throws<GradcheckError>("input 0 at [0]"));
  EXPECT_FALSE(gradcheck(cube_with(1.01), {x}, {.raise_exception = false}));
  EXPECT_EQ(values(x), Values({0.5, -2}));
}

TEST(Gradcheck, RefusesSelfOverlapButNotStrideZeroOnASingleElement) {
  const Tensor x = leaf({0.5, -2}, kDouble);
  EXPECT_TRUE(gradcheck(cube_with(1), {x.as_strided({1, 2}, {0, 1})}));
  EXPECT_THAT([&] { gradcheck(cube_with(1), {x.expand({2, 2})}); },
              throws("input 0 overlaps itself in dimension 0"));
  EXPECT_THAT([&] { gradgradcheck(cube_with(1), {x}, {leaf({1}, kDouble).expand({2})}); },
              throws("grad_output 0 overlaps itself"));
}

}  // namespace
}  // namespace tenon::autograd
