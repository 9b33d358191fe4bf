#include "rules/probe.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "runtime/host_services.hpp"

namespace tenon::conformance {
namespace {

constexpr size_t kFewKernels = 6;

}  // namespace

std::vector<Bytes> copy_of(const Results& results) {
  std::vector<Bytes> copies;
  for (const ByteView output : results) {
    copies.emplace_back(output.begin(), output.end());
  }
  return copies;
}

Probe::Probe(RawDevice& device, const Sample& of)
    : sample(of), device_(device), attr_values_(sample.op, sample.c) {
  for (const HostOperand& input : sample.inputs) {
    const HostArray& values = input.values;
    if (input.layout != Layout::absent) {
      operands_.push_back({values, input.layout == Layout::number
                                       ? nullptr
                                       : device.allocate(values.dtype, values.shape)});
    }
  }
  for (const HostArray& output : sample.outputs) {
    operands_.push_back({output, device.allocate(output.dtype, output.shape)});
  }
}

Probe::~Probe() {
  device_.drain();
  release_plan();
}

void Probe::write(TenonStream* stream) {
  for (const Operand& operand : operands_) {
    if (operand.buffer != nullptr) {
      RawDevice::check(device_.send(stream, operand.buffer, 0, operand.values.bytes), "upload");
    }
  }
}

void Probe::erase(TenonStream* stream) {
  for (const Operand& operand : operands_) {
    if (operand.buffer != nullptr) {
      device_.upload(stream, operand.buffer, 0, device_.host_memory(operand.values.bytes.size()));
    }
  }
}

void Probe::describe(Operand& operand) const {
  const HostArray& values = operand.values;
  const bool scalar = operand.buffer == nullptr;
  operand.shape = values.shape;
  operand.strides.assign(values.shape.size(), scalar ? 0 : 1);
  for (size_t d = values.shape.size() - 1; d > 0; --d) {
    operand.strides[d - 1] = operand.strides[d] * values.shape[d];
  }
  const uint64_t size = element_size(values.dtype);
  const uint64_t alignment = device_.info.alignment;
  std::memcpy(&operand.scalar, values.address(0), size);
  const DLDevice here{static_cast<DLDeviceType>(device_.info.dl_device_type), device_.index};
  operand.raw = {
      .struct_size = sizeof(TenonTensor),
      .flags = static_cast<uint16_t>(scalar ? TENON_TENSOR_SCALAR : TENON_TENSOR_CONTIGUOUS),
      .dtype = static_cast<uint16_t>(values.dtype),
      .dl = {.data = scalar ? &operand.scalar : operand.buffer,
             .device = scalar ? DLDevice{kDLCPU, 0} : here,
             .ndim = static_cast<int32_t>(values.shape.size()),
             .dtype = detail::to_dlpack(values.dtype),
             .shape = operand.shape.data(),
             .strides = operand.strides.data()},
      .buffer_bytes =
          scalar ? size : (values.bytes.size() + alignment - 1) / alignment * alignment};
}

void Probe::describe_call(TenonStream* stream, uint32_t hidden_attrs) {
  const size_t inputs = sample.inputs.size();
  pointers_.assign(inputs + sample.outputs.size(), nullptr);
  auto operand = operands_.begin();
  for (size_t i = 0; i < pointers_.size(); ++i) {
    if (i >= inputs || sample.inputs[i].layout != Layout::absent) {
      describe(*operand);
      pointers_[i] = &operand++->raw;
    }
  }
  const detail::Attrs attrs = attr_values_.get();
  attrs_.assign(attrs.size(), {});
  lists_.resize(attrs.size());
  for (size_t i = 0; i < attrs.size(); ++i) {
    if ((hidden_attrs >> i & 1) == 0) {
      attrs_[i] = std::bit_cast<TenonAttr>(attrs[i]);
    }
    if (attrs_[i].kind == TENON_ATTR_INTS) {
      lists_[i].assign(attrs[i].list().begin(), attrs[i].list().end());
      attrs_[i].as.ints = lists_[i].data();
    }
  }
  workspaces_.start_launch();
  call_ = {.struct_size = sizeof(TenonCall),
           .op = sample.op.id,
           .dtype = static_cast<uint32_t>(sample.c.dtype),
           .input_count = static_cast<uint32_t>(inputs),
           .output_count = static_cast<uint32_t>(sample.outputs.size()),
           .attr_count = static_cast<uint32_t>(attrs_.size()),
           .inputs = pointers_.data(),
           .outputs = pointers_.data() + inputs,
           .attrs = attrs_.data(),
           .host = &detail::host_services,
           .device = device_.handle,
           .stream = stream,
           .user_data = sample.kernel.user_data,
           .plan = plan_.value_or(nullptr),
           .workspace = provide_workspace,
           .host_data = this,
           // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): an op's name ends in a NUL
           .op_name = sample.op.name.data()};
}

Status Probe::prepare(TenonStream* stream) {
  if (sample.kernel.prepare == nullptr || plan_) {
    return {};
  }
  describe_call(stream, sample.op.value_attrs);
  void* plan = nullptr;
  const TenonStatus status = sample.kernel.prepare(&call_, &plan);
  if (status == TENON_OK) {
    plan_ = plan;
  }
  return taken(status);
}

void Probe::release_plan() {
  if (plan_ && sample.kernel.release_plan != nullptr) {
    sample.kernel.release_plan(device_.handle, *plan_);
  }
  plan_.reset();
}

Status Probe::launch(TenonStream* stream) {
  if (Status prepared = prepare(stream); prepared.code != TENON_OK) {
    return prepared;
  }
  describe_call(stream, 0);
  return taken(sample.kernel.run(&call_));
}

void Probe::spoil_call() {
  // With values that keep a late reader inside its buffers, so that it is wrong and does not crash.
  for (Operand& operand : operands_) {
    std::ranges::fill(operand.shape, 1);
    std::ranges::fill(operand.strides, 0);
    operand.scalar = 0;
  }
  for (size_t i = 0; i < attrs_.size(); ++i) {
    std::ranges::fill(lists_[i], 1);
    if (attrs_[i].kind != TENON_ATTR_INTS) {
      attrs_[i].as.i = 0;
    }
  }
}

Results Probe::read(TenonStream* stream) {
  Results results;
  for (size_t i = operands_.size() - sample.outputs.size(); i < operands_.size(); ++i) {
    results.push_back(
        device_.fetch(stream, operands_[i].buffer, 0, operands_[i].values.bytes.size()));
  }
  return results;
}

std::optional<Results> Probe::run(TenonStream* stream) {
  write(stream);
  device_.synchronize(stream);
  Status status = launch(stream);
  if (status.code == TENON_OK) {
    status = device_.try_synchronize(stream);
  }
  if (status.code == TENON_DECLINED) {
    return std::nullopt;
  }
  if (status.code != TENON_OK) {
    reject("{} ended with {}", sample.name(), conformance::describe(status));
  }
  Results results = read(stream);
  device_.synchronize(stream);
  return results;
}

void Probe::expect(const Results& got, const Results& expected, std::string_view when) const {
  for (size_t i = 0; i < got.size(); ++i) {
    if (std::ranges::equal(got[i], expected[i])) {
      continue;
    }
    if (std::ranges::equal(got[i], sample.outputs[i].bytes)) {
      reject("{}, {} did not write output {} in its turn", when, sample.name(), i);
    }
    if ((sample.kernel.flags & TENON_KERNEL_NONDETERMINISTIC) == 0) {
      reject("{}, {} gave another output {} than it does otherwise", when, sample.name(), i);
    }
  }
}

TenonStatus Probe::provide_workspace(const TenonCall* call, uint64_t bytes, void** buffer,
                                     uint64_t* offset) {
  return static_cast<Probe*>(call->host_data)->workspaces_.provide(bytes, buffer, offset);
}

KernelResults::KernelResults(RawDevice& device)
    : samples_(samples_of(device, Inputs::tensors, kFewKernels)) {
  TenonStream* stream = device.stream();
  for (const Sample& sample : samples_) {
    results_.push_back(copy_of(Probe(device, sample).run(stream).value_or(Results())));
  }
}

void KernelResults::expect_same(RawDevice& device, std::string_view when) const {
  device.expect_round_trip(when);
  TenonStream* stream = device.stream();
  for (size_t i = 0; i < samples_.size(); ++i) {
    Probe probe(device, samples_[i]);
    std::optional<Results> got;
    try {
      got = probe.run(stream);
    } catch (Verdict& verdict) {
      verdict.message = fmt::format("{}, {}", when, verdict.message);
      throw;
    }
    if (got && !results_[i].empty()) {
      probe.expect(*got, {results_[i].begin(), results_[i].end()}, when);
    }
  }
}

}  // namespace tenon::conformance
