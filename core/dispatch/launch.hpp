// The call across the ABI.
#pragma once

#include <forward_list>

#include "dispatch/job.hpp"
#include "dispatch/observer.hpp"
#include "runtime/host_services.hpp"

namespace tenon::detail {

/// The descriptor of a number, with the shape of the op's output.
class NumberDescriptor {
 public:
  const TenonTensor* describe(Scalar value, DType dtype, const TenonTensor& output);

 private:
  TenonTensor descriptor_;
  int64_t element_;
};

/// What lasts for one kernel call.
struct Launch {
  DeviceState& device;
  StreamState& stream;
  std::forward_list<StorageRef> workspaces;
};

TenonStatus lend_workspace(const TenonCall* call, uint64_t bytes, void** buffer, uint64_t* offset);
TenonStatus run_with_plan(const TenonKernel& kernel, TenonCall& call, const Job& job);
/// Returns if the kernel only declined.
void handle_failure(TenonStatus status, const Job& job);
/// How many calls kernels have declined, or were passed over for, on this thread.
uint64_t decline_count();
void note_decline();

[[gnu::always_inline]] inline bool launch_unobserved(const TenonKernel& kernel, const Job& job) {
  const Call& call = job.call;
  DeviceState& device = job.device;
  Launch state{device, device.current_stream(), {}};
  const auto describe = [&](const TensorImpl& operand, Use use) {
    if (device.asynchronous) {
      device.allocator.note_use(*operand.storage, state.stream, use);
    }
    return &operand.descriptor;
  };

  std::array<const TenonTensor*, kMaxOutputs> outputs;
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    outputs[i] = describe(impl(call.out(i)), Use::write);
  }
  std::array<const TenonTensor*, kMaxInputs> inputs;
  std::array<NumberDescriptor, kMaxInputs> numbers;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    const Tensor& input = call.in(i);
    if (!input.defined()) {
      inputs[i] = nullptr;
    } else if (is_number(input)) {
      inputs[i] =
          numbers[i].describe(number_value(input), call.op.inputs[i].dtype.value_or(job.dtype),
                              impl(call.out()).descriptor);
    } else {
      inputs[i] = describe(impl(input), Use::read);
    }
  }

  TenonCall abi_call{.struct_size = sizeof(TenonCall),
                     .op = call.op.id,
                     .dtype = static_cast<uint32_t>(job.dtype),
                     .input_count = static_cast<uint32_t>(call.inputs.size()),
                     .output_count = static_cast<uint32_t>(call.outputs.size()),
                     .attr_count = static_cast<uint32_t>(call.attrs.size()),
                     .inputs = inputs.data(),
                     .outputs = outputs.data(),
                     .attrs = reinterpret_cast<const TenonAttr*>(call.attrs.data()),
                     .host = &host_services,
                     .device = device.handle,
                     .stream = state.stream.handle,
                     .user_data = kernel.user_data,
                     .plan = nullptr,
                     .workspace = lend_workspace,
                     .host_data = &state,
                     .op_name = blamed_for(call.op)};
  const TenonStatus status =
      kernel.prepare == nullptr ? kernel.run(&abi_call) : run_with_plan(kernel, abi_call, job);
  if (status != TENON_OK) [[unlikely]] {
    handle_failure(status, job);
  }
  return status == TENON_OK;
}

/// Calls a kernel that takes the job's operands. False if it declines.
[[gnu::always_inline]] inline bool launch(const TenonKernel& kernel, const Job& job) {
  if (Observer* const watching = observer()) [[unlikely]] {
    return watching->launch(kernel, job);
  }
  return launch_unobserved(kernel, job);
}

}  // namespace tenon::detail
