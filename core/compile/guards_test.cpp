// When a graph serves a call, when another is captured, and when the function runs eagerly.
#include <thread>

#include "compile/testing.hpp"

namespace tenon {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

Tensor twice_plus(const Tensor& x, const Tensor& y) { return x * 2 + y; }

TEST(Guards, NewValuesAndNewPlacesUseTheSameGraph) {
  const Counted f(twice_plus);
  const Tensor all = arange(12, kFloat32);
  f(all.narrow(0, 0, 2), all.narrow(0, 4, 2));
  EXPECT_THAT(values(f(all.narrow(0, 7, 2), all.narrow(0, 1, 2))), ElementsAre(15, 18));
  EXPECT_THAT(values(f(tensor({1.0, 2.0}), tensor({10.0, 20.0}))), ElementsAre(12, 24));
  EXPECT_EQ(f.traces(), 1);
}

TEST(Guards, EachFactOfATensorIsGuardedAndExplained) {
  const std::vector<std::pair<Tensor, std::string>> others = {
      {ones({1, 2}), "tensor 0 has the shape [1, 2], not [2, 2]"},
      {matrix().t(), "tensor 0 has the strides [1, 2], not [2, 1]"},
      {matrix(kFloat64), "tensor 0 is float64, not float32"},
      {matrix().requires_grad_(), "tensor 0 requires grad"},
      {matrix(Device("reference")), "tensor 0 is on reference:0, not"}};
  for (const auto& [other, cause] : others) {
    const Counted f([](const Tensor& x) { return x * 2 + 1; });
    f(matrix());
    f(other);
    expect_same(f(other), f.eager(other));
    EXPECT_EQ(f.traces(), 2);
    EXPECT_THAT(f.explain(), HasSubstr("graph 2, as " + cause));
  }
}

TEST(Guards, ModesAreGuarded) {
  const Counted f([](const Tensor& x) { return x.matmul(x) + 1; });
  const Tensor x = matrix().requires_grad_();
  for (int round = 0; round < 2; ++round) {
    EXPECT_TRUE(f(x).requires_grad());
    {
      const NoGradGuard no_grad;
      EXPECT_FALSE(f(x).requires_grad());
    }
    {
      const InferenceMode inference;
      EXPECT_TRUE(f(x).is_inference());
    }
    const AutocastGuard autocast(kBFloat16);
    EXPECT_EQ(f(x).dtype(), kBFloat16);
  }
  EXPECT_EQ(f.traces(), 4);
  EXPECT_THAT(f.explain(), HasSubstr("grad mode is off, not on"));
}

TEST(Guards, TheCurrentDeviceOfEachPluginIsGuarded) {
  const DeviceGuard first(Device("sim:0"));
  const Counted f([](const Tensor& x) { return x.to(Device("sim")) + 1; });
  f(ones({2}));
  const DeviceGuard second(Device("sim:1"));
  EXPECT_EQ(f(ones({2})).device(), Device("sim:1"));
}

TEST(Guards, NumbersAreGuardedByTheirBits) {
  const Counted f([](const Tensor& x, double scale) { return 1 / (x * scale); });
  const Tensor x = ones({1});
  for (int round = 0; round < 2; ++round) {
    EXPECT_THAT(values(f(x, 0.0)), ElementsAre(INFINITY));
    EXPECT_THAT(values(f(x, -0.0)), ElementsAre(-INFINITY));
    EXPECT_TRUE(std::isnan(f(x, double{NAN}).item<double>()));
  }
  EXPECT_EQ(f.traces(), 3);
}

TEST(Guards, InputsThatComeToOverlapAWrittenOneGetTheirOwnGraph) {
  const Counted f([](const Tensor& a, const Tensor& b) { return a.add_(1) * b; });
  f(ones({3}), ones({3}));
  for (int round = 0; round < 2; ++round) {
    const Tensor x = arange(4, kFloat32);
    EXPECT_THAT(values(f(x.narrow(0, 0, 3), x.narrow(0, 1, 3))), ElementsAre(2, 6, 9));
    const Tensor y = arange(3, kFloat32);
    EXPECT_THAT(values(f(y, y)), ElementsAre(1, 4, 9));
  }
  EXPECT_EQ(f.traces(), 3);
  EXPECT_THAT(f.explain(), HasSubstr("overlaps another input"));
}

TEST(Guards, InputsThatStopOverlappingGetTheirOwnGraph) {
  const Counted f(twice_plus);
  const Tensor x = tensor({1.0, 2.0});
  f(x, x.detach());
  EXPECT_THAT(values(f(x, tensor({10.0, 20.0}))), ElementsAre(12, 24));
}

TEST(Guards, AnArgumentThatTheFunctionAlsoCapturesIsToldApart) {
  const Tensor w = tensor({1.0, 2.0}).requires_grad_();
  const Counted f([&](const Tensor& x) { return (x * 2 + w).sum(); });
  f(w);
  f(w).backward();
  EXPECT_THAT(values(w.grad()), ElementsAre(3, 3));
  EXPECT_EQ(f.traces(), 1);
  EXPECT_EQ(f(leaf({10, 20})).item<double>(), 63);
}

TEST(Guards, CapturedTensorsAreReadAfreshAndFollowedWhenReplaced) {
  Tensor w = tensor({1.0, 2.0});
  const Counted f([&](const Tensor& x) { return x * w + 1; });
  f(ones({2}));
  w.mul_(10);
  EXPECT_THAT(values(f(ones({2}))), ElementsAre(11, 21));
  w.set_data(tensor({3.0, 4.0}));
  EXPECT_THAT(values(f(ones({2}))), ElementsAre(4, 5));
  EXPECT_EQ(f.traces(), 1);
  w = tensor({5.0, 6.0});
  EXPECT_THAT(values(f(ones({2}))), ElementsAre(6, 7));
  EXPECT_THAT(f.explain(), HasSubstr("has been dropped"));
}

TEST(Guards, AGradThatIsReadIsTheCurrentOne) {
  const Tensor w = leaf({1, 2});
  const Counted step([&] {
    const NoGradGuard no_grad;
    if (w.grad().defined()) {
      w.sub_(w.grad() * 0.5);
    }
  });
  step();
  for (const double gradient : {2.0, 4.0}) {
    w.set_grad(full({2}, gradient));
    step();
  }
  EXPECT_THAT(values(w), ElementsAre(-2, -1));
  EXPECT_EQ(step.traces(), 2);
}

TEST(Guards, AbsoluteOffsetsArePinned) {
  const Counted f([](const Tensor& x) { return x.as_strided({2}, {1}, 3) + x; });
  const Tensor all = arange(8, kFloat32);
  f(all.narrow(0, 3, 2));
  EXPECT_THAT(values(f(all.narrow(0, 1, 2))), ElementsAre(4, 6));
  EXPECT_THAT(values(f((all * 2).narrow(0, 1, 2))), ElementsAre(8, 12));
  EXPECT_EQ(f.traces(), 2);
  EXPECT_THAT([&] { f(arange(3, kFloat32).narrow(0, 1, 2)); }, throws("leaves a storage"));
}

TEST(Guards, ABranchOnAValueIsGuardedBeforeAnythingChanges) {
  const Counted f(
      [](const Tensor& x) { return (x.sum() > 0).item<bool>() ? x.add_(1) : x.mul_(2); });
  for (int round = 0; round < 2; ++round) {
    EXPECT_THAT(values(f(tensor({1.0, 2.0}))), ElementsAre(2, 3));
    EXPECT_THAT(values(f(tensor({-1.0, -2.0}))), ElementsAre(-2, -4));
  }
  EXPECT_EQ(f.traces(), 2);
  EXPECT_THAT(f.explain(), HasSubstr("whose value it reads (bool []) holds 0, not 1"));
}

TEST(Guards, TheTrainingFlagOfAModuleIsGuarded) {
  const nn::Sequential model(nn::Linear(4, 4), nn::Dropout(0.5));
  const auto compiled = compile(model, {.fullgraph = true});
  const Tensor x = randn({8, 4});
  for (const bool training : {true, false, true, false}) {
    model->train(training);
    manual_seed(1);
    const Tensor expected = model(x);
    manual_seed(1);
    expect_same(compiled(x), expected);
  }
  EXPECT_EQ(count_in(compiled.explain(), "forward graph"), 2);
  EXPECT_THAT(compiled.explain(), HasSubstr("training flag"));
}

TEST(Guards, RecompilationIsBounded) {
  const Counted f([](const Tensor& x) { return x * 2 + 1; }, {.recompile_limit = 2});
  for (int64_t size = 1; size <= 4; ++size) {
    EXPECT_EQ(f(ones({size})).sum().item<double>(), 3 * size);
  }
  f(ones({2}));
  EXPECT_EQ(f.traces(), 4);
  EXPECT_THAT(f.explain(), HasSubstr("limit of 2 graphs, and now tensor 0 has the shape [3]"));
  EXPECT_THAT([] { compile(twice_plus, {.recompile_limit = 0}); }, throws("expected 1 or more"));
}

TEST(FallingBack, SaysWhyAndGivesEagersResult) {
  using Body = Tensor (*)(const Tensor&);
  const std::vector<std::pair<Body, std::string>> bodies = {
      {[](const Tensor& x) { return x * x.sum().item<double>(); }, "floating-point value"},
      {[](const Tensor& x) { return x * (rand_like(x) < 2).sum().item<int>(); }, "drawn random"},
      {[](const Tensor& x) { return x.unsqueeze_(0) * 2; }, "changes the shape"},
      {[](const Tensor& x) { return x.requires_grad_() * 2; }, "requires_grad_()"},
      {[](const Tensor& x) { return x.add_(leaf({1, 2})); }, "autograd follows the change"},
      {[](const Tensor& x) { return x.clone().requires_grad_(); }, "new leaf"},
      {[](const Tensor& x) { return manual_seed(3), x + rand_like(x); }, "sets the seed"},
      {[](const Tensor& x) { return x * *(x + 1).cpu().data_ptr<float>(); }, "address"},
      {[](const Tensor& x) {
         const Tensor w = leaf({1, 2});
         (x * w).sum().backward();
         return w.grad();
       },
       "backward()"}};
  for (const auto& [body, reason] : bodies) {
    SCOPED_TRACE(reason);
    const Counted f(body);
    for (const double first : {1.0, 5.0}) {
      const Tensor given = tensor({first, 2.0});
      const Tensor own = given.clone();
      expect_same(f(given), body(own));
      expect_same(given, own);
    }
    EXPECT_EQ(f.traces(), 2);
    EXPECT_THAT(f.explain(), HasSubstr(reason));
    EXPECT_THAT([&] { compile(body, {.fullgraph = true})(ones({2})); }, throws(reason));
  }
}

TEST(FallingBack, AGraphWouldDropWhatOrdersStreams) {
  const Stream side(Device("sim"));
  const Stream own = current_stream(side.device());
  Event event;
  const std::vector<std::function<void()>> calls = {
      [&] { own.wait_stream(side); },       [&] { own.wait_event(event); },
      [&] { own.synchronize(); },           [&] { own.query(); },
      [&] { own.device().synchronize(); },  [&] { event.record(own); },
      [&] { event.synchronize(); },         [&] { event.query(); },
      [&] { const StreamGuard same(own); }, [&] { set_stream(current_stream()); }};
  for (const auto& call : calls) {
    const auto f = compile([&](const Tensor& x) { return call(), x + 1; }, {.fullgraph = true});
    EXPECT_THAT([&] { f(ones({2})); }, throws("streams or events"));
  }
}

TEST(FallingBack, AGraphWouldFreezeWhatTrainingKeepsOnTheHost) {
  const Tensor w = leaf({0});
  w.set_grad(ones_like(w));
  optim::SGD optimizer({w}, optim::SGDOptions(1).momentum(0.5));
  optim::StepLR schedule(optimizer, 1, 2);
  const auto step = compile([&] { optimizer.step(); });
  const auto next_epoch = compile([&] { schedule.step(); });
  for (int round = 0; round < 3; ++round) {
    step();
    next_epoch();
  }
  EXPECT_THAT(values(w), ElementsAre(-(1 + 2 * 1.5 + 4 * 1.75)));

  amp::GradScaler scaler(2);
  const auto scaled = compile([&](const Tensor& x) { return scaler.scale(x); });
  scaled(ones({1}));
  scaler.update(8);
  EXPECT_THAT(values(scaled(ones({1}))), ElementsAre(8));
}

TEST(FallingBack, TransformsAroundItRunItEagerly) {
  const Counted f([](const Tensor& x) { return (x * x * x).sum(); });
  f(ones({2}));
  const auto body = [&](const Tensor& x) { return f(x); };
  EXPECT_THAT(values(func::vmap(body)(matrix())[0]), ElementsAre(9, 91));
  EXPECT_THAT(values(func::hessian(body)(tensor({1.0, 2.0}))[0]), ElementsAre(6, 0, 0, 12));
  EXPECT_THAT(f.explain(), HasSubstr("inside vmap"));
}

TEST(FallingBack, AnExceptionLeavesNoRecordingBehind) {
  const Counted f(twice_plus);
  EXPECT_THAT([&] { f(ones({2}), ones({3})); }, throws("broadcast"));
  f(ones({2}), ones({2}));
  f(ones({2}), ones({2}));
  EXPECT_EQ(f.traces(), 2);
}

TEST(CompiledFunction, KeepsTheStructureAndTheIdentityOfResults) {
  const Counted f([](const std::vector<Tensor>& xs) {
    const Tensor sum = xs[0] + xs[1];
    return std::tuple(xs[0], std::vector{sum, sum, sum.clone(), xs[1].t()}, xs[0].dim(), Tensor());
  });
  f(std::vector{matrix(), matrix()});
  const std::vector inputs = {matrix(), matrix() * 10};
  const auto [same, list, rank, none] = f(inputs);
  EXPECT_EQ(f.traces(), 1);
  EXPECT_TRUE(same.is_same(inputs[0]));
  EXPECT_TRUE(list[0].is_same(list[1]));
  EXPECT_EQ(rank, 2);
  EXPECT_FALSE(none.defined());
  list[0].zero_();
  list[3].zero_();
  EXPECT_THAT(values(list[2]), ElementsAre(11, 22, 33, 44));
  EXPECT_THAT(values(inputs[1]), ElementsAre(0, 0, 0, 0));
}

TEST(CompiledFunction, ConstantsAreFreshInEachCall) {
  const Counted f([](const Tensor& x) {
    const Tensor made = tensor({1.0, 2.0});
    made[0].add_(x[0]);
    return std::tuple(made, tensor({3, 4}));
  });
  for (int round = 0; round < 3; ++round) {
    const auto [sum, constant] = f(tensor({10.0}));
    EXPECT_THAT(values(sum), ElementsAre(11, 2));
    EXPECT_THAT(values(constant), ElementsAre(3, 4));
    constant.zero_();
  }
  EXPECT_EQ(f.traces(), 1);
}

TEST(CompiledFunction, DrawsWhatEagerDrawsFromEachGenerator) {
  const Generator own(5);
  const Counted f([&](const Tensor& x) {
    rand({7});
    return x * randn({3}, own) + rand({3});
  });
  const auto twice = [&](const auto& function) {
    manual_seed(2);
    own.set_current_seed(5);
    function(ones({3}));
    return function(ones({3})) + rand({3});
  };
  expect_same(twice(f), twice(f.eager));
  EXPECT_EQ(f.traces(), 1);
}

TEST(CompiledFunction, ReportsABadIndexEvenIfNothingUsesTheResult) {
  const Counted f([](const Tensor& x, const Tensor& index) { return x.gather(0, index), x + 1; });
  f(ones({2}), tensor({1}));
  EXPECT_THROW(values(f(ones({2}), tensor({2}))), IndexError);
  EXPECT_EQ(f.traces(), 1);
}

TEST(CompiledFunction, CrossesDevicesAndTakesComplexAndEmptyTensors) {
  const Counted f([](const Tensor& z, const Tensor& empty) {
    const Tensor there = abs(z * z + 1).to(Device("reference")) + 1;
    return std::tuple(there.to(z.device()) * z + empty.sum(), empty * 2);
  });
  for (int round = 0; round < 2; ++round) {
    const Tensor z = randn({3}, kComplexFloat);
    expect_same(std::get<0>(f(z, ones({0, 2}))), std::get<0>(f.eager(z, ones({0, 2}))));
  }
  EXPECT_EQ(f.traces(), 1);
}

TEST(CompiledFunction, BecomesPartOfAnOuterGraph) {
  const Counted inner(twice_plus, {.fullgraph = true});
  const Counted outer([&](const Tensor& x) { return inner(x, x) + 1; }, {.fullgraph = true});
  outer(ones({2}));
  EXPECT_THAT(values(outer(tensor({1.0, 2.0}))), ElementsAre(4, 7));
  EXPECT_EQ(inner.traces(), 1);
}

TEST(CompiledFunction, RunsOnSeveralThreads) {
  const Counted f([](const Tensor& x) { return (x * 2 + 1).matmul(x).sum(); });
  f(zeros({8, 8}));
  std::vector<std::jthread> threads;
  for (int t = 1; t <= 4; ++t) {
    threads.emplace_back([&f, t] {
      for (int round = 0; round < 20; ++round) {
        EXPECT_EQ(f(full({8, 8}, t, kFloat32)).item<double>(), 512 * (2 * t + 1) * t);
      }
    });
  }
  threads.clear();
  EXPECT_EQ(f.traces(), 1);
}

}  // namespace
}  // namespace tenon
