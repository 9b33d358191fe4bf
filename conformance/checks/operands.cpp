#include "checks/operands.hpp"

#include "cases/samples.hpp"
#include "cases/variations.hpp"
#include "checks/matrices.hpp"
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
  const auto draw = c.declares(TENON_NUMERICS_NARROW_INT64) ? draw_narrow_values : draw_values;
  return draw(spec, i, Random(c.seed + round, "values", i));
}

/// What a flushed operand does to a chain of ops is open, so they get none.
void avoid_subnormals(const Case& c, HostArray& values) {
  if (c.declares(TENON_NUMERICS_FLUSHES_SUBNORMALS) && is_floating_point(values.dtype)) {
    replace_subnormals(values, format_of(values.dtype).smallest_normal());
  }
}

void lay_over(HostOperand& input, const HostOperand& source, size_t position) {
  if (source.layout != Layout::contiguous || source.values.dtype != input.values.dtype ||
      input.placement.end() > source.placement.end()) {
    inapplicable("the input cannot lie in that input");
  }
  input.shares = position;
  input.values = input.placement.gather(source.values.bytes.data());
}

bool only_repeats_matrices(const Placement& placement, Layout layout) {
  const std::vector<int64_t>& strides = placement.strides;
  return layout == Layout::expanded && strides.size() > 2 && strides.back() != 0 &&
         strides.end()[-2] != 0;
}

HostOperand make_input(std::string name, OperandSpec spec, const Case& c, size_t i,
                       int64_t alignment, int round = 0) {
  HostOperand input{.name = std::move(name), .layout = spec.layout, .far = spec.far};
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
    if (needs_its_structure(spec.domain) && !only_repeats_matrices(input.placement, spec.layout)) {
      inapplicable("the matrices would lose their structure in this layout");
    }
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
  const bool in_tensor = spec.planted && is_tensor(spec.layout);
  const HostArray values = in_tensor ? values_of(spec, c, i, 0) : HostArray();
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
  if (c.recorded) {
    return c.recorded->inputs;
  }
  std::vector<HostOperand> inputs;
  for (size_t i = 0; i < c.inputs.size(); ++i) {
    inputs.push_back(make_input(input_name(op, i), c.inputs[i], c, i, alignment, round));
    if (!op.has_kernels() || c.is_derivative()) {
      avoid_subnormals(c, inputs[i].values);
    }
    if (const std::optional<int> alias = c.inputs[i].alias; alias && is_tensor(inputs[i].layout)) {
      lay_over(inputs[i], inputs[*alias], *alias);
    }
  }
  return inputs;
}

HostOperand make_gradient(const Case& c, const HostArray& result, int round) {
  HostOperand gradient = make_input(
      "(gradient)", {.dtype = result.dtype, .shape = result.shape, .layout = c.gradient_layout}, c,
      c.inputs.size(), 1, round);
  avoid_subnormals(c, gradient.values);
  return gradient;
}

std::vector<HostOperand> make_tangents(const Case& c, const std::vector<HostOperand>& inputs) {
  std::vector<HostOperand> tangents;
  for (const HostOperand& input : inputs) {
    const HostArray& values = input.values;
    const bool has_one = is_tensor(input.layout) && is_floating_point(values.dtype);
    tangents.push_back(make_input(fmt::format("(tangent of {})", input.name),
                                  {.dtype = values.dtype,
                                   .shape = values.shape,
                                   .layout = has_one ? c.gradient_layout : Layout::absent},
                                  c, inputs.size() + tangents.size(), 1));
    avoid_subnormals(c, tangents.back().values);
  }
  return tangents;
}

std::vector<HostOperand> make_outputs(const Op& op, const Case& c,
                                      const std::vector<HostOperand>& inputs,
                                      const std::vector<HostArray>& results, int64_t alignment) {
  if (c.recorded) {
    return c.recorded->outputs;
  }
  std::vector<HostOperand> outputs;
  for (size_t i = 0; i < c.outputs.size(); ++i) {
    const OperandSpec& spec = c.outputs[i];
    const HostArray& result = results[i];
    HostOperand& output = outputs.emplace_back(std::string(op.outputs[i].name), spec.layout);
    output.far = spec.far;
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
    text += describe_operand(
        "input", input.name, input.layout,
        input.shares ? details + ", in the memory of " + input_name(op, *input.shares) : details);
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
