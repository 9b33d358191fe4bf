#include "checks/raw_call.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "checks/verdict.hpp"
#include "runtime/host_services.hpp"
#include "tensor/tensor_impl.hpp"

namespace tenon::conformance {
namespace {

/// Guards need an image of it on the host.
constexpr uint64_t kLargestGuardedWorkspace = uint64_t{1} << 30;

/// A descriptor with all that it points at, which is spoilt once the call has returned (ABI-5).
struct Descriptor {
  Descriptor(const HostOperand& operand, const Tensor& tensor, const DeviceState& device)
      : shape(operand.placement.shape), strides(operand.placement.strides) {
    const DType dtype = operand.placement.dtype;
    raw = {.struct_size = sizeof raw,
           .dtype = static_cast<uint16_t>(dtype),
           .dl = {.device = device.dl_device,
                  .ndim = static_cast<int32_t>(shape.size()),
                  .dtype = detail::to_dlpack(dtype),
                  .shape = shape.data(),
                  .strides = strides.data()}};
    if (operand.layout == Layout::number) {
      std::memcpy(&scalar, operand.values.address(0), element_size(dtype));
      std::ranges::fill(strides, 0);
      raw.flags = TENON_TENSOR_SCALAR;
      raw.dl.data = &scalar;
      raw.dl.device = {kDLCPU, 0};
      raw.buffer_bytes = element_size(dtype);
    } else if (tensor.defined()) {
      const detail::TensorImpl& source = detail::impl(tensor);
      raw.flags = tensor.is_contiguous() ? TENON_TENSOR_CONTIGUOUS : 0;
      raw.dl.data = source.storage->buffer;
      raw.dl.byte_offset = source.storage->offset + source.offset * element_size(dtype);
      raw.buffer_bytes = source.storage->buffer_bytes;
    }
    raw.flags |= 1 << 15;  // stands for a flag of a later version (ABI-2)
  }
  ~Descriptor() {
    explicit_bzero(shape.data(), shape.size() * sizeof(int64_t));
    explicit_bzero(strides.data(), strides.size() * sizeof(int64_t));
    *static_cast<volatile uint64_t*>(&scalar) = ~scalar;
  }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  Shape shape;
  Shape strides;
  uint64_t scalar = 0;
  TenonTensor raw;
};

/// A copy of a call's attributes, which is spoilt likewise.
struct Attributes {
  /// Those in the mask `hidden` become TENON_ATTR_NONE.
  Attributes(detail::Attrs attrs, uint32_t hidden) : raw(attrs.size()) {
    for (size_t i = 0; i < attrs.size(); ++i) {
      if ((hidden >> i & 1) == 0) {
        raw[i] = std::bit_cast<TenonAttr>(attrs[i]);
      }
      if (raw[i].kind == TENON_ATTR_INTS) {
        raw[i].as.ints = lists.emplace_back(attrs[i].list().vec()).data();
      }
    }
  }
  ~Attributes() {
    for (Shape& list : lists) {
      std::ranges::for_each(list, [](volatile int64_t& entry) { entry = 1; });
    }
    std::ranges::for_each(raw, [](TenonAttr& attr) { explicit_bzero(&attr, sizeof attr); });
  }
  Attributes(const Attributes&) = delete;
  Attributes& operator=(const Attributes&) = delete;

