#include "checks/guarded_memory.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <tenon/tenon.hpp>

#include "checks/verdict.hpp"
#include "dispatch/dispatch.hpp"

namespace tenon::conformance {
namespace {

using detail::impl;

constexpr int64_t kGuardBytes = 512;
constexpr uint64_t kPatterns = 30;
/// The most elements of a buffer that only guards or soils another.
constexpr int64_t kHelperElements = 1 << 13;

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
    case kInt32:
      return 0x5a5a5a40 + varied;
    default:
      return 0x5a5a5a5a5a5a5a40 + varied;
  }
}

int64_t rounded_up(int64_t count, int64_t step) { return (count + step - 1) / step * step; }

/// At least so many elements. In a shaped buffer they take one of several shapes, so that offsets
/// and strides cross the edges of its tiles.
Shape shape_for(const DeviceState& device, const MemoryRequest& request, int64_t elements) {
  if (!device.has_shaped_buffers() || request.flat) {
    return {elements};
  }
  switch ((request.pattern + elements) % 4) {
    case 0:
      return {rounded_up(elements, 47) / 47, 47};
    case 1:
      return {rounded_up(elements, 64) / 64, 64};
    case 2:
      return {2, rounded_up(elements, 58) / 58, 29};
    default:
      return elements <= kHelperElements ? Shape{elements}
                                         : Shape{rounded_up(elements, 127) / 127, 127};
  }
}

Tensor allocate_memory(DeviceState& device, bool own, DType dtype, const Shape& shape) {
  buffer_bytes(device, dtype, shape);
  const Tensor memory = own ? allocate_own(device, dtype, shape) : Tensor();
  // Core's cache may hold all that there is.
  return memory.defined() ? memory : detail::allocate(device, dtype, shape);
}

}  // namespace

uint64_t poison_bits(DType dtype, uint32_t numerics, int pattern) {
  const bool narrow = dtype == kInt64 && (numerics & TENON_NUMERICS_NARROW_INT64) != 0;
  return poison(narrow ? kInt32 : dtype, pattern);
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
  const auto resembles = [&](DType kind) {
    return (bits & kept) - (poison(kind, 0) & kept) < kPatterns;
  };
  if (!resembles(dtype) && !(dtype == kInt64 && resembles(kInt32))) {
    return "";
  }
  return fmt::format(
      " ({}the poison of guard bands and unused memory: a read outside an operand, an ignored "
      "byte_offset, or a read of the output before it is written, against KERNEL-2)",
      element_size(dtype) == 1 ? "perhaps " : "");
}

GuardedMemory::GuardedMemory(DeviceState& device, const MemoryRequest& request)
    : dtype_(request.dtype), poison_(poison_bits(dtype_, device.info.numerics, request.pattern)) {
  const int64_t size = element_size(dtype_);
  if (request.whole && request.own) {
    allocate_whole(device, *request.whole, request.round);
  } else if (request.whole) {
    memory_ = allocate_memory(device, false, dtype_, *request.whole);
  } else {
    guard_bytes_ = (1 + request.round) *
                   std::max<int64_t>(kGuardBytes, static_cast<int64_t>(device.info.alignment));
    skipped_bytes_ = request.far ? std::max<int64_t>(size, 2) << 31 : 0;
    const Shape shape = shape_for(
        device, request, (skipped_bytes_ + guard_bytes_ + kGuardBytes) / size + request.elements);
    memory_ = request.far ? allocate_own(device, dtype_, shape)
                          : allocate_memory(device, request.own, dtype_, shape);
    if (!memory_.defined()) {
      throw Verdict{Outcome::skipped, "the device has too little memory"};
    }
  }
  image_ = poisoned(memory_.numel() - static_cast<int64_t>(skipped_bytes_) / size);
}

