#include "program/checks.hpp"

#include <set>
#include <tenon/functions.hpp>

#include "dispatch/dispatch.hpp"
#include "program/instantiate.hpp"
#include "tensor/overlap.hpp"

namespace tenon::detail {
namespace {

constexpr int64_t kMostBytes = int64_t{1} << 56;

/// A tensor with the view's layout and no memory, for rules that read no element.
Tensor without_memory(const View& view) {
  thread_local const StorageRef nothing = borrow_storage(host_device().state(), nullptr, 0, {});
  return make_tensor(nothing, view.dtype, view.sizes, view.strides, view.offset);
}

void check_operand(const GraphCall& node, const View& view, const TensorParameter& parameter) {
  if (product(view.sizes) == 0) {
    fail("{} is empty, and the result is not", parameter.name);
  }
  if (parameter.any_dtype ? is_carried(view.dtype) : view.dtype != parameter.dtype_in(node.dtype)) {
    fail("{} cannot be {} in a call of {}", parameter.name, view.dtype, node.dtype);
  }
  if (node.op->family == Family::elementwise &&
      IntArrayRef(view.sizes) != IntArrayRef(node.outputs[0].sizes)) {
    fail("{} has the shape {}, and the result {}", parameter.name, view.sizes,
         node.outputs[0].sizes);
  }
}

void check_operands(const GraphCall& node) {
  const Op& op = *node.op;
  if (is_carried(node.dtype) || !contains(op.dtypes, node.dtype)) {
    fail("it does not take {}", node.dtype);
  }
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const TensorParameter& parameter = op.inputs[i];
    if (const auto* view = std::get_if<View>(&node.inputs[i])) {
      check_operand(node, *view, parameter);
    } else if (const auto* number = std::get_if<Scalar>(&node.inputs[i])) {
      if (op.family != Family::elementwise || parameter.any_dtype ||
          (parameter.dtype && number->type() != *parameter.dtype) ||
          (number->is_floating_point() && !is_floating_point(node.dtype))) {
        fail("{} cannot be the number {}", parameter.name, number->real());
      }
    } else if (!parameter.optional) {
      fail("{} is missing", parameter.name);
    }
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    check_operand(node, node.outputs[i], op.outputs[i]);
  }
}

void check_by_shape_rule(const GraphCall& node) {
  const Op& op = *node.op;
  std::array<Tensor, kMaxInputs> tensors;
  std::array<TensorRef, kMaxInputs> inputs;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (const auto* view = std::get_if<View>(&node.inputs[i])) {
      tensors[i] = without_memory(*view);
    } else if (const auto* number = std::get_if<Scalar>(&node.inputs[i])) {
      tensors[i] = make_number(*number);
    }
    inputs[i] = tensors[i];
  }
  Results results;
  std::array<Tensor*, kMaxOutputs> outputs{};
  Inferred inferred{.dtype = node.dtype};
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    outputs[i] = &(results[i] = without_memory(node.outputs[i]));
    if (op.family == Family::elementwise) {
      inferred.shapes[i] = node.outputs[0].sizes;
    }
  }
  const std::vector<Attr> attrs = borrowed(node.attrs);
  if (op.shape != nullptr) {
    op.shape({op,
              {inputs.data(), node.inputs.size()},
              {attrs.data(), attrs.size()},
              {outputs.data(), node.outputs.size()}},
             inferred);
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (IntArrayRef(inferred.shapes[i]) != results[i].sizes()) {
      fail("{} has the shape {}, and the op gives {}", op.outputs[i].name, results[i].sizes(),
           inferred.shapes[i]);
    }
    if (self_overlap(results[i])) {
      fail("{} overlaps itself", op.outputs[i].name);
    }
  }
}

void check_names(std::string_view what, const std::vector<std::string>& names) {
  std::set<std::string_view> seen;
  for (const std::string& name : names) {
    if (name.empty() || name.size() > kMaxNameBytes || name.find('\0') != std::string::npos) {
      fail("the name \"{:.200}\" among its {} is empty, has a NUL, or is over {} bytes long", name,
           what, kMaxNameBytes);
    }
    if (!seen.insert(name).second) {
      fail("two of its {} have the name \"{}\"", what, name);
    }
  }
}

bool are_literals(const Terms& terms) { return std::ranges::all_of(terms, &Term::is_literal); }

