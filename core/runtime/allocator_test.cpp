// The caching allocator's economy. tests/asynchronous has its behaviour under streams.
#include <random>
#include <thread>

#include "testing.hpp"

namespace tenon {
namespace {

constexpr int64_t kMiB = 1 << 20;

Tensor bytes(int64_t count, Device device) { return empty({count}, dtype(kUInt8).device(device)); }

TEST(Allocator, ASteadyLoopAsksThePluginForNothing) {
  const Device device("queue");
  const auto step = [&] { return (ones({300, 1000}, device) * 2).sum(); };
  step();
  const int64_t before = counts_of(device).allocate_calls;
  for (int i = 0; i < 5; ++i) {
    step();
  }
  EXPECT_EQ(counts_of(device).allocate_calls, before);
}

TEST(Allocator, LiveTensorsNeverShareBytesAndAllComesBack) {
  const Device device("narrow");
  std::mt19937 random(1);
  std::vector<Tensor> live(40);
  for (int step = 0; step < 3000; ++step) {
    const size_t slot = random() % live.size();
    live[slot] = bytes(1 + static_cast<int64_t>(random() % (2 << (random() % 22))), device);
    const auto* start = live[slot].data_ptr<uint8_t>();
    for (const Tensor& other : live) {
      if (other.defined() && !other.is_same(live[slot])) {
        const auto* others = other.data_ptr<uint8_t>();
        ASSERT_TRUE(start + live[slot].numel() <= others || others + other.numel() <= start);
      }
    }
  }
  live.clear();
  device.empty_cache();
  EXPECT_EQ(device.memory_stats().allocated_bytes, 0);
  EXPECT_EQ(device.memory_stats().reserved_bytes, 0);
  EXPECT_EQ(counts_of(device).buffers, 0);
}

TEST(Allocator, GrowingRequestsDoNotPileUpInTheCache) {
  const Device device("primitives");
  for (int64_t size = 2; size <= 100; size += 2) {
    bytes(size * kMiB, device);
  }
  EXPECT_LE(device.memory_stats().reserved_bytes, 300 * kMiB);
}

TEST(Allocator, AnUncachedDeviceGetsEachBufferBackAtOnce) {
  const Device device("reference");
  bytes(1000, device);
  EXPECT_EQ(device.memory_stats().reserved_bytes, 0);
  EXPECT_EQ(device.memory_stats().peak_allocated_bytes, 1024);
}

TEST(Threads, ManyTrainOnSeveralPluginsAtOnce) {
  const PolicyGuard quiet(FallbackPolicy::allow);
  const Tensor shared = leaf({1, 2, 3, 4});
  std::vector<std::jthread> threads;
  for (const char* name : {"cpu", "cpu", "queue:0", "queue:1", "narrow", "narrow", "bare"}) {
    threads.emplace_back([&shared, name] {
      for (int step = 0; step < 100; ++step) {
        const Tensor x = shared.to(Device(name)).view({2, 2});
        mm(x, ones({2, 3}, x.options())).relu().sum().backward();
      }
    });
  }
  threads.clear();
  EXPECT_EQ(values(shared.grad()), Values(4, 7 * 100 * 3));
}

}  // namespace
}  // namespace tenon
