#include "checks/scene.hpp"

#include <cstring>

#include "cases/variations.hpp"
#include "checks/verdict.hpp"
#include "tensor/tensor_impl.hpp"

namespace tenon::conformance {
namespace {

using detail::impl;

constexpr int64_t kGuardBytes = 512;
constexpr uint64_t kPatterns = 30;

/// For floats a signalling NaN: a read spreads it, and arithmetic in place changes its bits.
uint64_t poison(DType dtype, int pattern) {
  const uint64_t varied = 1 + pattern % kPatterns;
  switch (dtype) {
    case kFloat16:
      return 0x7d40 + varied;
    case kBFloat16:
      return 0x7fa0 + varied;
    case kFloat32:
      return 0x7fa5a540 + varied;
    case kFloat64:
      return 0x7ff5a5a5a5a5a540 + varied;
    default:
      return 0x5a5a5a5a5a5a5a40 + varied;
  }
}

Tensor allocate_memory(DeviceState& device, Buffers buffers, DType dtype, int64_t elements) {
  if (buffers == Buffers::cached) {
    return detail::allocate(device, dtype, {elements});
  }
  const uint64_t alignment = device.info.alignment;
  const uint64_t bytes = (elements * element_size(dtype) + alignment - 1) / alignment * alignment;
  if (bytes > device.info.max_allocation) {
    inapplicable("an operand is larger than the device's largest buffer");
  }
  const TenonAllocation request{
      .struct_size = sizeof request, .bytes = bytes, .alignment = alignment};
  void* buffer = nullptr;
  const TenonStatus status = device.plugin.allocator.allocate(device.handle, &request, &buffer);
  if (status == TENON_OUT_OF_MEMORY) {
    // Core's cache may hold all that there is.
    return detail::allocate(device, dtype, {elements});
  }
  device.check(status, "allocate");
  detail::StorageRef storage = detail::borrow_storage(device, nullptr, bytes, [&device, buffer] {
    device.plugin.allocator.release(device.handle, buffer);
  });
  // Set afterwards, since a handle need not be an address.
  storage->buffer = buffer;
  return detail::make_tensor(std::move(storage), dtype, {elements}, {1}, 0);
}

void write_storage(const Tensor& tensor, const Bytes& bytes) {
  const detail::Storage& storage = *impl(tensor).storage;
  DeviceState& device = *storage.device;
  if (!bytes.empty()) {
    const detail::StreamState& stream = device.current_stream();
    device.check(device.plugin.allocator.upload(device.handle, stream.handle, storage.buffer,
                                                storage.offset, bytes.data(), bytes.size()),
                 "upload");
    stream.synchronize();
  }
}

/// The first `elements` of the tensor's storage.
Bytes read_storage(const Tensor& tensor, int64_t elements) {
  const detail::Storage& storage = *impl(tensor).storage;
  DeviceState& device = *storage.device;
  Bytes bytes(elements * tensor.element_size());
  const detail::StreamState& stream = device.current_stream();
  device.check(device.plugin.allocator.download(device.handle, stream.handle, bytes.data(),
                                                storage.buffer, storage.offset, bytes.size()),
               "download");
  stream.synchronize();
  return bytes;
}

}  // namespace

Tensor upload(DeviceState& device, const HostArray& values) {
  Tensor tensor = detail::allocate(device, values.dtype, values.shape);
  write_storage(tensor, values.bytes);
  return tensor;
}

HostArray download(const Tensor& tensor) {
  const Placement placement{tensor.dtype(), tensor.sizes().vec(), tensor.strides().vec(),
                            impl(tensor).offset};
  if (tensor.numel() == 0) {
    return {placement.dtype, placement.shape};
  }
  return placement.gather(read_storage(tensor, placement.end()).data());
}

std::string poison_note(DType dtype, const std::byte* element) {
  uint64_t bits = 0;
  std::memcpy(&bits, element, element_size(dtype));
  const uint64_t all = UINT64_MAX >> (64 - 8 * element_size(dtype));
  if (is_floating_point(dtype) && bits == all) {
    return " (the poison in a new workspace)";
  }
  // Arithmetic keeps a NaN's payload, but makes it quiet and may change its sign.
  const int quiet_bit = dtype == kFloat16    ? 9
                        : dtype == kBFloat16 ? 6
                        : dtype == kFloat32  ? 22
                                             : 51;
  const uint64_t kept = is_floating_point(dtype) ? (all >> 1) & ~(uint64_t{1} << quiet_bit) : all;
  if ((bits & kept) - (poison(dtype, 0) & kept) >= kPatterns) {
    return "";
  }
  return fmt::format(" ({}the poison of guard bands and unused memory: a read outside an operand)",
                     element_size(dtype) == 1 ? "perhaps " : "");
}

GuardedMemory::GuardedMemory(DeviceState& device, Buffers buffers, DType dtype, int64_t elements,
                             int pattern, int round)
    : poison_(poison(dtype, pattern)),
      guard_bytes_((1 + round) *
                   std::max<int64_t>(kGuardBytes, static_cast<int64_t>(device.info.alignment))),
      image_(guard_bytes_ + elements * element_size(dtype) + kGuardBytes),
      memory_(allocate_memory(device, buffers, dtype, std::ssize(image_) / element_size(dtype))) {
  fill_image();
}

void GuardedMemory::fill_image() {
  std::memcpy(image_.data(), &poison_, memory_.element_size());
  for (size_t filled = memory_.element_size(); filled < image_.size(); filled *= 2) {
    std::memcpy(image_.data() + filled, image_.data(), std::min(filled, image_.size() - filled));
  }
}

void GuardedMemory::spoil() {
  fill_image();
  upload();
}

uint64_t GuardedMemory::byte_offset(const Placement& placement) const {
  return impl(memory_).storage->offset + guard_bytes_ + placement.offset * memory_.element_size();
}

bool GuardedMemory::starts_buffer(int64_t element) const {
  return byte_offset({.offset = element}) == 0;
}

void GuardedMemory::upload() const { write_storage(memory_, image_); }

Tensor GuardedMemory::tensor(const Placement& placement) const {
  return detail::make_tensor(impl(memory_).storage, placement.dtype, placement.shape,
                             placement.strides,
                             guard_bytes_ / memory_.element_size() + placement.offset);
}

void GuardedMemory::accept(const Placement& written) {
  written.scatter(download(tensor(written)), image());
}

std::optional<int64_t> GuardedMemory::first_change() const {
  const Bytes found = read_storage(memory_, memory_.numel());
  if (std::memcmp(found.data(), image_.data(), found.size()) == 0) {
    return std::nullopt;
  }
  const int64_t byte = std::ranges::mismatch(found, image_).in1 - found.begin();
  return byte / memory_.element_size() - guard_bytes_ / memory_.element_size();
}

bool GuardedMemory::is_poison(const std::byte* element) const {
  return std::memcmp(element, image_.data(), memory_.element_size()) == 0;
}

Scene::Scene(DeviceState& device, const HostOperands& operands, Buffers buffers, int round)
    : operands_(operands), memories_(operands.inputs.size() + operands.outputs.size()) {
  const size_t inputs = operands.inputs.size();
  for (size_t i = 0; i < memories_.size(); ++i) {
    const HostOperand& operand = i < inputs ? operands.inputs[i] : operands.outputs[i - inputs];
    if (!is_tensor(operand.layout)) {
      continue;
    }
    int64_t end = operand.placement.end();
    for (const HostOperand& output : operands.outputs) {
      end = output.shares == i ? std::max(end, output.placement.end()) : end;
    }
    memories_[i].emplace(device, buffers, operand.placement.dtype, end,
                         static_cast<int>(i) + 11 * round, round);
    if (i < inputs) {
      operand.placement.scatter(operand.values, memories_[i]->image());
    }
    memories_[i]->upload();
  }
}

size_t Scene::memory_of_output(size_t i) const {
  return operands_.outputs[i].shares.value_or(operands_.inputs.size() + i);
}

Tensor Scene::input(size_t i) const {
  const HostOperand& operand = operands_.inputs[i];
  if (operand.layout == Layout::number) {
    return detail::make_number(operand.values.at(0));
  }
  return memories_[i] ? memories_[i]->tensor(operand.placement) : Tensor();
}

Tensor Scene::output(size_t i) const {
  const std::optional<GuardedMemory>& memory = memories_[memory_of_output(i)];
  return memory ? memory->tensor(operands_.outputs[i].placement) : Tensor();
}

HostOperands Scene::located_operands() const {
  const auto locate = [&](const HostOperand& operand, size_t memory) {
    HostOperand located{operand.name, operand.layout, operand.placement, {}, operand.shares};
    if (memories_[memory]) {
      located.byte_offset = memories_[memory]->byte_offset(operand.placement);
    } else {
      located.values = operand.values;
    }
    return located;
  };
  HostOperands all;
  for (size_t i = 0; i < operands_.inputs.size(); ++i) {
    all.inputs.push_back(locate(operands_.inputs[i], i));
  }
  for (size_t i = 0; i < operands_.outputs.size(); ++i) {
    all.outputs.push_back(locate(operands_.outputs[i], memory_of_output(i)));
  }
  return all;
}

void Scene::spoil() {
  for (std::optional<GuardedMemory>& memory : memories_) {
    if (memory) {
      memory->spoil();
    }
  }
}

void Scene::check_untouched(bool outputs_too) {
  for (size_t i = 0; i < operands_.outputs.size() && !outputs_too; ++i) {
    if (std::optional<GuardedMemory>& memory = memories_[memory_of_output(i)]) {
      memory->accept(operands_.outputs[i].placement);
    }
  }
  const size_t inputs = operands_.inputs.size();
  for (size_t i = 0; i < memories_.size(); ++i) {
    const std::optional<int64_t> change =
        memories_[i] ? memories_[i]->first_change() : std::nullopt;
    if (!change) {
      continue;
    }
    const HostOperand& operand = i < inputs ? operands_.inputs[i] : operands_.outputs[i - inputs];
    const int64_t distance = *change - operand.placement.offset;
    if (outputs_too) {
      reject("KERNEL-6: it declined, but wrote to the memory of {}, {} elements from its first",
             operand.name, distance);
    }
    const bool inside = *change >= 0 && *change < operand.placement.end();
    const bool holds_output =
        std::ranges::count(operands_.outputs, std::optional(i), &HostOperand::shares) != 0;
    if (memories_[i]->starts_buffer(*change)) {
      reject(
          "KERNEL-3: a stray write outside the outputs, at byte 0 of a buffer: is an offset "
          "ignored?");
    }
    if (i < inputs && !holds_output && !inside) {
      reject(
          "KERNEL-3: a stray write outside the outputs, which landed in a guard band {} elements "
          "from the first of {}",
          distance, operand.name);
    }
    if (i < inputs && !holds_output) {
      reject("KERNEL-4: the memory of the input {} was changed, {} elements from its first",
             operand.name, distance);
    }
    reject("KERNEL-3: a stray write {} {}, {} elements from its first",
           inside ? "into a gap of" : "outside", operand.name, distance);
  }
}

bool Scene::is_unwritten(size_t output, const std::byte* element) const {
  const std::optional<GuardedMemory>& memory = memories_[memory_of_output(output)];
  return memory && memory->is_poison(element);
}

}  // namespace tenon::conformance
