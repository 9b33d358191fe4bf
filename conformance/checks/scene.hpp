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

class GuardedMemory {
 public:
  /// Memories with neighbouring `pattern` numbers hold different poison.
  GuardedMemory(DeviceState& device, DType dtype, int64_t elements, int pattern);

  /// Where placements count from, in the host's image of what the device should hold.
  std::byte* image() { return image_.data() + guard_bytes_; }
  void upload() const;
  Tensor tensor(const Placement& placement) const;
  /// Takes the device's present elements at `written` into the image.
  void accept(const Placement& written);
  /// The first element, counted as placements do, in which the device differs from the image.
  std::optional<int64_t> first_change() const;
  bool is_poison(const std::byte* element) const;

 private:
  int64_t guard_bytes_;
  Bytes image_;
  Tensor memory_;
};

class Scene {
 public:
  /// Scenes with different `round` numbers hold different poison.
  Scene(DeviceState& device, const HostOperands& operands, int round = 0);

  /// Undefined if it is absent, or left to core.
  Tensor input(size_t i) const;
  Tensor output(size_t i) const;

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