void check_stored(const Blueprint& blueprint, const StoredTensors& tensors) {
  std::set<std::string_view> used;
  for (size_t i = 0; i < blueprint.buffers.size(); ++i) {
    const auto& [dtype, shape, key] = blueprint.buffers[i];
    if (key.empty()) {
      if (i >= blueprint.inputs.size() && is_carried(dtype)) {
        fail("buffer {} is a temporary, and cannot be {}", i, dtype);
      }
      continue;
    }
    const auto found = tensors.find(key);
    if (found == tensors.end() || i < blueprint.inputs.size()) {
      fail("buffer {} names the tensor \"{:.200}\", {}", i, key,
           found == tensors.end() ? "which is missing" : "but is an input");
    }
    const Tensor& tensor = found->second;
    if (tensor.dtype() != dtype ||
        !std::ranges::equal(shape, tensor.sizes(),
                            [](const Term& t, int64_t n) { return t.is(n); })) {
      fail("the tensor \"{:.200}\" is {} {}, and buffer {} is not", key, tensor.dtype(),
           tensor.sizes(), i);
    }
    used.insert(key);
  }
  for (const auto& [key, tensor] : tensors) {
    if (!used.contains(key)) {
      fail("no buffer holds the tensor \"{:.200}\"", key);
    }
  }
}

}  // namespace

void check_shape(IntArrayRef shape, DType dtype) {
  int64_t bytes = element_size(dtype);
  for (const int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(bytes, std::max<int64_t>(size, 1), &bytes) ||
        bytes > kMostBytes) {
      fail("the shape {} has a negative size, or is too large", shape);
    }
  }
}

void check_bounds(const Graph& graph, const View& view) {
  const Buffer& buffer = graph.buffers[view.buffer];
  // Another dtype's elements could be misaligned in memory that a caller or an arena provides.
  if (element_size(carrier_of(view.dtype)) > element_size(carrier_of(buffer.dtype))) {
    fail("it views {} as the wider {}", buffer.dtype, view.dtype);
  }
  int64_t low = view.offset;
  int64_t high = view.offset;
  bool overflows = false;
  for (size_t d = 0; d < view.sizes.size(); ++d) {
    int64_t span = 0;
    overflows = overflows || __builtin_mul_overflow(view.sizes[d] - 1, view.strides[d], &span) ||
                __builtin_add_overflow(span < 0 ? low : high, span, span < 0 ? &low : &high);
  }
  if (overflows || low < 0 || high >= buffer.bytes() / element_size(view.dtype)) {
    fail("a view of {} {} with the strides {} and the offset {} reaches outside buffer {}, {} {}",
         view.dtype, view.sizes, view.strides, view.offset, view.buffer, buffer.dtype,
         buffer.shape);
  }
}

void check_call(const Graph& graph, const GraphCall& node) {
  const Op& op = *node.op;
  check_operands(node);
  check_by_shape_rule(node);
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    const View& output = node.outputs[i];
    if (graph.buffers[output.buffer].role != Buffer::Role::temporary) {
      fail("it writes to buffer {}, which is an input or a stored tensor", output.buffer);
    }
    for (size_t j = 0; j < i; ++j) {
      if (may_overlap(output, node.outputs[j])) {
        fail("{} overlaps {}", op.outputs[i].name, op.outputs[j].name);
      }
    }
    for (size_t j = 0; j < node.inputs.size(); ++j) {
      const auto* input = std::get_if<View>(&node.inputs[j]);
      if (input != nullptr && !(*input == output && (op.in_place_inputs >> j & 1) != 0) &&
          may_overlap(output, *input)) {
        fail("{} overlaps {}", op.outputs[i].name, op.inputs[j].name);
      }
    }
  }
}

void check_blueprint(const Blueprint& blueprint, const StoredTensors& tensors) {
  check_dims(blueprint.dims);
  check_stored(blueprint, tensors);
  check_names("inputs", blueprint.inputs);
  std::vector<std::string> names;
  for (const NamedView& output : blueprint.outputs) {
    names.push_back(output.name);
  }
  check_names("outputs", std::exchange(names, {}));
  for (const auto* list : {&blueprint.parameters, &blueprint.module_buffers}) {
    for (const auto& [name, view] : *list) {
      names.push_back(name);
      if (blueprint.buffers[view.buffer].tensor.empty() || !are_literals(view.sizes) ||
          !are_literals(view.strides) || !view.offset.is_literal()) {
        fail("\"{:.200}\" is no fixed view of a stored tensor", name);
      }
    }
  }
  check_names("parameters and buffers", names);

  std::set<int32_t> given;
  for (size_t i = 0; i < blueprint.inputs.size(); ++i) {
    for (const Term& size : blueprint.buffers[i].shape) {
      given.insert(input_size(blueprint, size).dim);
    }
  }
  DimSizes lowest;
  DimSizes highest;
  for (const Dim& dim : blueprint.dims) {
    if (!given.contains(static_cast<int32_t>(lowest.size()))) {
      fail("no input's shape gives the dim {}", dim.name);
    }
    lowest.push_back(dim.min);
    highest.push_back(dim.max);
  }
  instantiate(blueprint, lowest);
  if (!highest.empty()) {
    instantiate(blueprint, highest);
  }
}

}  // namespace tenon::detail
