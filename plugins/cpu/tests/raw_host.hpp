// Just enough of a host to call the plugin's kernels on contiguous arrays.
#pragma once

#include <dlfcn.h>
#include <tenon/plugin.h>

#include <atomic>
#include <cstdlib>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace tenon_cpu::test {

inline thread_local std::string last_failure;
inline std::atomic<int32_t> thread_count = 2;

inline const TenonHost host = {
    .struct_size = sizeof(TenonHost),
    .abi_major = TENON_ABI_MAJOR,
    .abi_minor = TENON_ABI_MINOR,
    .fail =
        [](TenonStatus status, const char* message) {
          last_failure = message;
          return status;
        },
    .log = [](int32_t, const char*) {},
    .thread_count = [] { return thread_count.load(); },
};

inline void check(TenonStatus status) {
  if (status != TENON_OK) {
    throw std::runtime_error(last_failure);
  }
}

inline const TenonPlugin& plugin() {
  static const TenonPlugin* loaded = [] {
    void* library = dlopen(TENON_CPU_PLUGIN, RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) {
      throw std::runtime_error(dlerror());
    }
    const auto init =
        reinterpret_cast<decltype(&tenon_plugin_init)>(dlsym(library, "tenon_plugin_init"));
    const TenonPlugin* tables = nullptr;
    check(init(&host, &tables));
    return tables;
  }();
  return *loaded;
}

// The workspace of a call, at its `host_data`.
using Blocks = std::vector<std::unique_ptr<void, void (*)(void*)>>;

inline TenonStatus workspace(const TenonCall* call, uint64_t bytes, void** buffer,
                             uint64_t* offset) {
  *buffer = std::aligned_alloc(64, (bytes + 63) / 64 * 64);
  *offset = 0;
  static_cast<Blocks*>(call->host_data)->emplace_back(*buffer, std::free);
  return TENON_OK;
}

struct Operand {
  uint16_t dtype;
  std::vector<int64_t> shape;
  const void* data;
};

// The op's last entry for the output's dtype, which declines nothing, with its plan.
class Kernel {
 public:
  // The last operand is the output.
  Kernel(uint32_t op, std::vector<Operand> operands, std::vector<TenonAttr> attrs = {})
      : operands_(std::move(operands)), attrs_(std::move(attrs)) {
    for (size_t i = 0; i < operands_.size(); ++i) {
      Operand& operand = operands_[i];
      const auto rank = static_cast<int32_t>(operand.shape.size());
      for (int64_t d = rank - 1, stride = 1; d >= 0; stride *= operand.shape[d--]) {
        strides_[i][d] = stride;
      }
      tensors_[i] = {sizeof(TenonTensor),
                     TENON_TENSOR_CONTIGUOUS,
                     operand.dtype,
                     {.data = const_cast<void*>(operand.data),
                      .ndim = rank,
                      .shape = operand.shape.data(),
                      .strides = strides_[i]}};
      pointers_[i] = &tensors_[i];
    }
    const uint32_t dtype = (op == TENON_OP_INT8_MATMUL ? operands_[0] : operands_.back()).dtype;
    for (const TenonKernel& entry : std::span(plugin().kernels, plugin().kernel_count)) {
      entry_ = entry.op == op && (entry.dtypes & TENON_DTYPE(dtype)) ? &entry : entry_;
    }
    call_ = {.struct_size = sizeof(TenonCall),
             .op = op,
             .dtype = dtype,
             .input_count = static_cast<uint32_t>(operands_.size() - 1),
             .output_count = 1,
             .attr_count = static_cast<uint32_t>(attrs_.size()),
             .inputs = pointers_,
             .outputs = pointers_ + operands_.size() - 1,
             .attrs = attrs_.data(),
             .host = &host,
             .user_data = entry_->user_data,
             .workspace = workspace};
    if (entry_->prepare) {
      check(entry_->prepare(&call_, &call_.plan));
    }
  }
  Kernel(const Kernel&) = delete;

  ~Kernel() {
    if (call_.plan) {
      entry_->release_plan(nullptr, call_.plan);
    }
  }

  void run() const {
    Blocks blocks;
    TenonCall call = call_;
    call.host_data = &blocks;
    check(entry_->run(&call));
  }

 private:
  std::vector<Operand> operands_;
  std::vector<TenonAttr> attrs_;
  int64_t strides_[4][TENON_MAX_RANK];
  TenonTensor tensors_[4];
  const TenonTensor* pointers_[4];
  const TenonKernel* entry_ = nullptr;
  TenonCall call_;
};

}  // namespace tenon_cpu::test
