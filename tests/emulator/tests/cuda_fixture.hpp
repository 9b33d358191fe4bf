// A stream on the first emulated CUDA device, and memory that both sides can read.
#pragma once

#include <cuda_runtime.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <vector>

class Cuda : public testing::Test {
 protected:
  Cuda() {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    cudaSetDevice(0);
    cudaGetLastError();
    cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking);
    cudaHostAlloc(&pinned_, kInts * sizeof(int), cudaHostAllocMapped);
    cudaMalloc(&device_, kInts * sizeof(int));
    std::fill_n(pinned_, kInts, 0);
  }

  ~Cuda() override {
    cudaFreeHost(pinned_);
    cudaFree(device_);
    cudaStreamDestroy(stream_);
  }

  template <class Kernel, class... Arguments>
  cudaError_t launch(Kernel kernel, dim3 grid, dim3 block, size_t shared, Arguments... arguments) {
    const cudaLaunchConfig_t config{grid, block, shared, stream_, nullptr, 0};
    return cudaLaunchKernelEx(&config, kernel, arguments...);
  }

  /// Runs `kernel(pinned_)` as one block, and gives what it left there for each thread.
  std::vector<int> run(void (*kernel)(int*), unsigned threads) {
    EXPECT_EQ(launch(kernel, 1, threads, 0, pinned_), cudaSuccess);
    EXPECT_EQ(cudaStreamSynchronize(stream_), cudaSuccess);
    return {pinned_, pinned_ + threads};
  }

  /// A lost device stays lost, so a test of one ends its process, with the error as its last words.
  [[noreturn]] void run_and_die(void (*kernel)(int*), unsigned threads, int* argument,
                                size_t shared = 0) {
    launch(kernel, 1, threads, shared, argument);
    const cudaError_t error = cudaStreamSynchronize(stream_);
    std::fprintf(stderr, "error %d: %s\n", error, cudaGetErrorString(error));
    std::_Exit(1);
  }

  static constexpr int kInts = 1024;
  cudaStream_t stream_ = nullptr;
  int* pinned_ = nullptr;
  int* device_ = nullptr;
};
