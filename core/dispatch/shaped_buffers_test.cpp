// How core meets kernels that take whole buffers, on `npu`.
#include "dispatch/dispatch.hpp"
#include "testing.hpp"

namespace tenon::detail {
namespace {

Route route_of(const std::function<void()>& compute) {
  const PolicyGuard on_device(FallbackPolicy::error);
  const RouteProbe probe;
  compute();
  return probe.route();
}

Tensor numbered(IntArrayRef sizes, Device device = "npu") {
  return arange(static_cast<double>(product(sizes))).view(sizes).to(device);
}

TEST(ShapedBuffers, ViewsThatAreAlikeAreWholeToAnElementwiseKernel) {
  const Tensor x = numbered({2, 3});
  Tensor y;
  EXPECT_EQ(route_of([&] { y = x.t() + x.t(); }), Route::native);
  EXPECT_EQ(values(y), Values({0, 6, 2, 8, 4, 10}));
  EXPECT_EQ(route_of([&] { x.view({6}).mul_(x.view({6})); }), Route::native);
  EXPECT_EQ(values(x), Values({0, 1, 4, 9, 16, 25}));
}

TEST(ShapedBuffers, APartOrAnotherShapeIsCopied) {
  const Tensor x = numbered({2, 3});
  Tensor y;
  EXPECT_EQ(route_of([&] { y = x[0] + x[1]; }), Route::adapted);
  EXPECT_EQ(values(y), Values({3, 5, 7}));
  EXPECT_EQ(route_of([&] { y = x.view({3, 2}).sum(1); }), Route::adapted);
  EXPECT_EQ(values(y), Values({1, 5, 9}));
  EXPECT_EQ(route_of([&] { x[0].add_(x[0]); }), Route::adapted);
  EXPECT_EQ(values(x), Values({0, 2, 4, 3, 4, 5}));
}

TEST(ShapedBuffers, AnyRankStaysOnTheDevice) {
  const auto compute = [](Device device) {
    const Tensor x = numbered({2, 3, 2, 2, 3, 2, 2, 2}, device);
    const Tensor mirrored = x.permute({7, 4, 6, 5, 1, 3, 2, 0});
    return matmul(x + mirrored, x).cumsum(4).amax({1});
  };
  Tensor y;
  EXPECT_EQ(route_of([&] { y = compute("npu"); }), Route::adapted);
  EXPECT_EQ(values(y), values(compute("reference")));
}

TEST(ShapedBuffers, ABufferIsReusedOnlyForItsOwnDtypeAndShape) {
  const Device device("npu");
  device.empty_cache();
  const auto reserved_after = [&](IntArrayRef sizes, DType type) {
    empty(sizes, dtype(type).device(device));
    return device.memory_stats().reserved_bytes;
  };
  const int64_t one = reserved_after({32, 64}, kFloat32);
  EXPECT_EQ(reserved_after({32, 64}, kFloat32), one);
  EXPECT_EQ(reserved_after({64, 32}, kFloat32), 2 * one);
  EXPECT_EQ(reserved_after({32, 64}, kInt32), 3 * one);
}

TEST(ShapedBuffers, CannotBeReadAsAnotherDtype) {
  EXPECT_THAT([] { numbered({4}).view(kInt32); }, throws("keeps float32 in a format of its own"));
}

TEST(NarrowInt64, ARemainderNeedsNoMoreBitsThanItsOperands) {
  const Tensor x = tensor({1'200'000'000, -1'200'000'000}, Device("npu"));
  EXPECT_EQ(values(remainder(x, 2'000'000'000)), Values({1'200'000'000, 800'000'000}));
}

TEST(Precision, AKernelThatRoundsItsFactorsRunsOnlyIfTheProgramAllowsIt) {
  const Tensor x = full({1, 1}, 1 + 0x1p-12, Device("npu"));
  const Tensor one = ones_like(x);
  EXPECT_EQ(mm(x, one).item<double>(), 1 + 0x1p-12);
  set_float32_matmul_precision("high");
  EXPECT_EQ(mm(x, one).item<double>(), 1);
  set_float32_matmul_precision("highest");
  EXPECT_EQ(mm(x, one).item<double>(), 1 + 0x1p-12);
  EXPECT_THAT([] { set_float32_matmul_precision("low"); }, throws(R"(or "medium", not "low")"));
}

}  // namespace
}  // namespace tenon::detail
