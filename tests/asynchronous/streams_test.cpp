// Streams and events, and which device and stream are current.
#include "stall.hpp"

namespace tenon {
namespace {

TEST(Streams, AnEventIsReadyOnlyAfterTheWorkBeforeIt) {
  const Stream stream{Device("sim")};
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
  const Device device("sim");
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

TEST(Streams, AQueuedFailureIsReportedOnceWithItsOpAndLaterWorkRuns) {
  const Device device("sim");
  const Tensor x = ones({3}, device);
  x.gather(0, tensor({3}, device));
  const Tensor later = x + x;
  EXPECT_THAT([&] { device.synchronize(); }, throws<IndexError>("sim:0: gather"));
  EXPECT_EQ(values(later), Values(3, 2));
}

TEST(Streams, ADroppedStreamsFailureGoesToItsDeviceAndNotToTheNextStream) {
  const Device device("sim:1");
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
  const Device device("sim");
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
  EXPECT_THAT([&] { start.record(current_stream(Device("sim"))); }, throws("belongs to cpu:0"));
}

TEST(Streams, AQueuedFailureNamesTheFusedOpOrTheCheckThatItIsAPieceOf) {
  const Device device("sim");
  cross_entropy(zeros({1, 2}, device), tensor({2}, device));
  EXPECT_THAT([&] { device.synchronize(); }, throws<IndexError>("sim:0: cross_entropy"));
  binary_cross_entropy(full({1}, 1.5, device), ones({1}, device));
  EXPECT_THAT([&] { device.synchronize(); }, throws("sim:0: binary_cross_entropy"));
}

TEST(Streams, AnIdleStreamIsLentAgainWithoutAWait) {
  const Device device("sim:1");
  device.synchronize();
  const int64_t first = Stream(device).id();
  const int64_t waits = device.synchronization_count();
  const size_t count = device.state().streams().size();
  for (int i = 0; i < 50; ++i) {
    EXPECT_LT(Stream(device).id(), static_cast<int64_t>(count));
  }
  EXPECT_NE(first, 0);
  EXPECT_EQ(device.synchronization_count(), waits);
}

TEST(Streams, QueryTellsWhetherAStreamIsBehind) {
  const Stream stream{Device("sim")};
  Stall stall(stream);
  EXPECT_FALSE(stream.query());
  stall.release();
  stream.synchronize();
  EXPECT_TRUE(stream.query());
}

TEST(Streams, AStreamWaitsForAPeersEventWithoutTheHost) {
  const Stream first{Device("sim:0")};
  const Stream second{Device("sim:1")};
  Stall stall(first);
  second.wait_stream(first);
  let_others_run();
  EXPECT_FALSE(second.query());
  stall.release();
  second.synchronize();
}

TEST(Current, ANameWithoutAnIndexIsTheCurrentDeviceOfThisThread) {
  EXPECT_EQ(Device("sim").index(), 0);
  {
    const DeviceGuard guard("sim:1");
    EXPECT_EQ(Device("sim").index(), 1);
    EXPECT_EQ(Device("sim:0").index(), 0);
    EXPECT_EQ(std::async([] { return Device("sim").index(); }).get(), 0);
    EXPECT_EQ(default_device(), host_device());
  }
  EXPECT_EQ(Device("sim").index(), 0);
}

TEST(Current, NewTensorsFollowTheCurrentDeviceOfTheDefaultPlugin) {
  std::async([] {
    set_default_device("sim:1");
    EXPECT_EQ(ones({1}).device().str(), "sim:1");
    set_device("sim:0");
    EXPECT_EQ(ones({1}).device().str(), "sim:0");
    set_default_device(std::nullopt);
    EXPECT_EQ(ones({1}).device().str(), "cpu:0");
  }).get();
}

TEST(Current, AnOpRunsOnItsOperandsDeviceWhicheverIsCurrent) {
  const Tensor x = ones({2}, Device("sim:1"));
  const Stall other_device(current_stream("sim:0"));
  const Tensor y = std::async([&] { return softmax(x * 2, 0); }).get();
  EXPECT_EQ(y.device().str(), "sim:1");
  EXPECT_EQ(values(y), Values(2, 0.5));
  EXPECT_EQ(Device("sim").index(), 0);
}

TEST(Current, GuardsNestAndRestoreTheStreamAndTheDeviceAfterAThrow) {
  const Device device("sim:1");
  const Stream outer(device);
  const Stream inner(device);
  try {
    const StreamGuard first(outer);
    {
      const StreamGuard second(inner);
      EXPECT_EQ(current_stream(device), inner);
    }
    EXPECT_EQ(current_stream(device), outer);
    EXPECT_EQ(Device("sim"), device);
    throw Error("leaving");
  } catch (const Error&) {
    EXPECT_EQ(current_stream(device), default_stream(device));
  }
  EXPECT_EQ(Device("sim").index(), 0);
  EXPECT_EQ(default_stream(device).id(), 0);
  EXPECT_NE(outer.id(), inner.id());
}

TEST(Current, ADeviceThatIsNotThereIsNamed) {
  EXPECT_EQ(Device("sim").device_count(), 2);
  EXPECT_THAT([] { Device("sim").with_index(2); }, throws<SetupError>("no device 2: it has 2"));
}

}  // namespace
}  // namespace tenon
