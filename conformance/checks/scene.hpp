// Operands on a device, in poisoned memory with guard bands. Only the plugin's `upload` and
// `download` touch that memory here, never its kernels.
#pragma once

#include <tenon/tensor.hpp>

#include "checks/operands.hpp"
#include "runtime/device_state.hpp"

namespace tenon::conformance {

using detail::DeviceState;

/// A new contiguous tensor, and any tensor's elements. Both wait for the current stream.
Tensor upload(DeviceState& device, const HostArray& values);
HostArray download(const Tensor& tensor);

/// " (the poison ...)" if an element looks like what guard bands and unused memory hold, else "".
std::string poison_note(DType dtype, const std::byte* element);

enum class Buffers : uint8_t {
  cached,  ///< from core's allocator, which places many tensors in one buffer
  own,     ///< one each, so that a kernel that ignores an offset hits the operand's own guard band
};

class GuardedMemory {
 public:
  /// Memories with neighbouring `pattern` numbers hold different poison. Each `round` starts
  /// further into its memory.
  GuardedMemory(DeviceState& device, Buffers buffers, DType dtype, int64_t elements, int pattern,
                int round = 0);

  /// Where placements count from, in the host's image of what the device should hold.
  std::byte* image() { return image_.data() + guard_bytes_; }
  void upload() const;
  /// Fills all of it with poison, on the device too.
  void spoil();
  uint64_t byte_offset(const Placement& placement) const;
  Tensor tensor(const Placement& placement) const;
  /// Takes the device's present elements at `written` into the image.
  void accept(const Placement& written);
  /// The first element, counted as placements do, in which the device differs from the image.
  std::optional<int64_t> first_change() const;
  bool is_poison(const std::byte* element) const;
  /// Whether an element, counted as placements do, is the first of the plugin's buffer.
  bool starts_buffer(int64_t element) const;

 private:
  void fill_image();

  uint64_t poison_;
  int64_t guard_bytes_;
  Bytes image_;
  Tensor memory_;
};

class Scene {
 public:
  /// Scenes with different `round` numbers have different poison and offsets.
  Scene(DeviceState& device, const HostOperands& operands, Buffers buffers = Buffers::cached,
        int round = 0);

  /// Undefined if it is absent, or left to core.
  Tensor input(size_t i) const;
  Tensor output(size_t i) const;

  /// For a report: the operands with their byte offsets, and without the elements of tensors.
  HostOperands located_operands() const;
  /// Overwrites every operand with poison.
  void spoil();

  /// Rejects any change outside the outputs' elements, and with `outputs_too` inside them.
  void check_untouched(bool outputs_too = false);
  /// Whether an element of a given output still holds its poison.
  bool is_unwritten(size_t output, const std::byte* element) const;

 private:
  size_t memory_of_output(size_t i) const;

  const HostOperands& operands_;
  /// The inputs', then the outputs'.
  std::vector<std::optional<GuardedMemory>> memories_;
};

}  // namespace tenon::conformance
