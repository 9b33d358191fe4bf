// Where the emulated HIP differs from the emulated CUDA.
#include <gtest/gtest.h>
#include <hip/hip_runtime.h>

#include <array>

namespace {

using Results = std::array<uint64_t, 64>;

Results run(int device, void (*kernel)(uint64_t*)) {
  Results results{};
  uint64_t* out = nullptr;
  hipSetDevice(device);
  hipMalloc(&out, sizeof results);
  hipLaunchKernelGGL(kernel, 1, results.size(), 0, nullptr, out);
  hipMemcpyAsync(results.data(), out, sizeof results, hipMemcpyDeviceToHost, nullptr);
  hipFree(out);
  EXPECT_EQ(hipGetLastError(), hipSuccess);
  return results;
}

TEST(Hip, HasWarpsOf64OnOneDeviceAndOf32OnTheOther) {
  const auto last_lane = [](uint64_t* out) { out[threadIdx.x] = __shfl(threadIdx.x, 63); };
  EXPECT_EQ(run(0, last_lane)[0], 63U);
  EXPECT_EQ(run(1, last_lane)[0], 31U);
}

TEST(Hip, ExchangesAmongTheLanesThatArrive) {
  const Results results = run(0, [](uint64_t* out) {
    if (threadIdx.x >= 48) {
      out[threadIdx.x] = __ballot(1);
    }
    __syncthreads();
  });
  EXPECT_EQ(results[48], uint64_t{0xffff} << 48);
}

TEST(Hip, CountsAGridsThreadsIn32BitsAndHas64KiBOfSharedMemory) {
  const auto status = [](unsigned blocks, size_t shared) {
    hipLaunchKernelGGL(+[] {}, blocks, 1024, shared, nullptr);
    return hipGetLastError();
  };
  EXPECT_EQ(status(1 << 22, 0), hipErrorInvalidConfiguration);
  EXPECT_EQ(status(1, 64 << 10), hipSuccess);
  EXPECT_EQ(status(1, (64 << 10) + 1), hipErrorInvalidValue);
}

}  // namespace
