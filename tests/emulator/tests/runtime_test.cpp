// The stand-in runtime, against what cuda_runtime_api.h and the programming guide promise.
#include <semaphore>

#include "cuda_fixture.hpp"

namespace {

using Runtime = Cuda;

__global__ void increment(int* out) { ++*out; }

template <int kThreads>
__global__ void __launch_bounds__(kThreads, 2) bounded(int* /*out*/) {}

struct Large {
  char bytes[4097];
};

__global__ void take_large(Large /*large*/) {}

TEST_F(Runtime, NamesItsDevicesEmulated) {
  cudaDeviceProp properties;
  ASSERT_EQ(cudaGetDeviceProperties(&properties, 1), cudaSuccess);
  EXPECT_THAT(properties.name, testing::StartsWith("emulated "));
  EXPECT_EQ(cudaSetDevice(2), cudaErrorInvalidDevice);
}

TEST_F(Runtime, StartsNoWorkUntilItsOwnStreamIsWaitedFor) {
  cudaStream_t other = nullptr;
  cudaStreamCreateWithFlags(&other, cudaStreamNonBlocking);
  launch(increment, 1, 1, 0, pinned_);
  cudaStreamSynchronize(other);
  cudaStreamSynchronize(nullptr);
  EXPECT_EQ(*pinned_, 0);

  cudaEvent_t event = nullptr;
  cudaEventCreate(&event);
  cudaEventRecord(event, stream_);
  launch(increment, 1, 1, 0, pinned_);
  cudaStreamWaitEvent(other, event);
  cudaEventRecord(event, stream_);
  cudaEventDestroy(event);
  cudaStreamSynchronize(other);
  EXPECT_EQ(*pinned_, 1);

  cudaStreamDestroy(other);
  EXPECT_EQ(cudaStreamSynchronize(other), cudaErrorInvalidResourceHandle);
  EXPECT_EQ(cudaEventQuery(event), cudaErrorInvalidResourceHandle);
}

TEST_F(Runtime, OrdersBlockingStreamsAfterTheDefaultOne) {
  cudaStream_t blocking = nullptr;
  cudaStreamCreateWithFlags(&blocking, cudaStreamDefault);
  cudaMemsetAsync(device_, 1, sizeof(int), nullptr);
  cudaMemcpyAsync(pinned_, device_, sizeof(int), cudaMemcpyDefault, blocking);
  cudaStreamSynchronize(blocking);
  EXPECT_EQ(*pinned_, 0x01010101);
  cudaStreamDestroy(blocking);
}

TEST_F(Runtime, HoldsAStreamBackWhileACallbackRuns) {
  static std::binary_semaphore gate(0);
  static cudaError_t from_callback = cudaSuccess;
  const auto callback = [](cudaStream_t, cudaError_t, void*) {
    from_callback = cudaSetDevice(0);
    gate.acquire();
  };
  cudaEvent_t start = nullptr;
  cudaEvent_t end = nullptr;
  float milliseconds = -1;
  cudaEventCreate(&start);
  cudaEventCreate(&end);
  EXPECT_EQ(cudaEventQuery(end), cudaSuccess);
  EXPECT_EQ(cudaEventElapsedTime(&milliseconds, start, end), cudaErrorInvalidResourceHandle);

  cudaEventRecord(start, stream_);
  cudaStreamAddCallback(stream_, callback, nullptr, 0);
  cudaEventRecord(end, stream_);
  EXPECT_EQ(cudaEventQuery(end), cudaErrorNotReady);
  EXPECT_EQ(cudaEventElapsedTime(&milliseconds, start, end), cudaErrorNotReady);

  gate.release();
  cudaEventSynchronize(end);
  EXPECT_EQ(cudaEventElapsedTime(&milliseconds, start, end), cudaSuccess);
  EXPECT_GE(milliseconds, 0);
  EXPECT_EQ(from_callback, cudaErrorNotPermitted);
}

TEST_F(Runtime, ReadsPinnedMemoryLateAndPageableMemoryAtOnce) {
  int pageable[2] = {1, 1};
  cudaMemcpyAsync(device_, pageable, sizeof(int), cudaMemcpyHostToDevice, stream_);
  cudaMemcpyAsync(device_ + 1, pinned_, sizeof(int), cudaMemcpyHostToDevice, stream_);
  pageable[0] = pinned_[0] = 2;
  cudaMemcpyAsync(pageable, device_, sizeof pageable, cudaMemcpyDeviceToHost, stream_);
  EXPECT_THAT(pageable, testing::ElementsAre(1, 2));
}

TEST_F(Runtime, PoisonsFreshMemory) {
  float fresh = 0;
  cudaMemcpyAsync(&fresh, device_, sizeof fresh, cudaMemcpyDefault, stream_);
  EXPECT_TRUE(isnan(fresh));
}

TEST_F(Runtime, RefusesBadCopiesAndFrees) {
  EXPECT_EQ(cudaMemcpyAsync(device_ + 1, pinned_, kInts * sizeof(int), cudaMemcpyDefault, stream_),
            cudaErrorInvalidValue);
  EXPECT_EQ(cudaMemcpyAsync(device_, device_ + 1, 8, cudaMemcpyDefault, stream_),
            cudaErrorInvalidValue);
  EXPECT_NE(cudaMemcpyAsync(device_, pinned_, 4, cudaMemcpyDeviceToHost, stream_), cudaSuccess);
  EXPECT_EQ(cudaMemcpyPeerAsync(device_, 1, device_ + 1, 0, 4, stream_), cudaErrorInvalidValue);
  EXPECT_EQ(cudaFree(device_ + 1), cudaErrorInvalidValue);
  EXPECT_EQ(cudaFree(pinned_), cudaErrorInvalidValue);
}

TEST_F(Runtime, RunsOutOfMemoryAndKeepsTheErrorUntilItIsRead) {
  size_t free = 0;
  size_t total = 0;
  void* address = nullptr;
  cudaMemGetInfo(&free, &total);
  EXPECT_EQ(total - free, kInts * sizeof(int));
  EXPECT_EQ(cudaMalloc(&address, free + 1), cudaErrorMemoryAllocation);
  EXPECT_EQ(launch(increment, 1, 1, 0, pinned_), cudaSuccess);
  EXPECT_EQ(cudaGetLastError(), cudaErrorMemoryAllocation);
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
}

TEST_F(Runtime, RefusesLaunchesBeyondTheLimits) {
  EXPECT_EQ(launch(increment, 0, 1, 0, pinned_), cudaErrorInvalidConfiguration);
  EXPECT_EQ(launch(increment, {1, 65536}, 1, 0, pinned_), cudaErrorInvalidConfiguration);
  EXPECT_EQ(launch(increment, 1U << 31, 1, 0, pinned_), cudaErrorInvalidConfiguration);
  EXPECT_EQ(launch(increment, 1, {33, 32}, 0, pinned_), cudaErrorInvalidConfiguration);
  EXPECT_EQ(launch(increment, 1, {1, 1, 65}, 0, pinned_), cudaErrorInvalidConfiguration);
  EXPECT_EQ(launch(take_large, 1, 1, 0, Large{}), cudaErrorInvalidValue);
  EXPECT_EQ(launch(bounded<96>, 1, 96, 0, pinned_), cudaSuccess);
  EXPECT_EQ(launch(bounded<96>, 1, 97, 0, pinned_), cudaErrorLaunchOutOfResources);
  EXPECT_THAT(cudaGetErrorString(cudaGetLastError()), testing::StartsWith("bounded<96>: "));
}

TEST_F(Runtime, GivesMoreThan48KiBOfSharedMemoryOnlyWhereAKernelOptedIn) {
  constexpr auto kAttribute = cudaFuncAttributeMaxDynamicSharedMemorySize;
  EXPECT_EQ(launch(increment, 1, 1, 48 << 10, pinned_), cudaSuccess);
  cudaSetDevice(1);
  EXPECT_EQ(cudaFuncSetAttribute(increment, kAttribute, 100 << 10), cudaErrorInvalidValue);
  EXPECT_EQ(cudaFuncSetAttribute(increment, kAttribute, 99 << 10), cudaSuccess);
  cudaSetDevice(0);
  EXPECT_EQ(launch(increment, 1, 1, (48 << 10) + 1, pinned_), cudaErrorInvalidValue);
  EXPECT_EQ(cudaFuncSetAttribute(increment, kAttribute, 100 << 10), cudaSuccess);
  EXPECT_EQ(launch(increment, 1, 1, 100 << 10, pinned_), cudaSuccess);
  EXPECT_EQ(cudaStreamSynchronize(stream_), cudaSuccess);
}

TEST_F(Runtime, TiesLaunchesAndEventsToTheStreamsDevice) {
  cudaSetDevice(1);
  cudaEvent_t event = nullptr;
  cudaEventCreate(&event);
  EXPECT_EQ(launch(increment, 1, 1, 0, pinned_), cudaErrorInvalidResourceHandle);
  EXPECT_EQ(cudaEventRecord(event, stream_), cudaErrorInvalidResourceHandle);
  EXPECT_EQ(cudaStreamWaitEvent(stream_, event), cudaSuccess);
}

TEST_F(Runtime, LosesOnlyTheDeviceWhoseKernelFailedAndForGood) {
  const auto report = [this] {
    void* address = nullptr;
    launch(+[](int*) { __trap(); }, 1, 1, 0, pinned_);
    launch(increment, 1, 1, 0, pinned_);
    std::fprintf(stderr, "%d", cudaStreamSynchronize(stream_));
    cudaGetLastError();
    std::fprintf(stderr, " %d", cudaMalloc(&address, 1));
    cudaSetDevice(1);
    std::fprintf(stderr, " %d, ran %d", cudaMalloc(&address, 1), *pinned_);
    std::_Exit(1);
  };
  EXPECT_DEATH(report(), "719 719 0, ran 0");
}

}  // namespace
