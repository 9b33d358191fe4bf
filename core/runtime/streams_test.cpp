// Streams, events and the caching allocator, on a device that really runs behind the host.
#include <future>
#include <random>
#include <thread>

#include "runtime/device_state.hpp"
#include "testing.hpp"

namespace tenon::detail {
namespace {

constexpr int64_t kMiB = 1 << 20;

Tensor bytes(int64_t count, Device device) { return empty({count}, dtype(kUInt8).device(device)); }

/// Holds a stream's later work back until it is released.
class Stall {
 public:
  explicit Stall(const Stream& stream) {
    const StreamGuard guard(stream);
    DeviceState& device = stream.device().state();
    const auto wait = [](void* gate) {
      const std::unique_ptr<std::future<void>> opened(static_cast<std::future<void>*>(gate));
      opened->wait();
    };
    device.check(device.plugin.device.stream_callback(device.handle, device.current_stream().handle,
                                                      wait, new std::future(gate_.get_future())),
                 "stalling");
  }
  void release() { gate_.set_value(); }

 private:
  std::promise<void> gate_;
};

TEST(Streams, AnEventIsReadyOnlyAfterTheWorkBeforeIt) {
  const Stream stream{Device("queue")};
  Event event;
  EXPECT_TRUE(event.query());
  Stall stall(stream);
  event.record(stream);
  EXPECT_FALSE(event.query());
  stall.release();
  event.synchronize();
  EXPECT_TRUE(event.query());
}

TEST(Streams, AWaitOrdersOneStreamAfterAnother) {
  const Device device("queue");
  const Tensor x = zeros({4}, device);
  const Stream side(device);
  side.wait_stream(current_stream(device));
  Stall stall(side);
  {
    const StreamGuard guard(side);
    EXPECT_EQ(current_stream(device), side);
    EXPECT_NE(std::async(current_stream, device).get(), side);
    x.fill_(7);
  }
  current_stream(device).wait_stream(side);
  const Tensor y = x + 1;
  stall.release();
  EXPECT_EQ(values(y), Values(4, 8));
}

TEST(Streams, AQueuedFailureIsReportedOnceByTheNextSynchronisation) {
  const Device device("queue");
  const Tensor x = ones({3}, device);
  x.index_select(0, tensor({3}, device));
  EXPECT_THROW(device.synchronize(), IndexError);
  EXPECT_EQ(values(x + x), Values(3, 2));
}

TEST(Streams, ADroppedStreamsFailureGoesToItsDeviceAndNotToTheNextStream) {
  const Device device("queue:1");
  {
    const StreamGuard guard{Stream(device)};
    ones({3}, device).index_select(0, full({1}, 3, device));
    Event end;
    end.record(current_stream(device));
    end.synchronize();
  }
  EXPECT_NO_THROW(Stream(device).synchronize());
  EXPECT_THROW(device.synchronize(), IndexError);
  EXPECT_NO_THROW(device.synchronize());
}

TEST(Streams, AutocastNeverReadsACastThatAnotherStreamHasYetToMake) {
  const Device device("queue");
  const Tensor w = full({1, 4}, 3.0, device).requires_grad_();
  const Tensor x = ones({4}, device);
  device.synchronize();
  const AutocastGuard region(kBFloat16);
  const Stream side(device);
  Stall stall(side);
  {
    const StreamGuard guard(side);
    linear(x, w);
  }
  EXPECT_EQ(values(linear(x, w)), Values({12}));
  stall.release();
}

TEST(Streams, WorkOnASynchronousDeviceToo) {
  const Stream stream{Device("cpu")};
  Event start;
  Event end;
  start.record(stream);
  end.record(stream);
  EXPECT_TRUE(end.query());
  EXPECT_GE(start.elapsed_time(end), 0);
  EXPECT_THAT([&] { start.record(current_stream(Device("queue"))); }, throws("belongs to cpu:0"));
}

TEST(Allocator, ABlockThatAnotherStreamStillReadsIsNotReused) {
  const Device device("queue");
  for (const int64_t size : {4, 100'000}) {
    Tensor x = full({size}, 7.0, device);
    device.synchronize();
    const Stream side(device);
    Stall stall(side);
    Tensor y;
    {
      const StreamGuard guard(side);
      y = x + 1;
    }
    x = {};
    const Tensor scribble = zeros({size}, device);
    current_stream(device).synchronize();
    stall.release();
    side.synchronize();
    EXPECT_EQ(values(y), Values(size, 8));
  }
}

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

TEST(Allocator, ReleasesItsCacheBeforeItReportsOutOfMemory) {
  const Device device("queue:1");  // 64 MiB
  bytes(30 * kMiB, device);
  EXPECT_GE(device.memory_stats().reserved_bytes, 30 * kMiB);
  const Tensor held = bytes(50 * kMiB, device);
  EXPECT_THAT([&] { bytes(20 * kMiB, device); },
              ::testing::AllOf(throws<OutOfMemoryError>("queue:1 is out of memory for 20.0 MiB"),
                               throws<OutOfMemoryError>("free of 64.0 MiB")));
  EXPECT_EQ(values(ones({2}, device) + 1), Values(2, 2));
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
}  // namespace tenon::detail
