// Each call of a plugin fails in turn, during a training step: for a compiled one, both the
// step that is captured and the first that is replayed.
#include "failing_calls.hpp"

#include "runtime/device_state.hpp"
#include "runtime/fail.hpp"
#include "testing.hpp"

namespace tenon::testing {
namespace {

const Values kFirstWeight = {0.5, -0.25, 1, 0.75, -1, 0.25};
const Values kFirstBias = {0.125, -0.5};

Tensor loss_of(const Tensor& x, const Tensor& labels, const Tensor& weight, const Tensor& bias) {
  return cross_entropy(tanh(linear(x, weight, bias)) * 2 + 1, labels);
}

class Training {
 public:
  Training(Device device, bool is_compiled)
      : device_(device),
        is_compiled_(is_compiled),
        weight_(tensor(kFirstWeight).view({2, 3}).to(device).requires_grad_()),
        bias_(tensor(kFirstBias).to(device).requires_grad_()),
        optimizer_({weight_, bias_}) {}

  /// The batch comes on a stream of its own, as from a loader. Returns the loss.
  double step() {
    const Stream loader(device_);
    Tensor x;
    {
      const StreamGuard guard(loader);
      x = arange(12.0, host_device()).view({4, 3}).div(8).to(device_, {}, /*non_blocking=*/true);
    }
    current_stream(device_).wait_stream(loader);
    const Tensor labels = tensor({0, 1, 1, 0}, device_);
    const Tensor activations = empty({1 << 17}, device_);  // too large to share a buffer with those
    optimizer_.zero_grad();
    const Tensor loss =
        is_compiled_ ? compiled_(x, labels, weight_, bias_) : loss_of(x, labels, weight_, bias_);
    loss.backward();
    optimizer_.step();
    return loss.item<double>();
  }

  /// The loss and the gradients of a step from the first weights, by the same objects.
  Values step_from_the_start() {
    {
      const NoGradGuard no_grad;
      weight_.copy_(tensor(kFirstWeight, host_device()).view({2, 3}));
      bias_.copy_(tensor(kFirstBias, host_device()));
    }
    const double loss = step();
    const auto on_host = [](const Tensor& x) { return x.to(host_device()).flatten(); };
    EXPECT_THAT(values(weight_), near(kFirstWeight, 0.01));  // Adam moves by about its rate.
    EXPECT_NE(values(weight_), kFirstWeight);
    Values found = values(cat({on_host(weight_.grad()), on_host(bias_.grad())}));
    found.push_back(loss);
    return found;
  }

 private:
  Device device_;
  bool is_compiled_;
  Tensor weight_;
  Tensor bias_;
  optim::Adam optimizer_;
  Compiled<decltype(&loss_of)> compiled_ = compile(&loss_of, {.fullgraph = true});
};

/// Leaves the plugin with nothing that the host could give back, so that every call is made again.
void give_back_everything(Device device) {
  device.state().plans.clear();
  device.synchronize();
  device.empty_cache();
}

/// Whether it is compiled, and whether the failure lasts.
class FailingCalls : public ::testing::TestWithParam<std::tuple<bool, bool>> {
 protected:
  /// Returns how often each function was the one to fail.
  std::map<std::string, int> fail_each_in_turn(bool allocations) const {
    FailurePlan plan{.allocations = allocations, .lasts = std::get<1>(GetParam())};
    EXPECT_FALSE(train_under(plan));
    std::map<std::string, int> victims;
    for (const std::string& function : Failing::functions()) {
      plan.function = function;
      for (plan.first = 0; !HasFailure() && train_under(plan); ++plan.first) {
        ++victims[function];
      }
    }
    return victims;
  }

  const Device device = device_with_failing_calls();

 private:
  /// Returns whether the planned call was made.
  bool train_under(const FailurePlan& plan) const {
    SCOPED_TRACE(fmt::format("with call {} of {} failing", plan.first, plan.function));
    const bool is_compiled = std::get<0>(GetParam());
    std::optional<Training> training(std::in_place, device, is_compiled);
    give_back_everything(device);
    try {
      const Failing failing(plan);
      EXPECT_NEAR(training->step(), expected_.back(), 1e-3);
      if (is_compiled) {
        EXPECT_NEAR(training->step(), expected_.back(), 0.05);
      }
      device.synchronize();
      EXPECT_TRUE(!Failing::has_struck() || may_recover_from(plan)) << "nobody heard of it";
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), ::testing::HasSubstr(kPlannedFailure));
      EXPECT_THAT(error.what(), ::testing::HasSubstr(device.str()));
      EXPECT_EQ(dynamic_cast<const OutOfMemoryError*>(&error) != nullptr, plan.allocations);
      EXPECT_TRUE(plan.lasts || !plan.allocations)
          << "the host did not ask again: " << error.what();
    }
    if (!Failing::has_struck()) {
      return false;
    }
    // The failure of a stream that was dropped waits for this.
    try {
      device.synchronize();
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), ::testing::HasSubstr(kPlannedFailure));
    }
    EXPECT_THAT(training->step_from_the_start(), near(expected_, 1e-3));
    training.reset();
    give_back_everything(device);
    EXPECT_EQ(device.memory_stats().allocated_bytes, 0);
    EXPECT_THAT(held_from_plugin(), ::testing::IsEmpty());
    return true;
  }

  /// The host asks again for memory, and for an event that only says when memory is free. If a
  /// compiler fails, it warns and runs the graph's own ops.
  static bool may_recover_from(const FailurePlan& plan) {
    return plan.allocations || plan.function.starts_with("event_") || plan.function == "compile" ||
           plan.function == "claim";
  }

  const Values expected_ = Training(Device("reference"), false).step_from_the_start();
};

TEST_P(FailingCalls, EachAllocationIsReportedLeaksNothingAndSparesTheNextStep) {
  EXPECT_GE(fail_each_in_turn(/*allocations=*/true)["allocate"], 1);
}

TEST_P(FailingCalls, EachCallIsReportedLeaksNothingAndSparesTheNextStep) {
  std::map<std::string, int> victims = fail_each_in_turn(/*allocations=*/false);
  EXPECT_GE(victims["run"], 10);
  if (device.state().asynchronous) {
    for (const char* name : {"upload", "download", "event_create", "event_record", "event_query",
                             "stream_wait_event", "stream_synchronize"}) {
      EXPECT_GE(victims[name], 1) << name;
    }
  }
  if (std::get<0>(GetParam()) && device.type() != "narrow") {
    EXPECT_GE(victims["compile"], 1);
  }
}

INSTANTIATE_TEST_SUITE_P(Training, FailingCalls,
                         ::testing::Combine(::testing::Bool(), ::testing::Bool()),
                         [](const auto& test) {
                           return std::string(std::get<0>(test.param) ? "compiled" : "eager") +
                                  (std::get<1>(test.param) ? "_for_good" : "_once");
                         });

}  // namespace
}  // namespace tenon::testing
