// Autograd through a compiled function.
#include "compile/testing.hpp"

namespace tenon {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

Tensor cubed(const Tensor& x) { return x * x * x; }

TEST(CompiledBackward, IsOneNodeThatStopsAtItsInputs) {
  const Counted f([](const Tensor& a, const Tensor& b) { return a * b; });
  const Tensor x = leaf({1, 2});
  int hooked = 0;
  x.register_hook([&](const Tensor&) { ++hooked; });
  f(x, x * 3);
  EXPECT_EQ(hooked, 0);
  const Tensor y = f(x, x * 3);
  EXPECT_EQ(y.grad_fn()->name(), "CompiledFunctionBackward");
  y.sum().backward();
  EXPECT_THAT(values(x.grad()), ElementsAre(6, 12));
  EXPECT_EQ(hooked, 1);
}

TEST(CompiledBackward, AnUnusedResultLeavesItsInputWithoutAGradient) {
  const Counted f([](const Tensor& a, const Tensor& b) { return std::tuple(a * a, b * b); });
  const Tensor a = leaf({1, 2});
  const Tensor b = leaf({3, 4});
  f(a, b);
  std::get<0>(f(a, b)).sum().backward();
  EXPECT_THAT(values(a.grad()), ElementsAre(2, 4));
  EXPECT_FALSE(b.grad().defined());
}

TEST(CompiledBackward, AnUnusedResultWithAnInfiniteDerivativeAddsNothing) {
  const Counted f([](const Tensor& x) { return std::tuple(x * 3, -sqrt(x).flip({0}), log(x)); });
  f(leaf({1, 1}));
  const Tensor x = leaf({0, 4});
  std::get<0>(f(x)).sum().backward();
  EXPECT_THAT(values(x.grad()), ElementsAre(3, 3));
  const Tensor y = leaf({1, 4});
  const auto [unused, root, logarithm] = f(y);
  (root + logarithm).sum().backward();
  EXPECT_THAT(values(y.grad()), ElementsAre(0.5, 0));
  EXPECT_EQ(f.traces(), 1);
}

struct TwoWays : autograd::Function<TwoWays> {
  static autograd::variable_list forward(autograd::AutogradContext* /*ctx*/, const Tensor& x) {
    return {x + 1, x + 2};
  }
  static autograd::variable_list backward(autograd::AutogradContext* /*ctx*/,
                                          const autograd::variable_list& grads) {
    return {grads[0] + (grads[1] + 5) * exp(grads[1])};
  }
};

TEST(CompiledBackward, ACustomBackwardGetsZerosForAnUnusedResult) {
  const Counted f([](const Tensor& x) { return TwoWays::apply(x); }, {.fullgraph = true});
  const Tensor x = leaf({1, 2});
  f(x);
  f(x)[0].sum().backward();
  EXPECT_THAT(values(x.grad()), ElementsAre(6, 6));
}

TEST(CompiledBackward, GradientsThatAreOneTensorInsideDoNotShareMemory) {
  const Counted f([](const Tensor& a, const Tensor& b) { return a + b; });
  const Tensor a = leaf({1, 2});
  const Tensor b = leaf({3, 4});
  const Tensor seed = tensor({1.0, 2.0});
  for (int round = 0; round < 3; ++round) {
    f(a, b).backward(seed);
  }
  EXPECT_THAT(values(a.grad()), ElementsAre(3, 6));
  EXPECT_THAT(values(b.grad()), ElementsAre(3, 6));
  EXPECT_THAT(values(seed), ElementsAre(1, 2));
}

TEST(CompiledBackward, RefusesWhatEagerRefuses) {
  const Counted f(cubed);
  const Tensor x = leaf({1, 2});
  f(x * 1);
  const Tensor twice = f(x * 1).sum();
  twice.backward({}, /*retain_graph=*/true);
  twice.backward();
  EXPECT_THAT(values(x.grad()), ElementsAre(6, 24));
  EXPECT_THAT([&] { twice.backward(); }, throws("retain_graph"));

  const Tensor input = x * 1;
  const Tensor stale = f(input).sum();
  input.add_(1);
  EXPECT_THAT([&] { stale.backward(); }, throws("changed in place"));
}

TEST(CompiledBackward, AWriteInsideItIsNoticedByEarlierGraphs) {
  const Counted bump([](const Tensor& x) { x.add_(1).mul_(2); });
  const Tensor factor = ones({2});
  bump(factor);
  const Tensor loss = (leaf({1, 2}) * factor).sum();
  bump(factor);
  EXPECT_EQ(bump.traces(), 1);
  EXPECT_THAT([&] { loss.backward(); }, throws("changed in place"));
}

TEST(CompiledBackward, NeedsNoInputOrResultThatEagerDoesNot) {
  const Counted f([](const Tensor& x) { return sin(x + 1) * 2; });
  const Tensor x = leaf({-1, -1});
  f(x * 1);
  const Tensor input = x * 1;
  const Tensor result = f(input);
  input.zero_();
  result.mul_(3).sum().backward();
  EXPECT_THAT(values(x.grad()), near({6, 6}));
}

TEST(CompiledBackward, ViewsAmongTheResultsStayViews) {
  const Counted f(
      [](const Tensor& x) {
        const Tensor y = x * x;
        return std::tuple(y[1], y, x.t());
      },
      {.fullgraph = true});
  const Tensor x = matrix().requires_grad_();
  f(x * 1);
  const Tensor input = x * 1;
  const auto [row, all, turned] = f(input);
  row.mul_(10);
  (all.sum() + turned[0].sum()).backward();
  EXPECT_THAT(values(x.grad()), ElementsAre(3, 4, 61, 80));
  turned.zero_();
  EXPECT_THAT(values(input), ElementsAre(0, 0, 0, 0));
}

TEST(CompiledBackward, FollowsALaterWriteThroughAViewThatNeededNoGradient) {
  const Counted f([](const Tensor& x) {
    const Tensor y = x + 1;
    return std::tuple(x[0], y[1], y);
  });
  for (int round = 0; round < 2; ++round) {
    const Tensor w = leaf({1, 2});
    const Tensor x = zeros({2, 2});
    const auto [of_input, of_result, result] = f(x);
    of_input.add_(w * 2);
    of_result.add_(w * 4);
    (x.sum() + result.sum() + w.sum()).backward();
    EXPECT_THAT(values(w.grad()), ElementsAre(7, 7));
  }
  EXPECT_EQ(f.traces(), 1);
}

TEST(CompiledBackward, NeverShowsAPartOfAResultsGradient) {
  const Counted f([](const Tensor& x) {
    const Tensor hidden = x * 2;
    return std::tuple(hidden, (hidden * hidden).sum());
  });
  const Tensor x = leaf({1, 2});
  f(x);
  using Asks = void (*)(const Tensor& hidden, const Tensor& loss);
  for (const Asks asks : std::initializer_list<Asks>{
           [](const Tensor& hidden, const Tensor& loss) { autograd::grad({loss}, {hidden}); },
           [](const Tensor& hidden, const Tensor& loss) { hidden.retain_grad(), loss.backward(); },
           [](const Tensor& hidden, const Tensor& loss) {
             hidden.register_hook([](const Tensor& gradient) { return gradient * 0; });
             loss.backward();
           }}) {
    EXPECT_THAT([&] { std::apply(asks, f(x)); }, throws("never whole"));
  }
  EXPECT_FALSE(x.grad().defined());

  const auto [hidden, loss] = f(x);
  EXPECT_THAT(values(autograd::grad({(hidden * 3).sum()}, {hidden})[0]), ElementsAre(3, 3));
  loss.retain_grad();
  (loss * 2).backward();
  EXPECT_EQ(loss.grad().item<double>(), 2);
  EXPECT_THAT(values(x.grad()), ElementsAre(16, 32));
}

TEST(CompiledBackward, SaysThatItCannotBeDifferentiatedAgain) {
  const Counted f(cubed);
  const Tensor x = leaf({1, 2});
  f(x);
  EXPECT_THAT([&] { autograd::grad({f(x).sum()}, {x}, {}, {}, /*create_graph=*/true); },
              throws("take the gradient inside it"));
}

TEST(CompiledBackward, GoesThroughAGradientThatIsTakenInside) {
  const Counted penalty(
      [](const Tensor& x) { return autograd::grad({cubed(x).sum()}, {x}, {}, {}, true)[0].sum(); },
      {.fullgraph = true});
  penalty(leaf({5, 5}));
  const Tensor x = leaf({1, 2});
  const Tensor result = penalty(x);
  result.backward();
  EXPECT_EQ(result.item<double>(), 15);
  EXPECT_THAT(values(x.grad()), ElementsAre(6, 12));
}

TEST(CompiledBackward, AGradientThatIsTakenInsideSeesTheHistoriesOfTheInputs) {
  const Tensor w = leaf({1, 2});
  const auto of_loss = compile([&](const Tensor& loss) { return autograd::grad({loss}, {w})[0]; });
  EXPECT_THAT(values(of_loss((w * 3).sum())), ElementsAre(3, 3));
  EXPECT_THAT(values(of_loss((w * 5).sum())), ElementsAre(5, 5));

  const Counted f([&](const Tensor& x) { return autograd::grad({(x * w).sum()}, {w})[0]; });
  f(leaf({1, 1}));
  EXPECT_THAT(values(f(leaf({5, 6}))), ElementsAre(5, 6));
  EXPECT_EQ(f.traces(), 1);
  EXPECT_THAT(values(f(w)), ElementsAre(2, 4));
  EXPECT_THAT(values(f(w * 2)), ElementsAre(4, 8));
  w.register_hook([](const Tensor& grad) { return grad * 10; });
  EXPECT_THAT(values(f(leaf({5, 6}))), ElementsAre(50, 60));

  const Counted of_input([&](const Tensor& x) { return autograd::grad({(x * w).sum()}, {x})[0]; },
                         {.fullgraph = true});
  of_input(w * 2);
  EXPECT_THAT(values(of_input(w * 3)), ElementsAre(1, 2));
  EXPECT_EQ(of_input.traces(), 1);
}

TEST(CompiledBackward, PerExampleGradientsInsideAreCaptured) {
  const auto loss = [](const Tensor& x) { return cubed(x).sum(); };
  const Counted f([&](const Tensor& x) { return func::vmap(func::grad(loss))(x)[0]; },
                  {.fullgraph = true});
  f(ones({2, 2}));
  EXPECT_THAT(values(f(matrix())), ElementsAre(3, 12, 27, 48));
}

template <bool kReadsAValue>
struct Scaled : autograd::Function<Scaled<kReadsAValue>> {
  static Tensor forward(autograd::AutogradContext* /*ctx*/, const Tensor& x) { return x + 1; }
  static autograd::variable_list backward(autograd::AutogradContext* /*ctx*/,
                                          const autograd::variable_list& grads) {
    return {grads[0] * (kReadsAValue ? grads[0].sum().item<double>() : 2.0)};
  }
};

TEST(CompiledBackward, ACustomBackwardIsCapturedUnlessItReadsAValue) {
  const Counted plain([](const Tensor& x) { return Scaled<false>::apply(x); });
  const Counted reading([](const Tensor& x) { return Scaled<true>::apply(x); });
  const Tensor x = leaf({1, 2});
  for (int round = 0; round < 2; ++round) {
    (plain(x) + reading(x)).sum().backward();
  }
  EXPECT_THAT(values(x.grad()), ElementsAre(8, 8));
  EXPECT_EQ(plain.traces(), 1);
  EXPECT_THAT(reading.explain(), HasSubstr("in its backward pass, it reads a tensor's value"));
}

TEST(CompiledBackward, AFunctionThatAHookCallsHasItsOffsetsPinned) {
  const auto first = compile([](const Tensor& x) { return x.as_strided({1}, {1}, 0) * 1; });
  const Tensor row = tensor({1.0, 2.0, 3.0});
  const Tensor x = leaf({0});
  x.register_hook([&](const Tensor&) { return first(row.slice(0, 0, 2)); });
  x.backward();
  const NoGradGuard as_in_backward;
  EXPECT_THAT(values(first(row.slice(0, 1, 3))), ElementsAre(1));
}

TEST(CompiledBackward, TrainsAModelAsEagerDoes) {
  const auto train = [](bool compiles, bool autocasts) {
    manual_seed(0);
    const nn::Sequential model(nn::Conv2d(2, 4, 3), nn::BatchNorm2d(4), nn::ReLU(), nn::Flatten(),
                               nn::Dropout(0.25), nn::Linear(36, 3));
    const auto compiled = compile(model, {.fullgraph = true});
    optim::SGD optimizer(model->parameters(), optim::SGDOptions(0.1));
    for (int step = 0; step < 4; ++step) {
      const AutocastGuard autocast(kBFloat16, autocasts);
      const Tensor x = randn({6, 2, 5, 5});
      optimizer.zero_grad();
      (compiles ? compiled(x) : model(x)).to(kFloat32).square().mean().backward();
      optimizer.step();
    }
    return model->state_dict();
  };
  for (const bool autocasts : {false, true}) {
    const nn::StateDict expected = train(false, autocasts);
    auto own = expected.begin();
    for (const auto& [name, value] : train(true, autocasts)) {
      SCOPED_TRACE(name);
      expect_same(value, (own++)->second, autocasts ? 2e-2 : 1e-4);
    }
  }
}

}  // namespace
}  // namespace tenon
