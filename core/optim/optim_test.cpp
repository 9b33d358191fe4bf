// The C++ classes, against values worked out by hand. python/tests compares them with PyTorch.
#include <limits>

#include "dispatch/dispatch.hpp"
#include "optim/steps.hpp"
#include "testing.hpp"

namespace tenon::optim {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

void step_with(Optimizer& optimizer, const Values& gradient) {
  for (const Tensor& param : optimizer.parameters()) {
    param.set_grad(tensor(gradient, param.options()));
  }
  optimizer.step();
}

TEST(Sgd, TheFirstGradientIsNotDampened) {
  const Tensor w = leaf({10});
  SGD sgd({w}, SGDOptions(1).momentum(0.5).dampening(0.75));
  step_with(sgd, {4});
  step_with(sgd, {4});
  EXPECT_EQ(values(w), Values({10 - 4 - (2 + 1)}));
}

TEST(Adam, GroupsHaveTheirOwnOptionsAndAClosureIsRecorded) {
  const Tensor a = leaf({1, 1});
  const Tensor b = leaf({1, 1});
  std::vector<OptimizerParamGroup> groups;
  groups.emplace_back(std::vector{a});
  groups.emplace_back(std::vector{b},
                      std::make_unique<AdamWOptions>(AdamWOptions(0.5).weight_decay(1)));
  AdamW adam(std::move(groups), AdamWOptions(0.1).weight_decay(0));
  const NoGradGuard no_grad;
  const Tensor loss = adam.step([&] {
    Tensor total = ((a + b) * tensor({3.0, -7.0})).sum();
    total.backward();
    return total;
  });
  // A first step moves by the rate, whatever the size of the gradient.
  EXPECT_EQ(loss.item<double>(), -8);
  EXPECT_THAT(values(a), near({0.9, 1.1}));
  EXPECT_THAT(values(b), near({0, 1}));
  adam.zero_grad();
  EXPECT_FALSE(a.grad().defined());
  EXPECT_THAT([&] { adam.add_param_group({{a}}); }, throws<ValueError>("already"));
  EXPECT_THAT([&] { adam.add_param_group({{leaf({1})}, std::make_unique<SGDOptions>()}); },
              throws<ValueError>("another optimizer"));
}

TEST(Adam, OnTheCpuAStepAllocatesNothingAndIsNative) {
  const Device cpu = host_device();
  const Tensor w = ones({4, 3, 5, 7}, cpu).contiguous(MemoryFormat::ChannelsLast).requires_grad_();
  Adam adam({w}, AdamOptions().amsgrad(true));
  w.sum().backward();
  adam.step();
  // Whatever the step allocated would raise the peak.
  const MemoryStats before = w.device().memory_stats();
  const Tensor ballast =
      empty({before.peak_allocated_bytes - before.allocated_bytes + 1}, dtype(kUInt8).device(cpu));
  const int64_t peak = w.device().memory_stats().peak_allocated_bytes;
  const detail::RouteProbe probe;
  adam.step();
  EXPECT_EQ(w.device().memory_stats().peak_allocated_bytes, peak);
  EXPECT_EQ(probe.route(), detail::Route::native);
}

template <class Options>
Values trained(Device device, DType dtype, const Options& options) {
  // Every other element of a larger tensor.
  const Tensor all = (arange(38, dtype) / 16 - 1).to(device);
  const Tensor w = all.slice(0, 1, 38, 2);
  ParamState state;
  for (int step = 1; step <= 3; ++step) {
    detail::step_parameter(w, (sin(arange(19, kFloat32) * step) / step).to(device, dtype), state,
                           options);
  }
  return values(all);
}

TEST(Steps, EveryRouteAgreesWithTheReferenceKernels) {
  const auto check = [](const auto& options) {
    for (const DType dtype : {kFloat32, kFloat16}) {
      const Values expected = trained("reference", dtype, options);
      for (const std::string name : {"cpu", "primitives", "narrow", "queue", "bare"}) {
        const PolicyGuard policy(name == "bare" ? FallbackPolicy::allow : FallbackPolicy::error);
        EXPECT_THAT(trained(name, dtype, options), near(expected, dtype == kFloat32 ? 1e-6 : 2e-3))
            << name;
      }
    }
  };
  check(SGDOptions(0.1).weight_decay(0.2).maximize(true));
  check(SGDOptions(0.1).momentum(0.9).dampening(0.3));
  check(SGDOptions(0.1).momentum(0.9).nesterov(true).weight_decay(0.2));
  check(AdamOptions(0.1).weight_decay(0.2).maximize(true).eps(0.01));
  check(AdamWOptions(0.1).weight_decay(0.2).betas({0.8, 0.5}).amsgrad(true));
}

TEST(Steps, BroadcastIntoNewOutputsAndReadInputsBeforeWritingAny) {
  const std::array<detail::Attr, 6> attrs = {1.0, 0.0, false, 0.5, 0.0, false};
  Tensor param = tensor({10.0, 20.0});
  const detail::Results made = detail::call_for_all(detail::sgd_momentum_step_op,
                                                    {param, tensor(1.0), tensor({4.0})}, attrs);
  EXPECT_EQ(values(made[0]), Values({7, 17}));
  EXPECT_EQ(values(made[1]), Values({3, 3}));

  const Tensor memory = tensor({2.0, 4.0, 0.0});
  Tensor shifted = memory.slice(0, 1, 3);
  detail::dispatch({detail::sgd_momentum_step_op,
                    {param, ones({2}), memory.slice(0, 0, 2)},
                    attrs,
                    {&param, &shifted}});
  EXPECT_EQ(values(param), Values({8, 17}));
  EXPECT_EQ(values(memory), Values({2, 2, 3}));
}

TEST(Steps, AGroupWithoutOptionsSaysSo) {
  EXPECT_THROW(OptimizerParamGroup({ones({1})}).options(), Error);
}

TEST(StateDict, ResumesExactlyOrChangesNothing) {
  const Tensor w = leaf({1, 2});
  Adam adam({w}, AdamOptions(0.1).amsgrad(true));
  step_with(adam, {1, -3});
  const Tensor other = w.detach().to(Device("reference")).requires_grad_();
  Adam resumed({other}, AdamOptions(5));

  const FlatState saved = adam.state_dict();
  const auto refused = [&](const std::function<void(FlatState&)>& spoil, const std::string& text) {
    FlatState bad = saved;
    spoil(bad);
    EXPECT_THAT([&] { resumed.load_state_dict(bad); }, throws<ValueError>(text));
    EXPECT_EQ(resumed.param_groups()[0].options().get_lr(), 5);
    EXPECT_TRUE(resumed.state()[0].empty());
  };
  refused([](FlatState& s) { s.tensors["state.0.exp_avg_sq"] = zeros({3}); }, "has the shape [3]");
  refused([](FlatState& s) { s.tensors["state.1.step"] = zeros({}); }, "state.1.step");
  refused([](FlatState& s) { s.numbers.erase("param_groups.0.betas.1"); },
          "no param_groups.0.betas.1");
  refused([](FlatState& s) { s.numbers["param_groups.0.size"] = 2; }, "saved with 2");

  resumed.load_state_dict(saved);
  step_with(adam, {2, 5});
  step_with(resumed, {2, 5});
  EXPECT_THAT(values(other), near(values(w), 1e-6));
  EXPECT_EQ(resumed.state_dict().tensors.at("state.0.step").item<double>(), 2);
}

template <class Schedule, class... Args>
Values rates(size_t count, const Args&... args) {
  SGD sgd({leaf({0})}, SGDOptions(1));
  Schedule schedule(sgd, args...);
  Values all = schedule.get_last_lr();
  while (all.size() < count) {
    schedule.step();
    all.push_back(sgd.param_groups()[0].options().get_lr());
  }
  return all;
}

TEST(Schedules, FollowTheirFormulas) {
  EXPECT_THAT(rates<LambdaLR>(3, [](int64_t epoch) { return epoch + 2.0; }), near({2, 3, 4}));
  EXPECT_THAT(rates<StepLR>(5, 2, 0.5), near({1, 1, 0.5, 0.5, 0.25}));
  EXPECT_THAT(rates<MultiStepLR>(4, std::vector<int64_t>{3, 1}), near({1, 0.1, 0.1, 0.01}));
  EXPECT_THAT(rates<ExponentialLR>(3, 0.5), near({1, 0.5, 0.25}));
  EXPECT_THAT(rates<ConstantLR>(4, 0.25, 2), near({0.25, 0.25, 1, 1}));
  EXPECT_THAT(rates<LinearLR>(4, 0.5, 1, 2), near({0.5, 0.75, 1, 1}));
  EXPECT_THAT(rates<CosineAnnealingLR>(5, 2, 0.2), near({1, 0.6, 0.2, 0.6, 1}));
  EXPECT_THAT(rates<CosineAnnealingWarmRestarts>(5, 1, 3), near({1, 1, 0.75, 0.25, 1}));
  const OneCycleOptions cycle{
      .pct_start = 0.5, .anneal_linearly = true, .div_factor = 2, .final_div_factor = 4};
  EXPECT_THAT(rates<OneCycleLR>(6, 8, 6, cycle), near({4, 6, 8, 17.0 / 3, 10.0 / 3, 1}));
}

TEST(Schedules, OneCycleMovesTheFirstBetaAgainstTheRate) {
  Adam adam({leaf({0})}, AdamOptions());
  const auto beta = [&] { return adam.state_dict().numbers.at("param_groups.0.betas.0"); };
  OneCycleLR cycle(adam, 1, 4, {.pct_start = 0.5});
  EXPECT_DOUBLE_EQ(beta(), 0.95);
  cycle.step();
  EXPECT_DOUBLE_EQ(beta(), 0.85);
}

TEST(Schedules, ASequenceRestartsAtEachMilestoneAndResumes) {
  const auto sequence = [](Optimizer& optimizer) {
    return SequentialLR(optimizer,
                        {std::make_shared<ConstantLR>(optimizer, 0.1),
                         std::make_shared<LinearLR>(optimizer, 0.5, 1, 2)},
                        {2});
  };
  Values found;
  SGD sgd({leaf({0})}, SGDOptions(1));
  FlatState position = sequence(sgd).state_dict();
  for (int epoch = 0; epoch < 5; ++epoch) {
    SGD fresh({leaf({0})}, SGDOptions(7));
    SequentialLR schedule = sequence(fresh);
    fresh.load_state_dict(sgd.state_dict());
    schedule.load_state_dict(position);
    found.push_back(schedule.get_last_lr()[0]);
    schedule.step();
    sgd.load_state_dict(fresh.state_dict());
    position = schedule.state_dict();
  }
  EXPECT_THAT(found, near({0.1, 0.1, 0.5, 0.75, 1}));
}

TEST(Schedules, APlateauReducesTheRateAfterItsPatience) {
  SGD sgd({leaf({0})}, SGDOptions(1));
  ReduceLROnPlateau first(sgd, {.patience = 1});
  first.step(3);
  first.step(4);
  EXPECT_EQ(sgd.param_groups()[0].options().get_lr(), 1);
  ReduceLROnPlateau resumed(sgd, {.patience = 1});
  resumed.load_state_dict(first.state_dict());
  resumed.step(3.5);
  EXPECT_EQ(sgd.param_groups()[0].options().get_lr(), 0.1);
}

TEST(Clipping, TakesTheNormOverAllDevicesWithoutOverflow) {
  const Tensor a = leaf({0});
  const Tensor b = zeros({1}, Device("reference")).requires_grad_();
  a.set_grad(tensor({3e20}));
  b.set_grad(tensor({-4e20}, b.options()));
  EXPECT_FLOAT_EQ(nn::utils::clip_grad_norm_({a, b, leaf({1})}, 10).item<float>(), 5e20F);
  nn::utils::clip_grad_value_({a, b}, 7);
  EXPECT_THAT(values(a.grad()), near({6}));
  EXPECT_THAT(values(b.grad()), near({-7}));
}

TEST(GradScaler, StepDoesNotUnscaleAgain) {
  const Tensor w = leaf({1});
  SGD sgd({w}, SGDOptions(0.25));
  amp::GradScaler scaler(1024);
  scaler.scale(2 * w).backward();
  scaler.unscale_(sgd);
  EXPECT_THAT([&] { scaler.unscale_(sgd); }, throws("already been called"));
  EXPECT_TRUE(scaler.step(sgd));
  EXPECT_EQ(values(w), Values({0.5}));
}

TEST(GradScaler, ASkippedStepChangesNoParameterAndNoState) {
  const PolicyGuard on_the_device(FallbackPolicy::error);
  for (const bool unscales : {false, true}) {
    const Tensor w = ones({2}, Device("queue")).requires_grad_();
    Adam adam({w}, AdamOptions(0.1));
    amp::GradScaler scaler(1024);
    const auto iterate = [&](double factor) {
      adam.zero_grad();
      scaler.scale((w * tensor({1.0, factor}, w.device())).sum()).backward();
      if (unscales) {
        scaler.unscale_(adam);
      }
      EXPECT_EQ(scaler.step(adam), std::isfinite(factor));
      scaler.update();
      std::map<std::string, Values> all = {{"w", values(w)}};
      for (const auto& [name, state] : adam.state_dict().tensors) {
        all[name] = values(state);
      }
      return all;
    };
    const auto before = iterate(1);
    EXPECT_EQ(before.size(), 4);
    EXPECT_EQ(iterate(kInfinity), before);
    EXPECT_EQ(scaler.get_scale(), 512);
  }
}

}  // namespace
}  // namespace tenon::optim
