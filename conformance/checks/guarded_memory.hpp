// Poisoned memory on a device, with guards around it. Only the plugin's `upload` and `download`
// read and write it here, so it may have any format.
#pragma once

#include <optional>

#include "checks/device_access.hpp"

namespace tenon::conformance {

/// One element of poison, on a device with these TENON_NUMERICS_*. Neighbouring patterns differ.
uint64_t poison_bits(DType dtype, uint32_t numerics, int pattern);

/// " (the poison ...)" if an element looks like what guard bands and unused memory hold, else "".
std::string poison_note(DType dtype, const std::byte* element);

struct MemoryRequest {
  DType dtype = kFloat32;
  int64_t elements = 0;
  /// If set, the buffer is one array of this shape, and has no room for guard bands.
  std::optional<Shape> whole;
  /// Not from core's allocator, which places many tensors in one buffer: a kernel that ignores an
  /// offset then hits the operand's own guard band. A whole one has guards as its neighbours.
  bool own = false;
  /// Whether a shaped buffer must have one dimension.
  bool flat = false;
  /// As in OperandSpec.
  bool far = false;
  /// Memories with neighbouring numbers hold different poison.
  int pattern = 0;
  /// Each starts further into its buffer.
  int round = 0;
};

class GuardedMemory {
 public:
  GuardedMemory(DeviceState& device, const MemoryRequest& request);

  /// Where placements count from, in the host's image of what the device should hold.
  std::byte* image() { return image_.data() + guard_bytes_; }
  void upload() const;
  /// Fills all of it with poison, on the device too.
  void spoil();
  /// Has the device's own kernels leave what they will in the padding of a whole buffer.
  void wear() const;
  uint64_t byte_offset(const Placement& placement) const;
  Tensor tensor(const Placement& placement) const;
  /// Takes the device's present elements at `written` into the image.
  void accept(const Placement& written);
  /// The first element, counted as placements do, in which the device differs from the image.
  std::optional<int64_t> first_change() const;
  bool has_changed_neighbour() const;
  bool is_poison(const std::byte* element) const;
  /// Whether an element, counted as placements do, is the first of the plugin's buffer.
  bool starts_buffer(int64_t element) const;

 private:
  Bytes poisoned(int64_t elements) const;
  Tensor poisoned_buffer(DeviceState& device, const Shape& shape) const;
  void allocate_whole(DeviceState& device, const Shape& shape, int round);

  DType dtype_;
  uint64_t poison_;
  /// The bytes of the buffer before the image, which nothing touches.
  uint64_t skipped_bytes_ = 0;
  int64_t guard_bytes_ = 0;
  Bytes image_;
  Tensor memory_;
  std::vector<Tensor> neighbours_;
};

}  // namespace tenon::conformance
