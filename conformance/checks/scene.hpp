// A call's operands on a device, each in guarded memory.
#pragma once

#include "checks/guarded_memory.hpp"
#include "checks/operands.hpp"

namespace tenon::conformance {

enum class Buffers : uint8_t {
  cached,  ///< from core's allocator; on a device with shaped buffers, contiguous ones are whole
  own,     ///< one each
  whole,   ///< one each, of the operand's shape
  worn,    ///< the same, after the device's kernels have used them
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
  /// Poisons the outputs again, and gives the inputs the values that the operands now have.
  void reload();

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
