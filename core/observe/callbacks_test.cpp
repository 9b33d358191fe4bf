#include <barrier>
#include <cstdlib>
#include <stdexcept>
#include <thread>

#include "dispatch/observer.hpp"
#include "testing.hpp"

namespace tenon::profiler {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

/// Removes a callback at the end of a test.
struct Added {
  explicit Added(Callback callback) : handle(add_global_callback(std::move(callback))) {}
  ~Added() { handle.remove(); }
  Added(const Added&) = delete;
  Added& operator=(const Added&) = delete;

  HookHandle handle;
};

/// "(add" at a begin, and "add)" at an end, or "add!" if it failed.
struct Log {
  Callback callback() {
    return {.on_begin = [this](const Record& r) { lines.push_back('(' + std::string(r.name)); },
            .on_end =
                [this](const Record& r) {
                  lines.push_back(std::string(r.name) + (r.failed ? '!' : ')'));
                }};
  }

  std::vector<std::string> lines;
};

void throw_refusal(const Record& /*record*/) { throw std::logic_error("refused"); }

TEST(Callbacks, DispatchHasNoObserverOnceTheLastIsRemoved) {
  const Tensor x = ones({2});
  EXPECT_EQ(detail::observer(), nullptr);
  Log log;
  const Added added(log.callback());
  x + x;
  added.handle.remove();
  added.handle.remove();
  x* x;
  EXPECT_THAT(log.lines, ElementsAre("(add", "add)"));
  EXPECT_EQ(detail::observer(), nullptr);
}

TEST(Callbacks, GetInputsAndOutputsOnlyIfTheyAsk) {
  const Tensor x = matrix();
  std::vector<size_t> counts;
  const Added plain(
      {.on_end = [&](const Record& r) { counts.push_back(r.inputs.size() + r.outputs.size()); }});
  std::vector<Argument> inputs;
  Tensor output;
  const Added asking({.on_end =
                          [&](const Record& r) {
                            inputs.assign(r.inputs.begin(), r.inputs.end());
                            output = r.outputs[0];
                          },
                      .needs_inputs = true,
                      .needs_outputs = true});
  const Tensor tripled = x * 3;
  ASSERT_EQ(inputs.size(), 2);
  EXPECT_TRUE(std::get<Tensor>(inputs[0].value).is_same(x));
  EXPECT_EQ(std::get<Scalar>(inputs[1].value).to<int>(), 3);
  EXPECT_TRUE(output.is_same(tripled));
  softmax(x, 1);
  EXPECT_EQ(inputs[1].name, "dim");
  EXPECT_EQ(std::get<Scalar>(inputs[1].value).to<int>(), 1);
  EXPECT_THAT(counts, ::testing::Each(0));
}

TEST(Callbacks, MayKeepAnInputWhoseMemoryWasOnlyLent) {
  Tensor kept;
  const Added added(
      {.on_begin = [&](const Record& r) { kept = std::get<Tensor>(r.inputs[0].value); },
       .needs_inputs = true});
  std::vector<double> given = {1, 2};
  tensor(given, kFloat32);
  added.handle.remove();
  given = {7, 7};
  EXPECT_EQ(values(kept), (Values{1, 2}));
}

TEST(Callbacks, SeeTheRouteOfEachOpAndTheDepthOfItsPieces) {
  const PolicyGuard allow(FallbackPolicy::allow);
  const Tensor on_primitives = matrix(Device("primitives"));
  const Tensor on_bare = matrix(Device("bare"));
  const Tensor transposed = matrix(Device("narrow")).t();
  std::vector<std::string> seen;
  const Added added({.on_end = [&](const Record& r) {
    seen.push_back(fmt::format("{} {} {} {}", r.depth, r.name, r.device->type(), r.route));
  }});
  relu(on_primitives);
  EXPECT_THAT(seen, Contains("1 maximum primitives native"));
  EXPECT_EQ(seen.back(), "0 relu primitives decomposed");
  exp(on_bare);
  EXPECT_EQ(seen.back(), "0 exp bare host");
  transposed.sum(0, true);
  EXPECT_THAT(seen, Contains("0 reduce narrow adapted"));
}

TEST(Callbacks, SeeOpsBelowAllLayersAndInInferenceMode) {
  const Tensor x = ones({2});
  Log log;
  const Added added(log.callback());
  const InferenceMode inference;
  const detail::WithoutLayers below_all;
  exp(x);
  EXPECT_THAT(log.lines, ElementsAre("(exp", "exp)"));
}

TEST(Callbacks, SeeBackwardNodeByNodeAndMayReadGradientsThere) {
  const Tensor x = leaf({1, 2});
  x.set_grad(zeros({2}));
  const Tensor y = exp(x);
  const Tensor start = ones({2});
  Log log;
  const Added added(log.callback());
  const Added reading({.on_begin = [&](const Record&) { EXPECT_TRUE(x.grad().defined()); }});
  y.backward(start);
  EXPECT_THAT(log.lines, ElementsAre("(ExpBackward", "(mul", "mul)", "ExpBackward)",
                                     "(AccumulateGrad", "(add", "add)", "AccumulateGrad)"));
}

TEST(Callbacks, TheirOwnOpsAreNeitherObservedNorRecordedNorPartOfATrial) {
  const PolicyGuard allow(FallbackPolicy::allow);
  const Tensor weight = leaf({1});
  const Tensor on_bare = ones({1}, Device("bare"));
  const Tensor x = ones({2}, Device("primitives"));
  std::string last;
  const Added added({.on_end = [&](const Record& r) {
    EXPECT_FALSE(exp(weight).requires_grad());
    exp(on_bare);
    EXPECT_NE(r.name, "exp");
    last = r.route;
  }});
  relu(x);
  EXPECT_EQ(last, "decomposed");
}

TEST(Callbacks, OneThatIsRemovedDuringAnOpHearsItsEndAndIsThenFreed) {
  const Tensor x = ones({2});
  HookHandle handle;
  auto ends = std::make_shared<int>(0);
  handle = add_global_callback({.on_begin = [&](const Record&) { handle.remove(); },
                                .on_end = [ends](const Record&) { ++*ends; }});
  x + x;
  x + x;
  EXPECT_EQ(*ends, 1);
  EXPECT_EQ(ends.use_count(), 1);
}

TEST(Callbacks, OneThatIsAddedDuringAnOpHearsNoEndWithoutABegin) {
  const Tensor x = ones({2});
  Log log;
  std::optional<Added> late;
  const Added first(
      {.on_begin = [&](const Record&) { late ? *late : late.emplace(log.callback()); }});
  x + x;
  x* x;
  EXPECT_THAT(log.lines, ElementsAre("(mul", "mul)"));
}

TEST(Callbacks, AThrowAtTheBeginStopsTheOpAndEndsTheOthers) {
  const Tensor x = ones({2});
  Log log;
  const Added logging(log.callback());
  const Added throwing({.on_begin = throw_refusal});
  EXPECT_THAT([&] { x.add_(1); }, throws<std::logic_error>("refused"));
  throwing.handle.remove();
  EXPECT_THAT(log.lines, ElementsAre("(add", "add!"));
  EXPECT_EQ(values(x), (Values{1, 1}));
}

TEST(Callbacks, AThrowInAPieceWaitsForTheWholeOpAndChangesNoRoute) {
  const Tensor x = tensor({-1.0, 2.0}, Device("primitives"));
  const auto before = fallback_counts();
  const Added throwing({.on_begin = [thrown = std::make_shared<bool>()](const Record& r) {
    if (r.depth > 0 && !std::exchange(*thrown, true)) {
      throw TypeError("what a trial would swallow");
    }
  }});
  EXPECT_THAT([&] { x.relu_(); }, throws<TypeError>("would swallow"));
  EXPECT_EQ(values(x), (Values{0, 2}));
  relu(x);
  EXPECT_EQ(fallback_counts(), before);
}

TEST(Callbacks, AnOpThatIsRefusedEndsAsFailedWithItsOwnError) {
  const Tensor two = ones({2});
  const Tensor three = ones({3});
  Log log;
  const Added logging(log.callback());
  const Added throwing({.on_end = throw_refusal, .needs_outputs = true});
  EXPECT_THAT([&] { two + three; }, throws("broadcast"));
  EXPECT_THAT(log.lines, ElementsAre("(add", "add!"));
}

TEST(Callbacks, AGlobalOneReachesEarlierAndLaterThreadsAndAThreadsOwnDoesNot) {
  const Tensor x = ones({2});
  std::barrier step(2);
  std::jthread earlier([&] {
    x + x;
    step.arrive_and_wait();
    step.arrive_and_wait();
    x* x;
  });
  step.arrive_and_wait();
  Log everywhere;
  Log here;
  const Added global(everywhere.callback());
  const HookHandle own = add_thread_callback(here.callback());
  step.arrive_and_wait();
  earlier.join();
  std::jthread([&] { x - x; }).join();
  exp(x);
  own.remove();
  EXPECT_THAT(everywhere.lines, ElementsAre("(mul", "mul)", "(sub", "sub)", "(exp", "exp)"));
  EXPECT_THAT(here.lines, ElementsAre("(exp", "exp)"));
}

TEST(Callbacks, AThreadsOwnEndsWithTheThread) {
  const Tensor x = ones({2});
  Log log;
  HookHandle handle;
  std::jthread([&] { handle = add_thread_callback(log.callback()); }).join();
  EXPECT_EQ(detail::observer(), nullptr);
  handle.remove();
}

TEST(Callbacks, BeginsAndEndsPairUpWhileOthersAreAddedAndRemoved) {
  const Tensor x = ones({2});
  std::atomic<int> begins = 0;
  std::atomic<int> ends = 0;
  {
    const auto work = [&](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        x + x;
      }
    };
    const std::array workers = {std::jthread(work), std::jthread(work)};
    while (begins < 2000) {
      const Added added(
          {.on_begin = [&](const Record&) { ++begins; }, .on_end = [&](const Record&) { ++ends; }});
      x + x;
    }
  }
  EXPECT_EQ(begins, ends);
}

