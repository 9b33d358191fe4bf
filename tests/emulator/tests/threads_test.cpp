// Kernels whose results follow from CUDA's programming guide, and kernels that break its rules.
#include "cuda_fixture.hpp"
#include "runtime/memory.hpp"

namespace {

using testing::Each;
using testing::ElementsAre;
using Threads = Cuda;
constexpr unsigned kAllLanes = 0xffffffff;

__global__ void count_visits(int* out) {
  const unsigned thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  const unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  atomicAdd(out + block * 30 + thread, 1);
}

TEST_F(Threads, EachRunsOnce) {
  launch(count_visits, {4, 3, 2}, {5, 2, 3}, 0, pinned_);
  cudaStreamSynchronize(stream_);
  EXPECT_THAT(std::vector(pinned_, pinned_ + 720), Each(1));
}

template <bool kWaits>
__global__ void mirror(int* out) {
  __shared__ int tile[1024];
  tile[threadIdx.x] = threadIdx.x;
  if (kWaits) {
    __syncthreads();
  }
  out[threadIdx.x] = tile[blockDim.x - 1 - threadIdx.x];
}

TEST_F(Threads, SeeEachOthersWritesAfterABarrier) {
  EXPECT_THAT(run(mirror<true>, 4), ElementsAre(3, 2, 1, 0));
  EXPECT_EQ(run(mirror<true>, 1024).front(), 1023);
}

TEST_F(Threads, ReadPoisonWithoutTheBarrierWhateverAnEarlierBlockLeft) {
  const auto expected = emulator::is_reversed() ? ElementsAre(3, 2, -1, -1)  //
                                                : ElementsAre(-1, -1, 1, 0);
  EXPECT_THAT(run(mirror<false>, 4), expected);
  EXPECT_THAT(run(mirror<false>, 4), expected);
}

TEST_F(Threads, ThatHaveEndedAreNotWaitedFor) {
  const auto kernel = [](int* out) {
    if (threadIdx.x % 2 == 0) {
      out[threadIdx.x] = __syncthreads_count(threadIdx.x > 0);
    }
  };
  EXPECT_THAT(run(kernel, 6), ElementsAre(2, 0, 2, 0, 2, 0));
}

TEST_F(Threads, ShuffleWithinGroupsOfTheGivenWidth) {
  EXPECT_THAT(run([](int* out) { out[threadIdx.x] = __shfl_sync(0xff, threadIdx.x, 5, 4); }, 8),
              ElementsAre(1, 1, 1, 1, 5, 5, 5, 5));
  EXPECT_THAT(run([](int* out) { out[threadIdx.x] = __shfl_up_sync(0xff, threadIdx.x, 2, 4); }, 8),
              ElementsAre(0, 1, 0, 1, 4, 5, 4, 5));
  EXPECT_THAT(
      run([](int* out) { out[threadIdx.x] = __shfl_down_sync(0xff, threadIdx.x, 1, 4); }, 8),
      ElementsAre(1, 2, 3, 3, 5, 6, 7, 7));
  // A group can read from an earlier one, but not from a later one.
  EXPECT_THAT(run([](int* out) { out[threadIdx.x] = __shfl_xor_sync(0xff, threadIdx.x, 4, 4); }, 8),
              ElementsAre(0, 1, 2, 3, 0, 1, 2, 3));
}

TEST_F(Threads, ReadPoisonFromALaneThatIsNotThere) {
  EXPECT_THAT(run([](int* out) { out[threadIdx.x] = __shfl_down_sync(kAllLanes, 7, 2); }, 3),
              ElementsAre(7, -1, -1));
}

TEST_F(Threads, VoteWarpByWarp) {
  const std::vector<int> votes =
      run([](int* out) { out[threadIdx.x] = __ballot_sync(kAllLanes, threadIdx.x % 30 == 3); }, 64);
  EXPECT_EQ(votes[0], 1 << 3);
  EXPECT_EQ(static_cast<unsigned>(votes[32]), 1U << 1 | 1U << 31);
}

TEST_F(Threads, FailAtDifferentBarriers) {
  const auto kernel = [](int*) {
    if (threadIdx.x < 40) {
      __syncthreads();
    }
    __syncthreads();
  };
  EXPECT_DEATH(run_and_die(kernel, 64, pinned_), "error 719: .*divergent barrier: .*threads_test");
}

TEST_F(Threads, FailIfAMaskNamesALaneThatWaitsElsewhere) {
  const auto kernel = [](int*) {
    if (threadIdx.x < 16) {
      __shfl_xor_sync(kAllLanes, 0, 1);
    }
    __syncthreads();
  };
  EXPECT_DEATH(run_and_die(kernel, 32, pinned_), "error 719: .*divergent warp");
}

__global__ void clear_vector(int* out) { *reinterpret_cast<uint4*>(out) = {}; }

TEST_F(Threads, FailOnAMisalignedVector) {
  run(clear_vector, 1);
  EXPECT_DEATH(run_and_die(clear_vector, 1, device_ + 2),
               "error 716: clear_vector, block .0, 0, 0.: a misaligned access at .*threads_test");
}

TEST_F(Threads, FailIfStaticAndDynamicSharedMemoryTogetherAreTooMuch) {
  launch(mirror<true>, 1, 4, 44 << 10, pinned_);
  EXPECT_EQ(cudaStreamSynchronize(stream_), cudaSuccess);
  EXPECT_DEATH(run_and_die(mirror<true>, 4, pinned_, (44 << 10) + 1), "error 701: .*49153 bytes");
}

using Sanitizer = Cuda;

__global__ void read_own(int* in) {
  __syncthreads();
  [[maybe_unused]] const volatile int value = in[threadIdx.x];
}

TEST_F(Sanitizer, StopsAReadPastAnAllocation) {
  EXPECT_DEATH(run_and_die(read_own, 32, device_ + kInts - 32), "error 0");
  EXPECT_DEATH(run_and_die(read_own, 33, device_ + kInts - 32), "AddressSanitizer.*read_own");
}

TEST_F(Sanitizer, StopsAReadPastAGrantedOperand) {
  emulator::restrict_to_grants(device_);
  const emulator::Grants grants;
  emulator::Grants::add(std::as_bytes(std::span(device_ + 8, 5)));
  EXPECT_DEATH(run_and_die(read_own, 5, device_ + 8), "error 0");
  EXPECT_DEATH(run_and_die(read_own, 6, device_ + 8), "AddressSanitizer.*read_own");
}

TEST_F(Sanitizer, StopsAReadOfAnotherDevice) {
  int* foreign = nullptr;
  cudaSetDevice(1);
  cudaMalloc(&foreign, sizeof(int));
  cudaSetDevice(0);
  EXPECT_DEATH(run_and_die(read_own, 1, foreign), "AddressSanitizer.*read_own");
  cudaFree(foreign);
}

TEST_F(Sanitizer, StopsTheHostFromReadingDeviceMemory) {
  EXPECT_DEATH(pinned_[0] = device_[0], "AddressSanitizer");
}

TEST_F(Sanitizer, StopsAWritePastSharedMemory) {
  const auto past_static = [](int* out) {
    __shared__ int tile[32];
    tile[threadIdx.x] = 1;
    *out = tile[0];
  };
  const auto past_dynamic = [](int*) {
    DYNAMIC_SHARED(bytes);
    bytes[threadIdx.x] = 1;
  };
  EXPECT_DEATH(run_and_die(past_static, 33, pinned_), "global-buffer-overflow");
  EXPECT_DEATH(run_and_die(past_dynamic, 33, pinned_, 32), "heap-buffer-overflow");
}

}  // namespace
