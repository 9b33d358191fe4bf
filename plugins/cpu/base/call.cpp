#include "base/call.hpp"

#include <exception>
#include <new>

namespace tenon_cpu {

void fail(TenonStatus status, const char* message) { throw Failure{host->fail(status, message)}; }

TenonStatus status_of_exception() noexcept {
  try {
    throw;
  } catch (const Failure& failure) {
    return failure.status;
  } catch (const std::bad_alloc&) {
    return host->fail(TENON_OUT_OF_MEMORY, "the process's heap is exhausted");
  } catch (const std::exception& error) {
    return host->fail(TENON_FAILED, error.what());
  } catch (...) {
    return host->fail(TENON_FAILED, "an exception of unknown type");
  }
}

std::byte* workspace(const TenonCall& call, int64_t bytes) {
  void* buffer = nullptr;
  uint64_t offset = 0;
  if (const TenonStatus status = call.workspace(&call, bytes, &buffer, &offset)) {
    throw Failure{status};
  }
  return static_cast<std::byte*>(buffer) + offset;
}

TenonKernel& add_kernel(KernelList& kernels, uint32_t op, TenonDTypes dtypes,
                        TenonStatus (*run)(const TenonCall*), uint32_t flags) {
  return kernels.emplace_back(
      TenonKernel{TENON_KERNEL(op, dtypes, run), .layout = TENON_LAYOUT_STRIDED, .flags = flags});
}

}  // namespace tenon_cpu