TEST(Callbacks, SamplingHasItsRateAndNoPeriodAndSparesTheGenerator) {
  constexpr int kRounds = 20000;
  const Tensor x = ones({2});
  manual_seed(1);
  const Values first_draw = values(rand({2}));
  manual_seed(1);
  std::map<std::string_view, int> often;
  int seldom = 0;
  {
    const Added half({.on_begin = [&](const Record& r) { ++often[r.name]; }, .probability = 0.5});
    const Added few({.on_end = [&](const Record&) { ++seldom; }, .probability = 0.01});
    for (int i = 0; i < kRounds; ++i) {
      (x + x) * x;
    }
  }
  // Seven standard deviations of the binomial.
  EXPECT_NEAR(often["add"], kRounds * 0.5, 7 * std::sqrt(kRounds * 0.25));
  EXPECT_NEAR(often["mul"], kRounds * 0.5, 7 * std::sqrt(kRounds * 0.25));
  EXPECT_NEAR(seldom, 2 * kRounds * 0.01, 7 * std::sqrt(2 * kRounds * 0.01 * 0.99));
  EXPECT_EQ(values(rand({2})), first_draw);
}

TEST(Callbacks, OneThatCouldNeverRunIsRefused) {
  for (const double bad : {0.0, -1.0, 1.5, std::nan("")}) {
    EXPECT_THAT([&] { add_global_callback({.on_begin = throw_refusal, .probability = bad}); },
                throws<ValueError>("probability"));
  }
  EXPECT_THAT([] { add_thread_callback({}); }, throws<ValueError>("on_begin"));
}

