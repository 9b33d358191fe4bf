// What every kernel needs from the ABI: failures, scratch memory and entries in the kernel table.
#pragma once

#include <tenon/plugin.h>

#include <cstddef>
#include <cstdint>
#include <vector>

namespace tenon_cpu {

// Set by tenon_plugin_init, before anything else runs.
inline const TenonHost* host = nullptr;

// Ends a kernel with `status`. The host already has the reason. Never thrown on a worker thread.
struct Failure {
  TenonStatus status;
};

[[noreturn]] void fail(TenonStatus status, const char* message);

// The status for the exception that is being handled.
TenonStatus status_of_exception() noexcept;

// A kernel that reports failure by throwing, as the ABI wants it.
template <void (*kernel)(const TenonCall&)>
TenonStatus guarded(const TenonCall* call) noexcept {
  try {
    kernel(*call);
    return TENON_OK;
  } catch (...) {
    return status_of_exception();
  }
}

// Memory that lasts until the kernel returns, aligned to a cache line. Only for the calling thread
// to ask for.
std::byte* workspace(const TenonCall& call, int64_t bytes);

// Equal pieces of memory, one for each thread, on the stack when they are small.
class Scratch {
 public:
  Scratch(const TenonCall& call, int threads, int64_t bytes_each)
      : stride_((bytes_each + 63) / 64 * 64),
        data_(stride_ * threads <= int64_t{sizeof small_} ? small_
                                                          : workspace(call, stride_ * threads)) {}
  Scratch(const Scratch&) = delete;

  template <class T = std::byte>
  T* of(int thread) const {
    return reinterpret_cast<T*>(data_ + thread * stride_);
  }

 private:
  alignas(64) std::byte small_[4096];
  int64_t stride_;
  std::byte* data_;
};

template <class T = std::byte>
T* data_of(const TenonTensor& tensor) {
  return static_cast<T*>(tenon_data(&tensor));
}

using KernelList = std::vector<TenonKernel>;

// Appends an entry that takes any strides, and returns it for the caller to complete.
TenonKernel& add_kernel(KernelList& kernels, uint32_t op, TenonDTypes dtypes,
                        TenonStatus (*run)(const TenonCall*), uint32_t flags = 0);

}  // namespace tenon_cpu
