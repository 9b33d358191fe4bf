#include "dispatch/dispatch.hpp"
#include "testing.hpp"

namespace tenon::detail {
namespace {

/// Checks the route that `compute` takes, and its result.
void expect_route(Route route, const std::function<Tensor()>& compute, const Values& expected) {
  const PolicyGuard quiet(route == Route::host ? FallbackPolicy::allow : FallbackPolicy::error);
  // The second time, the choice may be a remembered one.
  for (int time = 0; time < 2; ++time) {
    const RouteProbe probe;
    const Tensor result = compute();
    EXPECT_EQ(to_string(probe.route()), to_string(route));
    EXPECT_THAT(values(result), near(expected));
  }
}

TEST(Routes, MergingDimensionsIsNative) {
  const Tensor x = matrix(Device("narrow"));
  expect_route(Route::native, [&] { return x.t() + x.t(); }, {2, 6, 4, 8});
  expect_route(Route::native, [&] { return x.view({1, 2, 1, 2, 1}).sum(3); }, {3, 7});
  expect_route(Route::native, [&] { return matmul(x.view({1, 1, 2, 2}), x.view({1, 1, 2, 2})); },
               {7, 10, 15, 22});
}

TEST(Routes, CopiesMeetAKernelsLayoutAlignmentAndDtype) {
  const Tensor x = matrix(Device("narrow"));
  expect_route(Route::adapted, [&] { return x + x.t(); }, {2, 5, 5, 8});
  expect_route(Route::adapted, [&] { return x[1] * x[1]; }, {9, 16});
  expect_route(Route::adapted, [&] { return x * 2; }, {2, 4, 6, 8});
  expect_route(Route::adapted, [&] { return x.clone().add_(x); }, {2, 4, 6, 8});
  expect_route(Route::adapted, [&] { return mm(x.to(kHalf), x.to(kHalf)); }, {7, 10, 15, 22});
  expect_route(Route::adapted, [&] { return x.to(kInt8) * 100; }, {100, -56, 44, -112});
}

TEST(Routes, AFusedOpDecomposesWhereItsPiecesStay) {
  const Tensor x = tensor({200.0, 202.0}, Device("queue"));
  expect_route(Route::decomposed, [&] { return softmax(x, 0); }, {0.1192029, 0.8807971});
}

TEST(Routes, OtherwiseTheWholeOpRunsOnTheHostAndIsCounted) {
  const Tensor x = tensor({200.0, 202.0}, Device("bare"));
  auto expected = fallback_counts();
  expected["softmax"] += 2;
  expect_route(Route::host, [&] { return softmax(x, 0); }, {0.1192029, 0.8807971});
  EXPECT_EQ(fallback_counts(), expected);
}

TEST(Routes, ADeviceOfOneDtypeStillRunsEverything) {
  const PolicyGuard quiet(FallbackPolicy::allow);
  const Tensor x = (arange(3.0, Device("older")) - 1).requires_grad_();
  minimum(x.relu(), x * 2).sum().backward();
  EXPECT_EQ(values(x.grad()), Values({2, 1, 1}));
  EXPECT_EQ(x.argmax().item<int>(), 2);
}

TEST(Routes, ADeviceOfOneDtypeDrawsTheSameNumbersAsAnother) {
  const PolicyGuard quiet(FallbackPolicy::allow);
  for (const auto& [name, dtype] : {std::pair("older", kFloat32), {"half_only", kBFloat16}}) {
    const auto draw = [&](const char* device) {
      manual_seed(1);
      return values(randn({5}, TensorOptions(dtype).device(Device(device))));
    };
    EXPECT_THAT(draw(name), near(draw("cpu"))) << name;
  }
}

TEST(Routes, FallbackLeavesTheGapsOfAnOutputAlone) {
  const PolicyGuard quiet(FallbackPolicy::allow);
  const Tensor x = arange(6, Device("bare"));
  x.slice(0, 1, 6, 2).mul_(10);
  EXPECT_EQ(values(x), Values({0, 10, 2, 30, 4, 50}));
}

TEST(Routes, ADeclineIsNotRemembered) {
  const Tensor large = zeros({1001}, Device("narrow"));
  const Tensor small = zeros({1000}, Device("narrow"));
  expect_route(Route::host, [&] { return exp(large); }, Values(1001, 1));
  expect_route(Route::native, [&] { return exp(small); }, Values(1000, 1));
  expect_route(Route::host, [&] { return sigmoid(large); }, Values(1001, 0.5));
  const PolicyGuard quiet(FallbackPolicy::allow);
  const RouteProbe probe;
  sigmoid(small);
  EXPECT_EQ(probe.route(), Route::decomposed);
}

TEST(Routes, ForbiddenFallbackWritesNothing) {
  const Tensor x = matrix(Device("bare"));
  const PolicyGuard strict(FallbackPolicy::error);
  EXPECT_THAT([&] { x.exp_(); }, throws("bare has no exp kernel for float32, and TENON_FALLBACK"));
  EXPECT_EQ(values(x), Values({1, 2, 3, 4}));
}

TEST(Routes, FallbackWarnsOncePerOp) {
  const PolicyGuard warn(FallbackPolicy::warn);
  const Tensor x = matrix(Device("bare"));
  ::testing::internal::CaptureStderr();
  erfc(erfc(x));
  EXPECT_THAT(::testing::internal::GetCapturedStderr(),
              ::testing::MatchesRegex("tenon: warning: erfc runs on the host[^\n]*\n"));
}

TEST(Plans, AreKeptPerShapeAndBounded) {
  const Device device("narrow");
  const auto multiply = [&](int64_t k) {
    return mm(ones({1, k}, device), ones({k, 1}, device)).item<int64_t>();
  };
  const int64_t before = counts_of(device).prepare_calls;
  EXPECT_EQ(multiply(2001) + multiply(2002) + multiply(2001), 6004);
  EXPECT_EQ(counts_of(device).prepare_calls, before + 2);
  for (int64_t k = 1; std::cmp_less(k, PlanCache::kCapacity + 200); ++k) {
    ASSERT_EQ(multiply(k), k);
  }
  EXPECT_EQ(counts_of(device).plans, PlanCache::kCapacity);
}

TEST(Transfers, ReachEveryPluginFromEveryOtherWithAnyLayout) {
  const PolicyGuard strict(FallbackPolicy::error);
  for (const char* from : {"cpu", "narrow", "queue:0", "bare"}) {
    for (const char* to : {"reference", "queue:1", "older"}) {
      const Tensor target = tensor({0.0, 0.0, 0.0, 0.0, 0.0, 0.0}, Device(to)).view({2, 3});
      target.slice(1, 0, 3, 2).copy_(matrix(device(from).dtype(kInt32)).t());
      EXPECT_EQ(values(target), Values({1, 0, 3, 2, 0, 4})) << from << " to " << to;
    }
  }
}

}  // namespace
}  // namespace tenon::detail