TEST(Ranges, EncloseOpsMayOverlapAndKnowOfAnException) {
  const Tensor x = ones({2});
  Log log;
  const Added added(log.callback());
  RecordFunction first("first");
  EXPECT_ANY_THROW({
    const RecordFunction second("second");
    x + x;
    first.end();
    first.end();
    throw std::logic_error("leaves");
  });
  EXPECT_THAT(log.lines, ElementsAre("(first", "(second", "(add", "add)", "first)", "second!"));
}

TEST(Ranges, OneThatBeganBeforeACallbackIsNotHeardToEnd) {
  Log log;
  RecordFunction early("early");
  const Added added(log.callback());
  early.end();
  EXPECT_THAT(log.lines, IsEmpty());
}

TEST(EnvironmentDeathTest, TheProfileAndTheComparisonSeeOpsBelowAllLayers) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const std::string trace = ::testing::TempDir() + "tenon_below_all_layers.json";
  const auto program = [&] {
    setenv("TENON_PROFILE", trace.c_str(), 1);
    setenv("TENON_COMPARE", "reference", 1);
    const detail::WithoutLayers below_all;
    exp(ones({2}, Device("sim")));
    std::exit(0);
  };
  EXPECT_EXIT(program(), ::testing::ExitedWithCode(0),
              "2 kernel calls agreed with reference.*exp +sim:0 +native +1 ");
  EXPECT_EQ(std::remove(trace.c_str()), 0);
}

}  // namespace
}  // namespace tenon::profiler
