#include "checks/scene.hpp"

#include <algorithm>

#include "cases/variations.hpp"
#include "checks/verdict.hpp"
#include "tensor/tensor_impl.hpp"

namespace tenon::conformance {

Scene::Scene(DeviceState& device, const HostOperands& operands, Buffers buffers, int round)
    : operands_(operands), memories_(operands.inputs.size() + operands.outputs.size()) {
  const size_t inputs = operands.inputs.size();
  for (size_t i = 0; i < memories_.size(); ++i) {
    const HostOperand& operand = i < inputs ? operands.inputs[i] : operands.outputs[i - inputs];
    if (!is_tensor(operand.layout) || operand.shares) {
      continue;
    }
    const Placement& placement = operand.placement;
    MemoryRequest request{.dtype = placement.dtype,
                          .elements = placement.end(),
                          .own = buffers != Buffers::cached,
                          .far = operand.far,
                          .pattern = static_cast<int>(i) + 11 * round,
                          .round = round};
    for (const HostOperand& output : operands.outputs) {
      if (output.shares == i) {
        request.elements = std::max(request.elements, output.placement.end());
      }
    }
    const int64_t count = element_count(placement.shape);
    if (buffers >= Buffers::whole ||
        (buffers == Buffers::cached && device.has_shaped_buffers() &&
         operand.layout == Layout::contiguous && count > 0 && count == request.elements)) {
      request.whole = placement.shape;
    }
    GuardedMemory& memory = memories_[i].emplace(device, request);
    if (buffers == Buffers::worn) {
      memory.wear();
    }
    if (i < inputs) {
      placement.scatter(operand.values, memory.image());
    }
    memory.upload();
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
  const std::optional<GuardedMemory>& memory = memories_[operand.shares.value_or(i)];
  return memory ? memory->tensor(operand.placement) : Tensor();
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
    all.inputs.push_back(locate(operands_.inputs[i], operands_.inputs[i].shares.value_or(i)));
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

void Scene::reload() {
  spoil();
  for (size_t i = 0; i < operands_.inputs.size(); ++i) {
    if (const HostOperand& input = operands_.inputs[i]; memories_[i]) {
      input.placement.scatter(input.values, memories_[i]->image());
      memories_[i]->upload();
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
    const HostOperand& operand = i < inputs ? operands_.inputs[i] : operands_.outputs[i - inputs];
    if (memories_[i] && memories_[i]->has_changed_neighbour()) {
      reject("KERNEL-3: a stray write outside the outputs, into a buffer next to that of {}",
             operand.name);
    }
    const std::optional<int64_t> change =
        memories_[i] ? memories_[i]->first_change() : std::nullopt;
    if (!change) {
      continue;
    }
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
