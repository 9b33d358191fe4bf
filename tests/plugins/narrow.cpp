// Primitives that accept as little as the ABI lets them, and fail if the host gives them more: all
// but `copy` take only contiguous, 16-byte aligned operands of up to 3 dimensions in a few dtypes.
// matmul needs a plan and a workspace, and exp declines more than 1000 elements.
#include <cstring>
#include <map>
#include <mutex>

#include "fixture.hpp"
#include "host_memory.hpp"
#include "promises.hpp"

namespace fixture {
namespace {

constexpr uint64_t device_alignment = 64;

// What a plan was made for.
using Plan = std::vector<int64_t>;

struct State {
  const TenonAllocatorTable* memory = tenon::reference::host_memory(host);
  std::vector<TenonKernel> kernels;
  std::mutex mutex;
  std::map<void*, uint64_t> buffer_sizes;
  std::map<void*, Plan> plans;
};
State* state;

TenonStatus describe(int32_t, TenonDeviceInfo* info) {
  info->flags = TENON_DEVICE_HOST_ADDRESSABLE;
  info->alignment = device_alignment;
  std::strcpy(info->name, "Test device with narrow kernels");
  return TENON_OK;
}

TenonStatus allocate(TenonDevice* device, const TenonAllocation* request, void** buffer) {
  return guarded([&] {
    ++counts.allocate_calls;
    require(request->alignment == device_alignment, "a request is not at the device's alignment");
    require(request->bytes > 0 && request->bytes % device_alignment == 0,
            "a request's size is not a positive multiple of the alignment");
    const TenonStatus status = state->memory->allocate(device, request, buffer);
    if (status == TENON_OK) {
      const std::lock_guard lock(state->mutex);
      state->buffer_sizes[*buffer] = request->bytes;
      ++counts.buffers;
      counts.buffer_bytes += request->bytes;
    }
    return status;
  });
}

void release(TenonDevice* device, void* buffer) {
  const std::lock_guard lock(state->mutex);
  if (const auto entry = state->buffer_sizes.extract(buffer)) {
    --counts.buffers;
    counts.buffer_bytes -= entry.mapped();
    state->memory->release(device, buffer);
  } else {
    host->log(TENON_LOG_ERROR, "narrow: the host released a buffer that is not alive");
  }
}

uint64_t size_of(void* buffer) {
  const std::lock_guard lock(state->mutex);
  const auto found = state->buffer_sizes.find(buffer);
  require(found != state->buffer_sizes.end(), "a handle is not a live buffer of this device");
  return found->second;
}

std::vector<const TenonTensor*> operands(const TenonCall& call) {
  std::vector<const TenonTensor*> all(call.inputs, call.inputs + call.input_count);
  all.insert(all.end(), call.outputs, call.outputs + call.output_count);
  return all;
}

Plan plan_for(const TenonCall& call) {
  Plan plan{call.op, call.dtype};
  for (const TenonTensor* operand : operands(call)) {
    const DLTensor& dl = operand->dl;
    plan.insert(plan.end(), {operand->dtype, dl.ndim});
    for (int d = 0; d < dl.ndim; ++d) {
      plan.insert(plan.end(), {dl.shape[d], dl.shape[d] == 1 ? 0 : dl.strides[d]});
    }
  }
  return plan;
}

TenonStatus prepare(const TenonCall* call, void** plan) {
  return guarded([&] {
    // Handles are never reused, so that a released plan cannot pass for a newer one.
    *plan = reinterpret_cast<void*>(++counts.prepare_calls);
    const std::lock_guard lock(state->mutex);
    state->plans.emplace(*plan, plan_for(*call));
    ++counts.plans;
    return TENON_OK;
  });
}

void release_plan(TenonDevice*, void* plan) {
  const std::lock_guard lock(state->mutex);
  if (state->plans.erase(plan) != 0) {
    --counts.plans;
  } else {
    host->log(TENON_LOG_ERROR, "narrow: the host released a plan that is not alive");
  }
}

void check_plan(const TenonCall& call) {
  const std::lock_guard lock(state->mutex);
  const auto found = state->plans.find(call.plan);
  require(found != state->plans.end(), "the call has no live plan");
  require(found->second == plan_for(call), "the plan was made for other shapes, strides or dtypes");
}

// Computes the product in the workspace, then moves it to the output.
TenonStatus matmul(const TenonCall& call, const TenonKernel& reference) {
  check_plan(call);
  TenonTensor scratch = *call.outputs[0];
  const uint64_t bytes = tenon_numel(&scratch) * (scratch.dl.dtype.bits / 8);
  const TenonStatus granted =
      call.workspace(&call, bytes, &scratch.dl.data, &scratch.dl.byte_offset);
  if (granted != TENON_OK) {
    return granted;
  }
  scratch.buffer_bytes = size_of(scratch.dl.data);
  require(scratch.dl.byte_offset % device_alignment == 0, "the workspace is misaligned");

  // The workspace is held to all that an output is.
  const TenonTensor* outputs[] = {&scratch, call.outputs[0]};
  TenonCall inner = call;
  inner.outputs = outputs;
  inner.output_count = 2;
  check_promises(inner, reference, false);
  inner.output_count = 1;
  const TenonStatus status = reference.run(&inner);
  std::memcpy(tenon_data(call.outputs[0]), tenon_data(&scratch), bytes);
  return status;
}

TenonStatus run(const TenonCall* call) {
  return guarded([&] {
    const auto* declared = static_cast<const TenonKernel*>(call->user_data);
    require(declared != nullptr, "the call lacks the kernel's user_data");
    // NOLINTNEXTLINE(clang-analyzer-core.NullPointerArithm): require has thrown for null
    const TenonKernel& reference = primitives()[declared - state->kernels.data()];
    require(call->device == nullptr && call->stream == nullptr, "the device or stream is not NULL");
    // The reference entries take scalars for just the elementwise ops.
    check_promises(*call, *declared, (reference.flags & TENON_KERNEL_SCALARS) != 0);
    for (const TenonTensor* operand : operands(*call)) {
      require(operand->buffer_bytes == size_of(operand->dl.data),
              "an operand's buffer_bytes is not the size of its buffer");
    }
    if (call->op == TENON_OP_MATMUL) {
      return matmul(*call, reference);
    }
    require(call->plan == nullptr, "a kernel without `prepare` was given a plan");
    if (call->op == TENON_OP_EXP && tenon_numel(call->outputs[0]) > 1000) {
      return host->fail(TENON_DECLINED, "exp takes at most 1000 elements");
    }
    return reference.run(call);
  });
}

TenonKernel narrowed(const TenonKernel& reference) {
  TenonKernel kernel{TENON_KERNEL(reference.op, reference.dtypes, run)};
  if (kernel.op == TENON_OP_COPY) {
    kernel.layout = TENON_LAYOUT_STRIDED;
    return kernel;
  }
  const bool takes_bool = kernel.op == TENON_OP_WHERE || kernel.op == TENON_OP_FILL ||
                          kernel.op == TENON_OP_BITWISE_AND || kernel.op == TENON_OP_BITWISE_OR ||
                          kernel.op == TENON_OP_BITWISE_XOR;
  kernel.dtypes &= TENON_DTYPE(TENON_FLOAT32) | TENON_DTYPE(TENON_FLOAT64) |
                   TENON_DTYPE(TENON_INT32) | TENON_DTYPE(TENON_INT64) |
                   (takes_bool ? TENON_DTYPE(TENON_BOOL) : 0);
  kernel.max_rank = 3;
  kernel.alignment = 16;
  if (kernel.op == TENON_OP_MATMUL) {
    kernel.prepare = prepare;
    kernel.release_plan = release_plan;
  }
  return kernel;
}

const TenonPlugin* make_plugin() {
  state = new State;
  for (const TenonKernel& reference : primitives()) {
    state->kernels.push_back(narrowed(reference));
  }
  for (TenonKernel& kernel : state->kernels) {
    kernel.user_data = &kernel;
  }
  static constexpr TenonDeviceTable device{TENON_DEVICE_TABLE_HEADER, .count = count<1>,
                                           .describe = describe};
  static TenonAllocatorTable allocator = *state->memory;
  allocator.allocate = allocate;
  allocator.release = release;
  static const TenonPlugin plugin{
      TENON_PLUGIN_HEADER,      .kernel_count = static_cast<uint32_t>(state->kernels.size()),
      .name = "narrow",         .device = &device,
      .allocator = &allocator,  .kernels = state->kernels.data(),
      .extensions = extensions,
  };
  return &plugin;
}

}  // namespace
}  // namespace fixture

TenonStatus tenon_plugin_init(const TenonHost* host, const TenonPlugin** plugin) {
  fixture::host = host;
  return fixture::guarded([&] {
    static const TenonPlugin* const tables = fixture::make_plugin();
    *plugin = tables;
    return TENON_OK;
  });
}
