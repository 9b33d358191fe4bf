#include "dispatch/dispatch.hpp"
#include "testing.hpp"

namespace tenon::detail {
namespace {

class Determinism : public ::testing::Test {
 protected:
  ~Determinism() override { use_deterministic_algorithms(false); }

  /// The device has no other kernel for it.
  Values scattered(DType dtype = kFloat32) const {
    return values(x_.to(dtype).scatter_add(0, tensor({0, 0}, x_.device()), x_.to(dtype)));
  }

  const PolicyGuard policy_{FallbackPolicy::error};
  const Tensor x_ = tensor({-1.0, 3.0}, Device("racy"));
};

TEST_F(Determinism, IsOffByDefault) {
  EXPECT_FALSE(are_deterministic_algorithms_enabled());
  EXPECT_EQ(values(neg(x_)), Values({1001, 997}));
  EXPECT_EQ(values(relu(x_)), Values({1000, 1003}));
  EXPECT_EQ(scattered(), Values({1, 3}));
}

TEST_F(Determinism, TakesAnotherKernelOrTheDecomposition) {
  for (const bool warn_only : {false, true}) {
    use_deterministic_algorithms(true, warn_only);
    const RouteProbe probe;
    EXPECT_EQ(values(neg(x_)), Values({1, -3}));
    EXPECT_EQ(probe.route(), Route::native);
    EXPECT_EQ(values(relu(x_)), Values({0, 3}));
    EXPECT_EQ(values(relu(x_.to(kHalf))), Values({0, 3}));
    EXPECT_EQ(probe.route(), Route::decomposed);
  }
}

TEST_F(Determinism, WithoutAnotherRouteTheErrorNamesTheOp) {
  use_deterministic_algorithms(true);
  EXPECT_THAT([&] { scattered(); },
              throws("scatter: use_deterministic_algorithms is on, and racy's scatter kernel"));
}

TEST_F(Determinism, TheHostServesIfItMayAndThatIsNotRemembered) {
  const PolicyGuard allowed(FallbackPolicy::allow);
  use_deterministic_algorithms(true);
  const int64_t before = fallback_counts()["scatter"];
  EXPECT_EQ(scattered(), Values({1, 3}));
  use_deterministic_algorithms(false);
  EXPECT_EQ(scattered(), Values({1, 3}));
  EXPECT_EQ(fallback_counts()["scatter"], before + 1);
}

TEST_F(Determinism, WarnOnlyStaysOnTheDeviceAndWarnsOnce) {
  use_deterministic_algorithms(true, true);
  ::testing::internal::CaptureStderr();
  EXPECT_EQ(scattered(), Values({1, 3}));
  EXPECT_EQ(scattered(kFloat64), Values({1, 3}));
  const std::string log = ::testing::internal::GetCapturedStderr();
  EXPECT_THAT(log, ::testing::HasSubstr("scatter is not deterministic on racy"));
  EXPECT_EQ(std::ranges::count(log, '\n'), 1);
}

}  // namespace
}  // namespace tenon::detail
