// The allocator never hands out memory that queued work still uses.
#include "stall.hpp"

namespace tenon {
namespace {

constexpr int64_t kMiB = 1 << 20;

Tensor bytes(int64_t count, Device device) { return empty({count}, dtype(kUInt8).device(device)); }

TEST(Allocator, ABlockThatAnotherStreamStillReadsIsNotReused) {
  const Device device("sim");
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

TEST(Allocator, AnotherStreamDoesNotWriteANewTensorWhileItsLastOwnerIsStillRead) {
  const Device device("sim");
  device.empty_cache();
  Tensor last_owner = full({1000}, 7.0, device);
  Stall stall(current_stream(device));
  const Tensor y = last_owner + 1;
  last_owner = {};
  const Tensor reused = empty({1000}, device);
  reused[0].fill_(0);
  const Stream side(device);
  {
    const StreamGuard guard(side);
    reused.slice(0, 1).fill_(0);
  }
  let_others_run();
  stall.release();
  EXPECT_EQ(values(y), Values(1000, 8));
  side.synchronize();
}

TEST(Allocator, TrimmingTheCacheNeitherWaitsNorReleasesWhatIsQueued) {
  const Device device("sim:1");
  device.empty_cache();
  Stall stall(current_stream(device));
  const Tensor last = full({3 * kMiB}, 7, dtype(kUInt8).device(device))[-1].clone();
  for (int64_t size = 4; size <= 24; size += 2) {
    bytes(size * kMiB, device);
  }
  stall.release();
  EXPECT_EQ(last.item<int>(), 7);
  EXPECT_NO_THROW(device.synchronize());
}

TEST(Allocator, OutOfMemoryNamesTheRequestAndTheFiguresAndASmallerOneSucceeds) {
  const Device device("sim:1");
  ASSERT_EQ(device.memory_info()->total_bytes, 256 * kMiB) << "set TENON_OPTIONS=sim.memory=256M";
  bytes(120 * kMiB, device);
  EXPECT_GE(device.memory_stats().reserved_bytes, 120 * kMiB);
  const Tensor held = bytes(200 * kMiB, device);
  EXPECT_THAT([&] { bytes(80 * kMiB, device); },
              ::testing::AllOf(throws<OutOfMemoryError>("sim:1 is out of memory for 80.0 MiB"),
                               throws<OutOfMemoryError>("56.0 MiB free of 256.0 MiB"),
                               throws<OutOfMemoryError>("Tensors hold 200.0 MiB")));
  EXPECT_EQ(values(ones({2}, device) + 1), Values(2, 2));
}

TEST(Allocator, ASmallTensorTakesPartOfALargeBufferIfNothingElseIsLeft) {
  const Device device("sim:1");
  device.empty_cache();
  bytes(256 * kMiB, device);
  const Tensor most = bytes(200 * kMiB, device);
  EXPECT_EQ(device.memory_info()->free_bytes, 0);
  EXPECT_EQ(values(ones({2}, device) + 1), Values(2, 2));
}

TEST(Allocator, FiguresFollowTensorsAndTheCache) {
  const Device device("sim:1");
  device.empty_cache();
  device.reset_peak_memory_stats();
  {
    const Tensor x = bytes(4 * kMiB, device);
    EXPECT_EQ(device.memory_stats().allocated_bytes, 4 * kMiB);
    EXPECT_EQ(device.memory_info()->total_bytes - device.memory_info()->free_bytes, 4 * kMiB);
  }
  EXPECT_EQ(device.memory_stats().allocated_bytes, 0);
  EXPECT_EQ(device.memory_stats().reserved_bytes, 4 * kMiB);
  device.empty_cache();
  EXPECT_EQ(device.memory_stats().reserved_bytes, 0);
  EXPECT_EQ(device.memory_stats().peak_allocated_bytes, 4 * kMiB);
  EXPECT_EQ(device.memory_stats().peak_reserved_bytes, 4 * kMiB);
  device.reset_peak_memory_stats();
  EXPECT_EQ(device.memory_stats().peak_reserved_bytes, 0);
}

TEST(Allocator, ThreadsPassTensorsBetweenStreamsAndDevices) {
  const Tensor shared = tensor({1.0, 2.0, 3.0, 4.0}, Device("sim:0"));
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&shared, thread] {
      const Device own = shared.device().with_index(thread % 2);
      for (int step = 0; step < 40; ++step) {
        const Stream producer(own);
        const Stream consumer(own);
        set_stream(producer);
        Tensor x = shared.to(own).repeat({1 + step * 50}) * step;
        consumer.wait_stream(producer);
        set_stream(consumer);
        const Tensor sum = std::exchange(x, {}).slice(0, -4).sum();
        set_stream(producer);
        const Tensor scribble = zeros({4 + step * 200}, own);
        set_stream(consumer);
        ASSERT_EQ(sum.item<int>(), 10 * step);
        if (step % 16 == 0) {
          own.empty_cache();
        }
      }
    });
  }
}

}  // namespace
}  // namespace tenon
