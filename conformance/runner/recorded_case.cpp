#include "runner/recorded_case.hpp"

#include <algorithm>
#include <sstream>
#include <tenon/tenon.hpp>

#include "cases/samples.hpp"
#include "cases/variations.hpp"
#include "checks/operands.hpp"
#include "runtime/discovery.hpp"

namespace tenon::conformance {
namespace {

using detail::fail;

/// In elements. It keeps the arithmetic on a damaged file's numbers from overflowing.
constexpr int64_t kFarthest = int64_t{1} << 40;

class Reader {
 public:
  Reader(const io::detail::InputFile& file, const io::detail::Header& header)
      : file_(file), header_(header) {}

  const std::string& text(const std::string& key) const {
    if (!header_.metadata.contains(key)) {
      fail("it lacks {}", key);
    }
    return header_.metadata.at(key);
  }

  template <class Enum>
  Enum choice(const std::string& key) const {
    const std::optional<Enum> value = from_name<Enum>(text(key));
    if (!value) {
      fail("{} is unknown: {}", key, text(key));
    }
    return *value;
  }

  /// `tensor` holds its elements.
  HostOperand operand(std::string_view role, std::string_view name, std::string_view tensor) const {
    const std::string key = fmt::format("{}.{}", role, name);
    HostOperand operand{.name = std::string(name), .layout = choice<Layout>(key + ".layout")};
    if (operand.layout == Layout::absent) {
      return operand;
    }
    operand.values = values(fmt::format("{}.{}", tensor, name));
    Placement& placement = operand.placement = {operand.values.dtype, operand.values.shape};
    if (operand.layout != Layout::number) {
      placement.strides = numbers(key + ".strides", placement.shape.size());
      placement.offset = numbers(key + ".offset", 1)[0];
    } else if (!placement.shape.empty()) {
      fail("{} is a number, but has dimensions", key);
    }
    for (size_t d = 0; d < placement.shape.size(); ++d) {
      if (placement.shape[d] < 1 ||
          std::abs(placement.strides[d]) > kFarthest / placement.shape[d]) {
        fail("{} is empty, or its strides are too large", key);
      }
    }
    if (placement.offset + detail::reach(placement.shape, placement.strides).low < 0) {
      fail("{} starts before its memory", key);
    }
    return operand;
  }

 private:
  HostArray values(const std::string& name) const {
    const auto entry = std::ranges::find(header_.entries, name, &io::detail::Entry::name);
    if (entry == header_.entries.end()) {
      fail("it lacks the tensor {}", name);
    }
    HostArray found(entry->dtype, entry->shape);
    file_.read(header_.data_offset + entry->begin, found.bytes.data(), found.bytes.size());
    return found;
  }

  /// From "[1, 2]" or "1".
  Shape numbers(const std::string& key, size_t count) const {
    std::string list = text(key);
    std::ranges::replace_if(list, [](char c) { return c == '[' || c == ']' || c == ','; }, ' ');
    std::istringstream stream(list);
    Shape all;
    for (int64_t number = 0; stream >> number && number > -kFarthest && number < kFarthest;) {
      all.push_back(number);
    }
    if (all.size() != count || !stream.eof()) {
      fail("{} should be {} numbers, not {}", key, count, text(key));
    }
    return all;
  }

  const io::detail::InputFile& file_;
  const io::detail::Header& header_;
};

OperandSpec spec_of(const HostOperand& operand) {
  return {.dtype = operand.placement.dtype,
          .shape = operand.placement.shape,
          .layout = operand.layout,
          .shares = static_cast<int>(operand.shares.value_or(0))};
}

/// Core takes a call's dtype from its tensors, so if only numbers have it, one becomes a tensor.
void settle_dtype(const Op& op, HostOperands& operands) {
  HostOperand* number = nullptr;
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    if (!op.inputs[i].dtype && is_tensor(operands.inputs[i].layout)) {
      return;
    }
    number = operands.inputs[i].layout == Layout::number ? &operands.inputs[i] : number;
  }
  if (number != nullptr) {
    const Shape& shape = operands.outputs[0].placement.shape;
    number->layout = Layout::expanded;
    number->placement = {number->values.dtype, shape, Shape(shape.size())};
    number->values = number->placement.gather(number->values.bytes.data());
  }
}

}  // namespace

void choose_entries_as_recorded(const io::detail::InputFile& file,
                                const io::detail::Header& header) {
  const Reader reader(file, header);
  set_float32_matmul_precision(reader.text("reduced_precision") == "1" ? "high" : "highest");
  use_deterministic_algorithms(reader.text("deterministic") == "1");
}

Case recorded_case(const io::detail::InputFile& file, const io::detail::Header& header) {
  const Reader reader(file, header);
  const Op& op = op_labelled(reader.text("op"));
  if (!op.has_kernels()) {
    fail("{} has no kernels", op.name);
  }
  auto operands = std::make_shared<HostOperands>();
  for (const detail::TensorParameter& input : op.inputs) {
    operands->inputs.push_back(reader.operand("input", input.name, "input"));
    if (operands->inputs.back().layout >= Layout::fresh) {
      fail("input.{} has an output's layout", input.name);
    }
  }
  for (const detail::TensorParameter& parameter : op.outputs) {
    HostOperand& output =
        operands->outputs.emplace_back(reader.operand("output", parameter.name, "actual"));
    if (output.layout == Layout::in_place) {
      const std::string& shares = reader.text(fmt::format("output.{}.shares", parameter.name));
      const auto input = std::ranges::find_if(operands->inputs, [&](const HostOperand& one) {
        return "input." + one.name == shares && is_tensor(one.layout);
      });
      if (input == operands->inputs.end()) {
        fail("it has no tensor {}", shares);
      }
      output.shares = input - operands->inputs.begin();
      output.placement = input->placement;
    } else if (output.layout >= Layout::expanded) {
      fail("output.{} cannot be {}", parameter.name, name_of(output.layout));
    }
  }
  settle_dtype(op, *operands);

  const detail::Backend backend = detail::selected_backend();
  Case c{.name = reader.text("name"),
         .subject = reader.text("op"),
         .dtype = reader.choice<DType>("dtype"),
         .numerics = backend.plugin.describe(backend.index).numerics,
         .reduced_entry = reader.text("reduced_precision") == "1"};
  std::ranges::transform(operands->inputs, std::back_inserter(c.inputs), spec_of);
  std::ranges::transform(operands->outputs, std::back_inserter(c.outputs), spec_of);
  for (const detail::AttrParameter& attr : op.attrs) {
    if (c.attrs.emplace_back(reader.text(fmt::format("attr.{}", attr.name))).empty()) {
      fail("attr.{} is empty", attr.name);
    }
  }
  const AttrValues readable(op, c);
  c.recorded = std::move(operands);
  return c;
}

}  // namespace tenon::conformance
