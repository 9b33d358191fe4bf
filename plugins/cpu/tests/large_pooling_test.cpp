// Fewer channels-last images than threads. The expected values are worked out here.
#include <gtest/gtest.h>

#include <tenon/tenon.hpp>

namespace tenon {
namespace {

constexpr int64_t kDepth = 6;
constexpr int64_t kHeight = 14;
constexpr int64_t kWidth = 40;
constexpr int64_t kChannels = 67;

TEST(LargePooling, ThreadsThatShareAnImageCoverEachWindow) {
  const int threads_before = get_num_threads();
  for (const int64_t images : {1, 2}) {
    // The elements rise along every axis, so a window's mean lies midway between its corners.
    const Tensor ramp = arange(images * kDepth * kHeight * kWidth * kChannels, kFloat32)
                            .view({images, kDepth, kHeight, kWidth, kChannels});
    const auto corners = [&](int64_t at) {
      return ramp.slice(1, at, kDepth, 2).slice(2, at, kHeight, 2).slice(3, at, kWidth, 2);
    };
    const auto last = [](const Tensor& x) { return x.permute({0, 2, 3, 4, 1}).to_vector<float>(); };
    const Tensor x = ramp.permute({0, 4, 1, 2, 3});
    for (const int threads : {2, 3, 5}) {
      set_num_threads(threads);
      EXPECT_EQ(last(max_pool3d(x, {2})), corners(1).to_vector<float>()) << threads;
      EXPECT_EQ(last(avg_pool3d(x, {2})), ((corners(0) + corners(1)) / 2).to_vector<float>())
          << threads;
    }
  }
  set_num_threads(threads_before);
}

}  // namespace
}  // namespace tenon
