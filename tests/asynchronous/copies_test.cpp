// Copies between the host, devices and plugins.
#include "stall.hpp"

namespace tenon {
namespace {

TEST(Copies, ABlockingCopyToTheHostWaitsForEarlierWork) {
  const Tensor x = zeros({3}, Device("sim"));
  Stall stall(current_stream(x.device()));
  x.fill_(7);
  const std::jthread releaser([&] {
    let_others_run();
    stall.release();
  });
  EXPECT_EQ(values(x.cpu()), Values(3, 7));
}

TEST(Copies, AQueuedUploadKeepsItsPinnedSourceFromBeingReused) {
  const Device device("sim");
  Stall stall(current_stream(device));
  const Tensor x = full({100}, 7.0).pin_memory(device).to(device, {}, /*non_blocking=*/true);
  const Tensor scribble = zeros({100}).pin_memory(device);
  stall.release();
  EXPECT_EQ(values(x), Values(100, 7));
}

TEST(Copies, OrdinaryMemoryIsFreeAgainWhenANonBlockingUploadReturns) {
  const Device device("sim");
  Stall stall(current_stream(device));
  const Tensor source = matrix();
  const Tensor same = source.to(device, {}, true);
  const Tensor converted = empty({2, 2}, dtype(kInt16).device(device)).copy_(source.t(), true);
  const Tensor gaps = zeros({2, 4}, device);
  gaps.slice(1, 0, 4, 2).copy_(source[1], true);
  source.zero_();
  stall.release();
  EXPECT_EQ(values(same), Values({1, 2, 3, 4}));
  EXPECT_EQ(values(converted), Values({1, 3, 2, 4}));
  EXPECT_EQ(values(gaps), Values({3, 0, 4, 0, 3, 0, 4, 0}));
}

TEST(Copies, ANonBlockingDownloadArrivesInPinnedMemoryInItsTurn) {
  const Tensor x = matrix(Device("sim"));
  const Tensor converted = zeros({2, 2}, kInt32).pin_memory(x.device());
  Stall stall(current_stream(x.device()));
  const Tensor same = (x * 2).to(host_device(), {}, true);
  converted.copy_(x.t(), true);
  EXPECT_TRUE(same.is_pinned());
  EXPECT_EQ(values(converted), Values(4, 0));
  stall.release();
  x.device().synchronize();
  EXPECT_EQ(values(same), Values({2, 4, 6, 8}));
  EXPECT_EQ(values(converted), Values({1, 3, 2, 4}));
}

TEST(Copies, APinnedSourceIsReadInItsTurnWhateverItsDtypeAndLayout) {
  const Device device("npu");
  const auto downloaded = [&](int factor) {
    return (matrix(device) * factor).to(host_device(), {}, true);
  };
  for (const bool non_blocking : {false, true}) {
    EXPECT_EQ(values(downloaded(2).to(device, kFloat16, non_blocking)), Values({2, 4, 6, 8}));
    EXPECT_EQ(values(downloaded(3).select(1, 1).to(device, {}, non_blocking)), Values({6, 12}));
    EXPECT_EQ(values(empty({2, 2}, device).copy_(downloaded(4).t(), non_blocking)),
              Values({4, 12, 8, 16}));
  }
}

TEST(Copies, ADroppedTargetOfAQueuedDownloadIsNotReused) {
  const Tensor x = full({100}, 7.0, Device("sim"));
  Stall stall(current_stream(x.device()));
  x.to(host_device(), {}, true);
  const Tensor next = zeros({100}).pin_memory(x.device());
  stall.release();
  x.device().synchronize();
  EXPECT_EQ(values(next), Values(100, 0));
}

TEST(Copies, ATensorFromAListIsReadyOnEveryStreamWithoutAWait) {
  const Device device("sim");
  Stall stall(current_stream(device));
  const Tensor x = tensor({1.0, 2.0}, device);
  const Tensor read_here = x + 1;
  const StreamGuard guard{Stream(device)};
  const Tensor read_there = x * 2;
  let_others_run();
  stall.release();
  EXPECT_EQ(values(read_there), Values({2, 4}));
}

TEST(Copies, BetweenPeersBothStreamsKeepTheirOrderAndTheHostGoesOn) {
  for (const char* stalled : {"sim:0", "sim:1"}) {
    const Tensor target = zeros({2, 4}, dtype(kInt64).device("sim:1"));
    Stall stall(current_stream(stalled));
    const Tensor before = target + 1;
    const Tensor source = matrix(Device("sim:0")) * 2;
    target.slice(1, 0, 4, 2).copy_(source.t());
    const Tensor whole = source.to(target.device());
    source.zero_();
    const Tensor after = target + 1;
    let_others_run();
    stall.release();
    EXPECT_EQ(values(before), Values(8, 1));
    EXPECT_EQ(values(after), Values({3, 1, 7, 1, 5, 1, 9, 1}));
    EXPECT_EQ(values(whole), Values({2, 4, 6, 8}));
  }
}

TEST(Copies, BetweenAnyTwoPluginsWithAnyLayout) {
  const std::array names = {"cpu", "reference", "sim:0", "sim:1", "npu"};
  for (const char* from : names) {
    for (const char* to : names) {
      for (const bool non_blocking : {false, true}) {
        const Tensor source = arange(6, Device(from)).view({2, 3}).t();
        const Tensor target = zeros({3, 3}, Device(to));
        target.slice(1, 1).copy_(source, non_blocking);
        EXPECT_EQ(values(target), Values({0, 0, 3, 0, 1, 4, 0, 2, 5})) << from << " to " << to;
        const Tensor moved = source.to(Device(to), {}, non_blocking);
        source.device().synchronize();
        EXPECT_EQ(values(moved), Values({0, 3, 1, 4, 2, 5})) << from << " to " << to;
      }
    }
  }
}

TEST(Copies, AColumnTravelsWithoutItsMatrix) {
  const Tensor x = arange(1 << 20, Device("sim")).view({4, -1});
  host_device().reset_peak_memory_stats();
  EXPECT_EQ(values(x.select(1, 1).cpu()), Values({1, 1 + (1 << 18), 1 + (2 << 18), 1 + (3 << 18)}));
  EXPECT_LT(host_device().memory_stats().peak_allocated_bytes, 1 << 20);
}

TEST(Copies, IndicesAndLengthsFromTheHostMakeItWaitForNothing) {
  const Tensor x = matrix(Device("sim"));
  const Tensor rows = tensor({1, 1}).pin_memory(x.device());
  Stall stall(current_stream(x.device()));
  const Tensor picked = x.index({rows});
  const Tensor loss = ctc_loss(zeros({1, 2, 2}, x.device()), rows.view({2, 1}), rows, rows);
  rows.zero_();
  stall.release();
  EXPECT_EQ(values(picked), Values({3, 4, 3, 4}));
  EXPECT_EQ(values(loss), Values({0}));
}

TEST(Copies, PinningKeepsValuesLayoutAndGradients) {
  const Tensor x = matrix().requires_grad_();
  const Tensor pinned = x.t().pin_memory("sim");
  EXPECT_FALSE(x.is_pinned());
  EXPECT_TRUE(pinned[0].is_pinned());
  EXPECT_TRUE(pinned.pin_memory("sim:1").is_same(pinned));
  EXPECT_FALSE(pinned.pin_memory("npu").is_same(pinned));
  EXPECT_EQ(pinned.strides(), x.t().strides());
  pinned[0].sum().backward();
  EXPECT_EQ(values(x.grad()), Values({1, 0, 1, 0}));
  EXPECT_THAT([] { ones({1}, Device("sim")).pin_memory(); }, throws("this one is on sim:0"));
}

}  // namespace
}  // namespace tenon
