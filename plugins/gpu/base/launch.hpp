// Launching a kernel, and how it reports a bad value (KERNEL-7).
#pragma once

#include <type_traits>

#include "base/call.hpp"
#include "base/device.hpp"
#include "base/status.hpp"

namespace tenon::gpu {

/// The threads of a block, where nothing calls for another number.
constexpr int kBlock = 256;

struct Grid {
  dim3 blocks;
  dim3 threads = kBlock;
  size_t shared_bytes = 0;
};

/// A grid's first dimension. HIP counts its threads in 32 bits, so a kernel whose work may need
/// more blocks than this loops over it: `for (i = first_item(); i < count; i += item_step())`.
constexpr unsigned capped_blocks(int64_t blocks) {
  return static_cast<unsigned>(smaller<int64_t>(blocks, (1 << 22) - 1));
}

/// One thread for each item, as far as a grid goes.
inline Grid grid_for(int64_t items) { return {capped_blocks(ceil_div(items, kBlock))}; }

GPU_FUNCTION int64_t first_item() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }
GPU_FUNCTION int64_t item_step() { return int64_t{gridDim.x} * blockDim.x; }

/// At least this many blocks, however many that is, for a kernel that does not loop. Its blocks
/// find their numbers with `own_block`, which leaves y free.
inline dim3 whole_grid(int64_t blocks, int y = 1) {
  const int64_t layers = ceil_div(blocks, capped_blocks(blocks));
  return {static_cast<unsigned>(layers == 1 ? blocks : ceil_div(blocks, layers)),
          static_cast<unsigned>(y), static_cast<unsigned>(layers)};
}

inline Grid thread_for_each(int64_t items) { return {whole_grid(ceil_div(items, kBlock))}; }

GPU_FUNCTION int64_t own_block() { return uint64_t{blockIdx.z} * gridDim.x + blockIdx.x; }
GPU_FUNCTION int64_t own_item() { return own_block() * kBlock + threadIdx.x; }

/// Queues `kernel(arguments...)` on the call's stream.
template <class... Parameters>
void launch(const TenonCall& call, void (*kernel)(Parameters...), const Grid& grid,
            const std::type_identity_t<Parameters>&... arguments) {
  check(launch_natively<Parameters...>(kernel, grid.blocks, grid.threads, grid.shared_bytes,
                                       call.stream->native, arguments...),
        "LaunchKernel");
}

/// Needed before a launch with more than 48 KiB of dynamic shared memory.
template <class Kernel>
void allow_shared_bytes([[maybe_unused]] Kernel* kernel, [[maybe_unused]] int bytes) {
#ifndef TENON_GPU_HIP
  GPU_CALL(FuncSetAttribute, kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
#endif
}

/// A kernel's argument, through which it fails the next synchronisation of its stream.
class Reporter {
 public:
  explicit Reporter(const TenonCall& call) : slot_(call.stream->failures), op_name_(call.op_name) {}

  /// Whether `index` is in [0, size). Reports it if not.
  GPU_FUNCTION bool admits(int64_t index, int64_t size) const {
    if (static_cast<uint64_t>(index) < static_cast<uint64_t>(size)) {
      return true;
    }
    report(TENON_BAD_INDEX, index, size);
    return false;
  }

  GPU_FUNCTION void division_by_zero() const { report(TENON_DIVISION_BY_ZERO, 0, 0); }

 private:
  GPU_FUNCTION void report(TenonStatus status, int64_t index, int64_t size) const {
    if (atomicExch(slot_.claimed, 1U) == 0) {
      volatile FailureRecord* record = slot_.record;
      record->op_name = op_name_;
      record->index = index;
      record->size = size;
      __threadfence_system();
      record->status = status;
    }
  }

  FailureSlot slot_;
  const char* op_name_;
};

}  // namespace tenon::gpu
