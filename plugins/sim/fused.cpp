// The extension "tenon.compile". A real plugin's handle holds machine code; this one's, the steps.
#include "fused.hpp"

#include <tenon/sdk/view.hpp>

#include "device.hpp"
#include "interpreter.hpp"
#include "stream.hpp"

namespace tenon::sim {
namespace {

/// The elementwise primitives. The host decomposes the fused ops.
int32_t supports(uint32_t op, uint32_t dtype) {
  const bool is_elementwise = op == TENON_OP_COPY || (op >= TENON_OP_ADD && op <= TENON_OP_ERFC);
  return is_elementwise && std::ranges::any_of(kernels(), [&](const TenonKernel& kernel) {
           return kernel.op == op && dtype < 64 && (kernel.dtypes & TENON_DTYPE(dtype)) != 0;
         });
}

void compile(TenonDevice*, uint32_t count, const TenonFusedKernel* const* fused, void** handles) {
  // After a failure the host ignores the handles, so it gets none until all exist.
  std::vector<std::unique_ptr<Program>> programs;
  for (uint32_t i = 0; i < count; ++i) {
    programs.push_back(std::make_unique<Program>(*fused[i]));
  }
  for (uint32_t i = 0; i < count; ++i) {
    handles[i] = programs[i].release();
  }
}

void run_fused(const TenonCall* call) {
  struct Operand {
    std::shared_ptr<const Buffer> buffer;
    uint64_t byte_offset;
  };
  std::vector<Operand> operands;
  for (uint32_t i = 0; i < call->input_count + call->output_count; ++i) {
    const TenonTensor& tensor =
        i < call->input_count ? *call->inputs[i] : *call->outputs[i - call->input_count];
    const uint64_t first = tensor.dl.byte_offset;
    const uint64_t bytes = tensor.dl.shape[0] * sdk::element_size(tensor.dtype);
    operands.push_back({call->device->memory.find(tensor.dl.data, first, first + bytes), first});
  }
  // The handle outlives the work, and the call does not.
  const auto* program = static_cast<const Program*>(call->plan);
  call->stream->enqueue(call->op_name, [program, operands = std::move(operands)] {
    std::vector<void*> addresses;
    for (const Operand& operand : operands) {
      addresses.push_back(operand.buffer->bytes() + operand.byte_offset);
    }
    program->run(addresses);
  });
}

void fused_limits(TenonDevice*, TenonCompileLimits* limits) {
  limits->max_operands = 16;
  limits->max_recalled_bytes = 16 << 10;
  limits->parallelism = 64;
}

}  // namespace

const TenonCompileTable compile_table = {
    TENON_COMPILE_TABLE_HEADER,
    .supports = supports,
    .compile = sdk::guarded<compile>,
    .run = sdk::guarded<run_fused>,
    .release = [](TenonDevice*, void* handle) { delete static_cast<Program*>(handle); },
    .limits = fused_limits,
};

}  // namespace tenon::sim
