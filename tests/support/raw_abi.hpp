// Just enough of a host to call a plugin without core.
#pragma once

#include <dlfcn.h>
#include <tenon/plugin.h>

#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace tenon::raw {

using Ints = std::vector<int64_t>;

// What the plugin last passed to `fail` on this thread.
inline thread_local std::string message;

inline constexpr TenonHost host{
    .struct_size = sizeof(TenonHost),
    .abi_major = TENON_ABI_MAJOR,
    .abi_minor = TENON_ABI_MINOR,
    .fail =
        [](TenonStatus status, const char* text) {
          message = text;
          return status;
        },
    .log = [](int32_t, const char*) {},
    .thread_count = [] { return 1; },
};

// `path` is relative to the build folder.
inline const TenonPlugin& load(const char* path) {
  void* library = dlopen((std::string(TENON_BINARY_DIR "/") + path).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    throw std::runtime_error(dlerror());
  }
  const auto init =
      reinterpret_cast<decltype(&tenon_plugin_init)>(dlsym(library, "tenon_plugin_init"));
  const TenonPlugin* plugin = nullptr;
  if (init(&host, &plugin) != TENON_OK) {
    throw std::runtime_error(message);
  }
  return *plugin;
}

inline const TenonKernel& kernel(const TenonPlugin& plugin, uint32_t op) {
  for (const TenonKernel& entry : std::span(plugin.kernels, plugin.kernel_count)) {
    if (entry.op == op) {
      return entry;
    }
  }
  throw std::runtime_error("no kernel for op " + std::to_string(op));
}

// Describes elements of a buffer that someone else owns. Empty strides mean contiguous.
struct Operand {
  uint16_t dtype;
  void* buffer;
  uint64_t buffer_bytes;
  Ints shape;
  Ints strides;
  int64_t offset = 0;

  Operand view(const Ints& new_shape, const Ints& new_strides = {}, int64_t new_offset = 0) const {
    return {dtype, buffer, buffer_bytes, new_shape, new_strides, new_offset};
  }
};

// A TenonCall, and all that it points to. T is the first operand's dtype, but for copy and where.
class Call : public TenonCall {
 public:
  Call(const TenonKernel& entry, const std::vector<Operand>& in, const std::vector<Operand>& out,
       std::vector<TenonAttr> attributes = {})
      : TenonCall{sizeof(TenonCall), entry.op}, operands_(in), attrs_(std::move(attributes)) {
    operands_.insert(operands_.end(), out.begin(), out.end());
    tensors_.reserve(operands_.size());
    for (Operand& operand : operands_) {
      pointers_.push_back(&tensors_.emplace_back(describe(operand)));
    }
    dtype = op == TENON_OP_COPY || op == TENON_OP_WHERE ? out[0].dtype : operands_[0].dtype;
    input_count = in.size();
    output_count = out.size();
    attr_count = attrs_.size();
    inputs = pointers_.data();
    outputs = pointers_.data() + in.size();
    attrs = attrs_.data();
    host = &raw::host;
    user_data = entry.user_data;
    op_name = "the op";
  }
  Call(const Call&) = delete;

  // Inputs first, then outputs.
  TenonTensor& tensor(size_t operand) { return tensors_[operand]; }

 private:
  static TenonTensor describe(Operand& operand) {
    constexpr DLDataType types[] = {{kDLBool, 8, 1},   {kDLUInt, 8, 1},    {kDLInt, 8, 1},
                                    {kDLInt, 16, 1},   {kDLInt, 32, 1},    {kDLInt, 64, 1},
                                    {kDLFloat, 16, 1}, {kDLBfloat, 16, 1}, {kDLFloat, 32, 1},
                                    {kDLFloat, 64, 1}};
    const int rank = operand.shape.size();
    Ints row_major(rank, 1);
    for (int d = rank - 1; d > 0; --d) {
      row_major[d - 1] = row_major[d] * operand.shape[d];
    }
    if (operand.strides.empty()) {
      operand.strides = row_major;
    }
    const DLDataType type = types[operand.dtype];
    return {
        .struct_size = sizeof(TenonTensor),
        .flags = static_cast<uint16_t>(operand.strides == row_major ? TENON_TENSOR_CONTIGUOUS : 0),
        .dtype = operand.dtype,
        .dl = {operand.buffer,
               {kDLCPU, 0},
               rank,
               type,
               operand.shape.data(),
               operand.strides.data(),
               static_cast<uint64_t>(operand.offset * type.bits / 8)},
        .buffer_bytes = operand.buffer_bytes,
    };
  }

  std::vector<Operand> operands_;
  std::vector<TenonAttr> attrs_;
  std::vector<TenonTensor> tensors_;
  std::vector<const TenonTensor*> pointers_;
};

inline TenonAttr attr(int64_t value) { return {.kind = TENON_ATTR_INT, .as = {.i = value}}; }

// Refers to `values`, which must outlive the call.
inline TenonAttr list_attr(const Ints& values) {
  return {TENON_ATTR_INTS, static_cast<int32_t>(values.size()), {.ints = values.data()}};
}

}  // namespace tenon::raw