void GuardedMemory::allocate_whole(DeviceState& device, const Shape& shape, int round) {
  // A buffer that fills whole tiles is poisoned and released, so that its memory may be reused.
  Shape padded = shape;
  padded.insert(padded.begin(), shape.size() == 1 ? 1 : 0, 1);
  for (int64_t& size : std::span(padded).last(2)) {
    size = rounded_up(size, round == 0 ? 32 : 16);
  }
  const Shape guard = element_count(padded) <= kHelperElements ? shape : Shape{32, 32};
  neighbours_.push_back(poisoned_buffer(device, guard));
  if (element_count(padded) <= kHelperElements) {
    poisoned_buffer(device, padded);
  }
  memory_ = allocate_memory(device, true, dtype_, shape);
  neighbours_.push_back(poisoned_buffer(device, guard));
}

Tensor GuardedMemory::poisoned_buffer(DeviceState& device, const Shape& shape) const {
  Tensor buffer = allocate_memory(device, true, dtype_, shape);
  write_storage(buffer, 0, poisoned(buffer.numel()));
  return buffer;
}

Bytes GuardedMemory::poisoned(int64_t elements) const {
  const size_t size = element_size(dtype_);
  Bytes bytes(elements * size);
  std::memcpy(bytes.data(), &poison_, size);
  for (size_t filled = size; filled < bytes.size(); filled *= 2) {
    std::memcpy(bytes.data() + filled, bytes.data(), std::min(filled, bytes.size() - filled));
  }
  return bytes;
}

void GuardedMemory::spoil() {
  image_ = poisoned(std::ssize(image_) / element_size(dtype_));
  upload();
}

void GuardedMemory::wear() const {
  DeviceState& device = *impl(memory_).device;
  // Whether a kernel works on whole tiles or fills them, 0 / 0, 0 ^ 0 and 0 == 0 are not zero.
  const bool real = is_floating_point(dtype_);
  const uint32_t op = real ? TENON_OP_DIV : dtype_ == kBool ? TENON_OP_EQ : TENON_OP_POW;
  const Scalar value = real ? Scalar(std::nan("")) : Scalar(dtype_ == kBool ? 1 : 3);
  try {
    if (!device.kernels(TENON_OP_FILL, dtype_).empty()) {
      memory_.fill_(value);
    }
    if (!device.kernels(op, dtype_).empty()) {
      const Tensor source = full_like(memory_, value);
      detail::call(*detail::find_op(op), {source, source}, {}, detail::in_place(memory_));
    }
    device.current_stream().synchronize();
  } catch (const Error&) {
    // What is wrong with those kernels is for their own cases to say.
    return;
  }
}

uint64_t GuardedMemory::byte_offset(const Placement& placement) const {
  return impl(memory_).storage->offset + skipped_bytes_ + guard_bytes_ +
         placement.offset * element_size(dtype_);
}

bool GuardedMemory::starts_buffer(int64_t element) const {
  return guard_bytes_ != 0 && byte_offset({.offset = element}) == 0;
}

void GuardedMemory::upload() const { write_storage(memory_, skipped_bytes_, image_); }

Tensor GuardedMemory::tensor(const Placement& placement) const {
  const int64_t start =
      (static_cast<int64_t>(skipped_bytes_) + guard_bytes_) / element_size(dtype_);
  return detail::make_tensor(impl(memory_).storage, placement.dtype, placement.shape,
                             placement.strides, start + placement.offset);
}

void GuardedMemory::accept(const Placement& written) {
  written.scatter(download(tensor(written)), image());
}

std::optional<int64_t> GuardedMemory::first_change() const {
  const Bytes found = read_storage(memory_, skipped_bytes_, image_.size());
  if (std::memcmp(found.data(), image_.data(), found.size()) == 0) {
    return std::nullopt;
  }
  const int64_t byte = std::ranges::mismatch(found, image_).in1 - found.begin();
  return byte / element_size(dtype_) - guard_bytes_ / element_size(dtype_);
}

bool GuardedMemory::has_changed_neighbour() const {
  return std::ranges::any_of(neighbours_, [&](const Tensor& neighbour) {
    const Bytes expected = poisoned(neighbour.numel());
    return std::memcmp(read_storage(neighbour, 0, expected.size()).data(), expected.data(),
                       expected.size()) != 0;
  });
}

bool GuardedMemory::is_poison(const std::byte* element) const {
  return std::memcmp(element, &poison_, element_size(dtype_)) == 0;
}

}  // namespace tenon::conformance
