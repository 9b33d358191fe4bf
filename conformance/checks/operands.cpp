#include "checks/operands.hpp"

#include "cases/samples.hpp"
#include "cases/variations.hpp"
#include "checks/values.hpp"
#include "checks/verdict.hpp"

namespace tenon::conformance {
namespace {

std::string input_name(const Op& op, size_t i) {
  const detail::TensorParameter& parameter = parameter_of(op, i);
  return parameter.variadic ? fmt::format("{}[{}]", parameter.name, i + 1 - op.inputs.size())
                            : std::string(parameter.name);
}

HostArray values_of(const OperandSpec& spec, const Case& c, size_t i, int round) {
  return draw_values(spec, i, Random(c.seed + round, "values", i));
}

HostOperand make_input(std::string name, OperandSpec spec, const Case& c, size_t i,
                       int64_t alignment, int round = 0) {
  HostOperand input{std::move(name), spec.layout};
  if (spec.layout == Layout::absent) {
    return input;
  }
  // To an op a number has no dimensions. A kernel sees it in the output's shape.
  const bool bare_number = spec.layout == Layout::number && c.tier == Tier::op;
  spec.shape = bare_number ? Shape{} : spec.shape;
  input.placement =
      place(spec.dtype, spec.shape, spec.layout, Random(c.seed, "input layout", i), alignment);
  input.values = values_of(spec, c, i, round);
  if (c.autocast() && is_floating_point(spec.dtype)) {
    // Exact in the autocast dtype, so that the oracle computes from the same numbers.
    for (int64_t j = 0; j < input.values.size(); ++j) {
      input.values.set(j, detail::rounded_to(input.values.at(j), *c.autocast()));
    }
  }
  if (!is_writable(spec.layout)) {
    Bytes memory(input.placement.end() * element_size(spec.dtype));
    input.placement.scatter(input.values, memory.data());
    input.values = input.placement.gather(memory.data());
  }
  return input;
}

std::string describe_operand(std::string_view role, std::string_view name, Layout layout,
                             std::string_view details) {
  return fmt::format("{:<6} {}: {}{}{}\n", role, name, name_of(layout), details.empty() ? "" : ", ",
                     details);
}

std::string describe_place(const HostOperand& operand) {
  const Placement& placement = operand.placement;
  return operand.byte_offset ? fmt::format("{} {} strides {} byte_offset {}", placement.dtype,
                                           to_string(placement.shape), to_string(placement.strides),
                                           *operand.byte_offset)
                             : describe(placement);
}

/// Says where the input's bad index or divisor of zero is.
std::string describe_planted(const Op& op, const Case& c, size_t i) {
  const OperandSpec& spec = c.inputs[i];
  const HostArray values = spec.planted ? values_of(spec, c, i, 0) : HostArray();
  for (int64_t j = 0; j < values.size(); ++j) {
    if (values.at(j).to<int64_t>() == spec.planted) {
      return fmt::format(
          "bad    {} at {} is {}{}\n", input_name(op, i), to_string(index_of(j, values.shape)),
          *spec.planted,
          spec.domain == Domain::index ? fmt::format(", for a size of {}", spec.limit) : "");
    }
  }
  return "";
}

}  // namespace

std::vector<HostOperand> make_inputs(const Op& op, const Case& c, int64_t alignment, int round) {
  std::vector<HostOperand> inputs;
  for (size_t i = 0; i < c.inputs.size(); ++i) {
    inputs.push_back(make_input(input_name(op, i), c.inputs[i], c, i, alignment, round));
  }
  return inputs;
}

HostOperand make_gradient(const Case& c, const HostArray& result) {
  return make_input("(gradient)",
                    {.dtype = result.dtype, .shape = result.shape, .layout = c.gradient_layout}, c,
                    c.inputs.size(), 1);
}

std::vector<HostOperand> make_outputs(const Op& op, const Case& c,
                                      const std::vector<HostOperand>& inputs,
                                      const std::vector<HostArray>& results, int64_t alignment) {
  std::vector<HostOperand> outputs;
  for (size_t i = 0; i < c.outputs.size(); ++i) {
    const OperandSpec& spec = c.outputs[i];
    const HostArray& result = results[i];
    HostOperand& output = outputs.emplace_back(std::string(op.outputs[i].name), spec.layout);
    if (spec.layout <= Layout::fresh) {
      output.placement = place(result.dtype, result.shape, spec.layout,
                               Random(c.seed, "output layout", i), alignment);
      continue;
    }
    const Placement& input = inputs[spec.shares].placement;
    if (input.dtype != result.dtype ||
        (spec.layout == Layout::in_place && input.shape != result.shape)) {
      inapplicable("the result cannot lie in that input");
    }
    output.shares = spec.shares;
    output.placement = place_over(input, result.shape, spec.layout);
  }
  return outputs;
}

std::string describe(const Op& op, const Case& c, const HostOperands& operands) {
  std::string text;
  for (size_t i = 0; i < std::max(c.inputs.size(), operands.inputs.size()); ++i) {
    if (i >= operands.inputs.size()) {
      const OperandSpec& spec = c.inputs[i];
      text += describe_operand("input", input_name(op, i), spec.layout,
                               fmt::format("{} {}", spec.dtype, to_string(spec.shape)));
      continue;
    }
    const HostOperand& input = operands.inputs[i];
    const std::string details = input.layout == Layout::absent ? ""
                                : input.layout == Layout::number
                                    ? fmt::format("{}", input.values.real(0))
                                    : describe_place(input);
    text += describe_operand("input", input.name, input.layout, details);
  }
  for (size_t i = 0; i < c.outputs.size(); ++i) {
    const OperandSpec& spec = c.outputs[i];
    const bool placed = i < operands.outputs.size() && spec.layout != Layout::fresh;
    std::string details = placed ? describe_place(operands.outputs[i]) : "";
    if (spec.layout > Layout::fresh) {
      details +=
          fmt::format("{}in the memory of {}", placed ? ", " : "", input_name(op, spec.shares));
    }
    text += describe_operand("output", op.outputs[i].name, spec.layout, details);
  }
  for (size_t i = 0; i < c.inputs.size(); ++i) {
    text += describe_planted(op, c, i);
  }
  std::string attrs;
  for (size_t i = 0; i < c.attrs.size(); ++i) {
    attrs += c.attrs[i].empty() ? "" : fmt::format(" {}={}", op.attrs[i].name, c.attrs[i]);
  }
  return attrs.empty() ? text : text + "with  " + attrs + '\n';
}

}  // namespace tenon::conformance
