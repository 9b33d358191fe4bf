// The entry point of an emulated plugin. It passes on the real plugin's tables, but tells the
// emulator each call's operands, so that AddressSanitizer reports any access beyond them.
#include <tenon/extensions/compile.h>

#include <string_view>
#include <vector>

#include "runtime/memory.hpp"

/// The plugin's own entry point, which the build renames.
extern "C" TenonStatus real_plugin_init(const TenonHost* host, const TenonPlugin** plugin);

namespace {

using emulator::Grants;

const TenonPlugin* real = nullptr;
thread_local const TenonCall* hosts_call = nullptr;

TenonStatus allocate(TenonDevice* device, const TenonAllocation* request, void** buffer) {
  const TenonStatus status = real->allocator->allocate(device, request, buffer);
  if (status == TENON_OK) {
    emulator::restrict_to_grants(*buffer);
  }
  return status;
}

/// From the operand's lowest element to its highest.
void grant(const TenonTensor* tensor) {
  if (tensor == nullptr || (tensor->flags & TENON_TENSOR_SCALAR) != 0) {
    return;
  }
  const int64_t size = tensor->dl.dtype.bits / 8;
  const auto* first = static_cast<const std::byte*>(tenon_data(tensor));
  const std::byte* last = first;
  for (int d = 0; d < tensor->dl.ndim; ++d) {
    const int64_t reach = (tensor->dl.shape[d] - 1) * tensor->dl.strides[d] * size;
    (reach < 0 ? first : last) += reach;
  }
  Grants::add({first, last + size});
}

TenonStatus workspace(const TenonCall* /*call*/, uint64_t bytes, void** buffer, uint64_t* offset) {
  const TenonStatus status = hosts_call->workspace(hosts_call, bytes, buffer, offset);
  if (status == TENON_OK) {
    Grants::add({static_cast<const std::byte*>(*buffer) + *offset, bytes});
  }
  return status;
}

/// The call as the real kernel, which is the user data, would have had it.
const TenonKernel& unwrap(TenonCall& call) {
  const auto& kernel = *static_cast<const TenonKernel*>(call.user_data);
  call.user_data = kernel.user_data;
  return kernel;
}

TenonStatus run_granted(const TenonCall* call, TenonStatus (*real_run)(const TenonCall*)) {
  const Grants grants;
  for (const TenonTensor* tensor : std::span(call->inputs, call->input_count)) {
    grant(tensor);
  }
  for (const TenonTensor* tensor : std::span(call->outputs, call->output_count)) {
    grant(tensor);
  }
  hosts_call = call;
  TenonCall inner = *call;
  inner.workspace = workspace;
  return real_run(&inner);
}

TenonStatus run(const TenonCall* call) {
  TenonCall inner = *call;
  return run_granted(&inner, unwrap(inner).run);
}

const TenonExtension* granting(const TenonExtension* extension) {
  if (std::string_view(extension->name) != TENON_COMPILE_NAME) {
    return extension;
  }
  static const auto& real_table = *reinterpret_cast<const TenonCompileTable*>(extension);
  static TenonCompileTable table = real_table;
  table.run = [](const TenonCall* call) { return run_granted(call, real_table.run); };
  return &table.header;
}

TenonStatus prepare(const TenonCall* call, void** plan) {
  TenonCall inner = *call;
  return unwrap(inner).prepare(&inner, plan);
}

}  // namespace

TenonStatus tenon_plugin_init(const TenonHost* host, const TenonPlugin** plugin) {
  if (const TenonStatus status = real_plugin_init(host, &real); status != TENON_OK) {
    return status;
  }
  static auto& kernels = *new std::vector<TenonKernel>;
  for (const TenonKernel& kernel : std::span(real->kernels, real->kernel_count)) {
    TenonKernel& wrapped = kernels.emplace_back(kernel);
    wrapped.user_data = const_cast<TenonKernel*>(&kernel);
    wrapped.run = run;
    wrapped.prepare = kernel.prepare != nullptr ? prepare : nullptr;
  }
  static TenonAllocatorTable allocator = *real->allocator;
  allocator.allocate = allocate;
  static auto& extensions = *new std::vector<const TenonExtension*>;
  for (const auto* extension = real->extensions; *extension != nullptr; ++extension) {
    extensions.push_back(granting(*extension));
  }
  extensions.push_back(nullptr);
  static TenonPlugin tables = *real;
  tables.extensions = extensions.data();
  tables.allocator = &allocator;
  tables.kernels = kernels.data();
  *plugin = &tables;
  return TENON_OK;
}
