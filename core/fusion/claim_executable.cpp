#include "fusion/claim_executable.hpp"

#include <tenon/determinism.hpp>

#include "dispatch/job.hpp"
#include "schedule/handles.hpp"

namespace tenon::detail::claiming {
namespace {

/// Whether an operand is where <tenon/extensions/graph.h> promises. An input of a compiled
/// function, for one, may be a view of something larger.
bool is_placed_as_promised(const Tensor& operand) {
  const DeviceState& device = *impl(operand).device;
  if (device.has_shaped_buffers()) {
    return is_whole(operand);
  }
  // Borrowed memory starts anywhere.
  const TenonTensor& tensor = impl(operand).descriptor;
  const uint64_t start = device.is_host_addressable()
                             ? reinterpret_cast<uintptr_t>(tenon_data(&tensor))
                             : tensor.dl.byte_offset;
  return start % device.info.alignment == 0;
}

class Executable final : public Task {
 public:
  Executable(DeviceState& device, const TenonGraphTable& table, void* handle, size_t input_count,
             std::string name)
      : device_(device),
        run_(table.run),
        input_count_(input_count),
        name_(std::move(name)),
        handle_(released_when_idle(device, handle, table.release)) {}

  std::string name() const override { return name_; }

  void run(std::span<const Tensor> operands) const override {
    std::vector<Tensor> passed(operands.begin(), operands.end());
    for (size_t i = 0; i < passed.size(); ++i) {
      if (!is_placed_as_promised(passed[i])) {
        passed[i] = allocate(device_, operands[i].dtype(), operands[i].sizes());
        if (i < input_count_) {
          copy_into(passed[i], operands[i]);
        }
      }
    }
    launch_handle(device_, run_, handle_.get(),
                  std::vector<TensorRef>(passed.begin(), passed.end()), input_count_, "a subgraph");
    for (size_t i = input_count_; i < passed.size(); ++i) {
      if (!passed[i].is_same(operands[i])) {
        copy_into(operands[i], passed[i]);
      }
    }
  }

 private:
  DeviceState& device_;
  TenonStatus (*run_)(const TenonCall* call);
  size_t input_count_;
  std::string name_;
  std::shared_ptr<void> handle_;
};

}  // namespace

uint32_t allowed_flags() {
  return (are_deterministic_algorithms_enabled() ? 0 : TENON_KERNEL_NONDETERMINISTIC) |
         (get_float32_matmul_precision() == "highest" ? 0 : TENON_KERNEL_REDUCED_PRECISION);
}

std::shared_ptr<const Task> make_executable(DeviceState& device, const TenonGraphTable& table,
                                            void* handle, size_t input_count, std::string name) {
  return std::make_shared<Executable>(device, table, handle, input_count, std::move(name));
}

}  // namespace tenon::detail::claiming
