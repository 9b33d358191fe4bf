// Faults that no single call shows: they need an optimizer's step, or a program's depth of queued
// work.
#include <atomic>
#include <vector>

#include "faults/runtime_parts.hpp"

namespace tenon::faults {
namespace {

/// Keeps a packed copy of each right-hand matrix until the host writes to its buffer or releases
/// it, and forgets that an optimizer's kernel can write there too.
void cache_weights() {
  using Packed = std::shared_ptr<std::vector<char>>;
  static auto& cache = *new Notes<Packed>;
  broken().allocator.release = [](auto* device, void* buffer) {
    cache.erase(buffer);
    good().allocator.release(device, buffer);
  };
  broken().allocator.upload = [](auto* device, auto* stream, void* buffer, auto... rest) {
    cache.erase(buffer);
    return good().allocator.upload(device, stream, buffer, rest...);
  };
  const auto multiply = [](TenonCall call, Run right) {
    TenonTensor weights = *call.inputs[1];
    const char* bytes = static_cast<char*>(weights.dl.data);
    const Packed packed = cache.get(bytes).value_or(
        std::make_shared<std::vector<char>>(bytes, bytes + weights.buffer_bytes));
    cache.set(bytes, packed);
    weights.dl.data = packed->data();
    std::vector<const TenonTensor*> inputs(call.inputs, call.inputs + call.input_count);
    inputs[1] = &weights;
    call.inputs = inputs.data();
    return right(call);
  };
  wrap(TENON_OP_MATMUL, multiply);
  wrap(TENON_OP_MATMUL_BIAS, multiply);
}

/// Launches past the end of its command buffer are lost, until a wait empties it.
void overflow_command_buffer() {
  static std::atomic<int> queued = 0;
  wrap(kEveryOp, [](const TenonCall& call, Run right) -> TenonStatus {
    return ++queued > 1024 ? TENON_OK : right(call);
  });
  broken().device.stream_synchronize = [](auto... arguments) {
    queued = 0;
    return good().device.stream_synchronize(arguments...);
  };
}

const Registration model_faults = {
    {.name = "packed_weights_outlive_a_step",
     .flags = "--op mlp",
     .message = "step 2: linear1 is the first tensor to differ",
     .install = cache_weights},
    {.name = "command_buffer_overflows",
     .flags = "--op transformer",
     .message = "FAILED model.transformer",
     .base = "sim",
     .install = overflow_command_buffer},
};

}  // namespace
}  // namespace tenon::faults