  std::vector<TenonAttr> raw;
  std::deque<Shape> lists;
};

}  // namespace

Status taken(TenonStatus code) {
  return {code, code == TENON_OK ? "" : detail::take_failure(code)};
}

std::string describe(const Status& status) {
  constexpr std::array names = {"OK",          "FAILED",           "DECLINED",    "OUT_OF_MEMORY",
                                "BAD_INDEX",   "DIVISION_BY_ZERO", "DEVICE_LOST", "NOT_READY",
                                "DOES_NOT_FIT"};
  const std::string name = static_cast<size_t>(status.code) < names.size()
                               ? fmt::format("TENON_{}", names[status.code])
                               : fmt::format("status {}", status.code);
  return status.message.empty() ? name : fmt::format("{} ({})", name, status.message);
}

RawCall::RawCall(DeviceState& device, const TenonKernel& kernel, DType dtype, detail::Attrs attrs)
    : device_(device),
      kernel_(kernel),
      op_(*detail::find_op(kernel.op)),
      attrs_(attrs),
      call_{.struct_size = sizeof(TenonCall),
            .op = kernel.op,
            .dtype = static_cast<uint32_t>(dtype),
            .attr_count = static_cast<uint32_t>(attrs.size()),
            .host = &detail::host_services,
            .device = device.handle,
            .stream = device.current_stream().handle,
            .user_data = kernel.user_data,
            .workspace = provide_workspace,
            .host_data = this,
            // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): an op's name ends in a NUL
            .op_name = op_.name.data()} {}

RawCall::RawCall(const RawCall& owner, TenonStream* stream)
    : device_(owner.device_),
      kernel_(owner.kernel_),
      op_(owner.op_),
      attrs_(owner.attrs_),
      call_(owner.call_),
      prepared_(true),
      owns_plan_(false) {
  call_.stream = stream;
  call_.host_data = this;
}

RawCall::~RawCall() {
  synchronize();
  if (prepared_ && owns_plan_ && kernel_.release_plan != nullptr) {
    kernel_.release_plan(device_.handle, call_.plan);
  }
}

Status RawCall::run(const HostOperands& operands, const Scene& scene) {
  const Status launched = launch(operands, scene);
  const Status finished = synchronize();
  if (finished.code != TENON_OK) {
    if (const Status again = synchronize(); again.code != TENON_OK) {
      reject("STREAM-3: a second stream_synchronize still returned {}", describe(again));
    }
    if (finished.message.find(op_.name) == std::string::npos) {
      reject("STREAM-3: the message of {} lacks the call's op_name, {}", describe(finished),
             op_.name);
    }
  }
  check_workspaces();
  workspaces_.clear();
  bare_workspaces_.clear();
  return launched.code != TENON_OK ? launched : finished;
}

Status RawCall::launch(const HostOperands& operands, const Scene& scene) {
  std::deque<Descriptor> descriptors;
  std::vector<const TenonTensor*> pointers;
  for (size_t i = 0; i < operands.inputs.size(); ++i) {
    const HostOperand& input = operands.inputs[i];
    pointers.push_back(input.layout == Layout::absent
                           ? nullptr
                           : &descriptors.emplace_back(input, scene.input(i), device_).raw);
  }
  for (size_t i = 0; i < operands.outputs.size(); ++i) {
    pointers.push_back(
        &descriptors.emplace_back(operands.outputs[i], scene.output(i), device_).raw);
  }
  return launch(pointers, operands.inputs.size());
}

Status RawCall::launch(std::span<const Tensor> inputs, std::span<const Tensor> outputs) {
  std::vector<const TenonTensor*> pointers;
  for (const std::span<const Tensor> tensors : {inputs, outputs}) {
    for (const Tensor& tensor : tensors) {
      pointers.push_back(tensor.defined() ? &detail::impl(tensor).descriptor : nullptr);
    }
  }
  return launch(pointers, inputs.size());
}

Status RawCall::launch(std::span<const TenonTensor* const> operands, size_t inputs) {
  TenonCall call = call_;
  call.input_count = inputs;
  call.output_count = operands.size() - inputs;
  call.inputs = operands.data();
  call.outputs = operands.data() + inputs;
  if (kernel_.prepare != nullptr && !prepared_) {
    const Attributes without_values(attrs_, op_.value_attrs);
    call.attrs = without_values.raw.data();
    if (const TenonStatus status = kernel_.prepare(&call, &call_.plan); status != TENON_OK) {
      return taken(status);
    }
    prepared_ = true;
    call.plan = call_.plan;
  }
  const Attributes attrs(attrs_, 0);
  call.attrs = attrs.raw.data();
  return taken(kernel_.run(&call));
}

Status RawCall::synchronize() const {
  return device_.asynchronous
             ? taken(device_.plugin.device.stream_synchronize(device_.handle, call_.stream))
             : Status{};
}

TenonStatus RawCall::provide_workspace(const TenonCall* call, uint64_t bytes, void** buffer,
                                       uint64_t* offset) {
  auto& self = *static_cast<RawCall*>(call->host_data);
  try {
    if (bytes > kLargestGuardedWorkspace) {
      require_room(self.device_, bytes);
      const Tensor& bare = self.bare_workspaces_.emplace_back(
          allocate_own(self.device_, kUInt8, {static_cast<int64_t>(bytes)}));
      if (!bare.defined()) {
        return detail::host_services.fail(TENON_OUT_OF_MEMORY, "no room for the workspace");
      }
      *buffer = detail::impl(bare).storage->buffer;
      *offset = 0;
      return TENON_OK;
    }
    const Placement all{kUInt8, {static_cast<int64_t>(bytes)}, {1}};
    GuardedMemory memory(self.device_,
                         {.dtype = kUInt8, .elements = all.end(), .own = true, .flat = true});
    // NaN in every floating-point dtype.
    std::memset(memory.image(), 0xff, bytes);
    memory.upload();
    const Tensor tensor = memory.tensor(all);
    *buffer = detail::impl(tensor).storage->buffer;
    *offset = detail::impl(tensor).storage->offset + detail::impl(tensor).offset;
    self.workspaces_.emplace_back(std::move(memory), all);
    return TENON_OK;
  } catch (const std::exception& error) {
    return detail::host_services.fail(TENON_OUT_OF_MEMORY, error.what());
  } catch (const Verdict& verdict) {
    return detail::host_services.fail(TENON_OUT_OF_MEMORY, verdict.message.c_str());
  }
}

void RawCall::check_workspaces() {
  for (auto& [memory, all] : workspaces_) {
    memory.accept(all);
    if (const std::optional<int64_t> change = memory.first_change()) {
      reject("KERNEL-3: a stray write at byte {} of a workspace of {} bytes{}", *change, all.end(),
             memory.starts_buffer(*change)
                 ? ", which is byte 0 of its buffer: is its offset ignored?"
                 : "");
    }
  }
}

}  // namespace tenon::conformance
