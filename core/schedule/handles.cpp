#include "schedule/handles.hpp"

#include "dispatch/launch.hpp"
#include "runtime/idle.hpp"

namespace tenon::detail {

std::shared_ptr<void> released_when_idle(DeviceState& device, void* handle,
                                         void (*release)(TenonDevice* device, void* handle)) {
  return {handle, [&device, release](void* unused) {
            if (!device.is_shut_down()) {
              release_when_idle(device, unused, release);
            }
          }};
}

void launch_handle(DeviceState& device, TenonStatus (*run)(const TenonCall* call), void* handle,
                   std::span<const TensorRef> operands, size_t input_count, const char* name) {
  Launch state{device, device.current_stream(), {}};
  std::array<const TenonTensor*, 32> few;
  std::vector<const TenonTensor*> many(operands.size() > few.size() ? operands.size() : 0);
  const TenonTensor** const descriptors = many.empty() ? few.data() : many.data();
  for (size_t i = 0; i < operands.size(); ++i) {
    const TensorImpl& operand = impl(operands[i]);
    if (device.asynchronous) {
      device.allocator.note_use(*operand.storage, state.stream,
                                i < input_count ? Use::read : Use::write);
    }
    descriptors[i] = &operand.descriptor;
  }
  const TenonCall call{.struct_size = sizeof(TenonCall),
                       .input_count = static_cast<uint32_t>(input_count),
                       .output_count = static_cast<uint32_t>(operands.size() - input_count),
                       .inputs = descriptors,
                       .outputs = descriptors + input_count,
                       .host = &host_services,
                       .device = device.handle,
                       .stream = state.stream.handle,
                       .plan = handle,
                       .workspace = lend_workspace,
                       .host_data = &state,
                       .op_name = name};
  if (const TenonStatus status = run(&call); status != TENON_OK) [[unlikely]] {
    throw_failure(status, fmt::format("{} on {}", name, device.label));
  }
}

}  // namespace tenon::detail
