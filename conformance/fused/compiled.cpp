#include "fused/compiled.hpp"

#include <algorithm>
#include <utility>

namespace tenon::conformance {

DescribedKernels::DescribedKernels(std::span<const FusedTrial> trials) {
  for (const FusedTrial& trial : trials) {
    for (const FusedKernel& kernel : trial.schedule.kernels) {
      kernels_.push_back(describe(kernel, trial.schedule));
    }
  }
}

const TenonFusedKernel* DescribedKernels::describe(const FusedKernel& kernel,
                                                   const detail::Schedule& schedule) {
  Description& made = descriptions_.emplace_back(Description{kernel});
  for (const int32_t array : operands_of(kernel)) {
    const auto [dtype, length] = schedule.arrays[array];
    made.operands.push_back({sizeof(TenonFusedOperand), static_cast<uint32_t>(dtype), length});
  }
  for (const TenonFusedOperand& operand : made.operands) {
    made.operand_pointers.push_back(&operand);
  }
  for (FusedKernel::Step& step : made.source.steps) {
    step.fields.strides = step.strides.empty() ? nullptr : step.strides.data();
    made.step_pointers.push_back(&step.fields);
  }
  made.raw = {.struct_size = sizeof(TenonFusedKernel),
              .input_count = static_cast<uint32_t>(kernel.inputs.size()),
              .output_count = static_cast<uint32_t>(kernel.outputs.size()),
              .step_count = static_cast<uint32_t>(kernel.steps.size()),
              .operands = made.operand_pointers.data(),
              .steps = made.step_pointers.data()};
  return &made.raw;
}

void DescribedKernels::spoil() {
  // With values that keep a late reader inside its buffers, so that it is wrong and does not crash.
  for (Description& description : descriptions_) {
    for (FusedKernel::Step& step : description.source.steps) {
      std::ranges::fill(step.strides, 0);
      step.fields.count = std::min<int64_t>(step.fields.count, 1);
      step.fields.value.as.i = 0;
    }
    for (TenonFusedOperand& operand : description.operands) {
      operand.length = 1;
    }
  }
}

CompiledTrials::CompiledTrials(RawDevice& device, const TenonCompileTable& table,
                               std::span<const FusedTrial> trials)
    : device_(device), table_(table), described_(trials) {
  const std::span<const TenonFusedKernel* const> kernels = described_.get();
  std::vector<void*> all(kernels.size());
  const TenonStatus code = table.compile(device.handle, kernels.size(), kernels.data(), all.data());
  if (code == TENON_DECLINED) {
    const std::string reason = detail::take_message(code);
    if (reason.empty()) {
      reject("`compile` returned TENON_DECLINED without a reason");
    }
    cannot_tell("`compile` declined: " + reason);
  }
  RawDevice::check(code, "compile");
  auto next = all.begin();
  for (const FusedTrial& trial : trials) {
    handles_.emplace_back(next, next + std::ssize(trial.schedule.kernels));
    next += std::ssize(trial.schedule.kernels);
  }
}

CompiledTrials::~CompiledTrials() {
  for (size_t trial = 0; trial < handles_.size(); ++trial) {
    release(trial);
  }
}

std::span<void* const> CompiledTrials::handles(size_t trial) const {
  return std::ranges::count(handles_[trial], nullptr) == 0 ? handles_[trial]
                                                           : std::span<void* const>();
}

void CompiledTrials::release(size_t trial) {
  for (void* handle : std::exchange(handles_[trial], {})) {
    if (handle != nullptr && table_.release != nullptr) {
      table_.release(device_.handle, handle);
    }
  }
}

Status FusedLaunch::run(const TenonCompileTable& table, void* handle, TenonStream* stream) {
  const uint64_t alignment = device_.info.alignment;
  pointers_.clear();
  for (const Place& place : places_) {
    Descriptor& made = descriptors_[pointers_.size()];
    const uint64_t size = element_size(place.dtype);
    made.shape = place.length;
    made.stride = 1;
    made.raw = {
        .struct_size = sizeof(TenonTensor),
        .flags = TENON_TENSOR_CONTIGUOUS,
        .dtype = static_cast<uint16_t>(place.dtype),
        .dl = {.data = place.buffer,
               .device = {static_cast<DLDeviceType>(device_.info.dl_device_type), device_.index},
               .ndim = 1,
               .dtype = detail::to_dlpack(place.dtype),
               .shape = &made.shape,
               .strides = &made.stride,
               .byte_offset = place.first * size},
        .buffer_bytes = (place.buffer_length * size + alignment - 1) / alignment * alignment};
    pointers_.push_back(&made.raw);
  }
  workspaces_.start_launch();
  call_ = {.struct_size = sizeof(TenonCall),
           .input_count = input_count_,
           .output_count = static_cast<uint32_t>(places_.size() - input_count_),
           .inputs = pointers_.data(),
           .outputs = pointers_.data() + input_count_,
           .host = &detail::host_services,
           .device = device_.handle,
           .stream = stream,
           .plan = handle,
           .workspace =
               [](const TenonCall* call, uint64_t bytes, void** buffer, uint64_t* offset) {
                 return static_cast<Workspaces*>(call->host_data)->provide(bytes, buffer, offset);
               },
           .host_data = &workspaces_,
           .op_name = "fused"};
  Status status = taken(table.run(&call_));
  // A late reader then starts in a guard band.
  for (Descriptor& descriptor : descriptors_) {
    descriptor.raw.dl.byte_offset = 0;
    descriptor.shape = 1;
  }
  return status;
}

}  // namespace tenon::conformance
