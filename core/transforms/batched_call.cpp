// Executes a batched call, and has the rules of the families of ops.
#include "transforms/batched_call.hpp"

#include "dispatch/carried.hpp"
#include "dispatch/job.hpp"
#include "dispatch/outputs.hpp"

namespace tenon::detail {
namespace {

bool has_level(const Tensor& tensor, Level level) {
  return tensor.defined() && find_level(batch_of(tensor), level) != nullptr;
}

/// The output of such an op is new, and is there to give the result's shape.
bool replaces_output(const Op& op) { return op.needs_output && op.family == Family::other; }

void check_outputs(const BatchedCall& batched) {
  const Call& call = batched.call;
  for (size_t i = 0; i < call.outputs.size() && !replaces_output(call.op); ++i) {
    const Tensor& output = call.out(i);
    if (!output.defined()) {
      continue;
    }
    for (size_t input = 0; input < call.inputs.size(); ++input) {
      if (batched.has_examples(input) && !has_level(output, batched.examples.level)) {
        fail(
            "vmap: {} cannot write {} into a tensor {} that is not batched, as each example has "
            "its own. Use the op that does not work in place, or make the tensor with new_zeros() "
            "of a batched one.",
            call.op.name, fmt::format("its batched input `{}`", call.op.inputs[input].name),
            output.sizes());
      }
    }
    check_output(call.op.name, output, *impl(output).device,
                 call.op.output_dtype(i, batched.inferred.dtype), batched.inferred.shapes[i],
                 call.resizes_outputs);
    resize_output(output, batched.inferred.shapes[i]);
  }
}

bool is_promoted(const BatchedCall& batched, size_t input) {
  const TensorParameter& parameter = batched.op.inputs[input];
  return !parameter.dtype && !parameter.any_dtype && !is_number(batched.call.in(input));
}

/// An input of no dimensions counts for less in type promotion, and may be on the host. With the
/// examples in sight it has a dimension, so what one example's call would do is settled here.
void settle_lone_elements(const BatchedCall& batched, Operands& operands) {
  const Call& call = batched.call;
  const DType dtype = batched.inferred.dtype;
  bool differs = false;
  std::optional<Device> device;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    const Tensor& input = call.in(i);
    differs = differs || (batched.has_examples(i) && input.dim() == 0 && is_promoted(batched, i) &&
                          input.dtype() != dtype);
    device = !is_number(input) && input.device() != host_device() ? input.device() : device;
  }
  const DType working = call.op.accuracy == Accuracy::exact ? dtype : widened(dtype);
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    if (device && batched.has_examples(i) && call.in(i).dim() == 0) {
      operands.replace_input(i, operands.in(i).to(*device));
    }
    if (differs && is_promoted(batched, i)) {
      operands.replace_input(i, operands.in(i).to(working));
    }
  }
}

void expose_elementwise_inputs(const BatchedCall& batched, Operands& operands) {
  const Call& call = batched.call;
  // If only the output has examples, the inputs must still make up its shape.
  bool spreads = !call.op.needs_output;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    spreads = spreads && !batched.has_examples(i);
  }
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    const bool has_dims = call.in(i).dim() != 0;
    if (batched.has_examples(i) || (has_dims && (spreads || call.op.shape != nullptr))) {
      Dims shape = batched.shape(0);
      std::fill(shape.begin() + 1, shape.end(), 1);
      std::ranges::copy(call.in(i).sizes(), shape.end() - call.in(i).dim());
      operands.replace_input(i, batched.in(i).view(shape));
    }
  }
  settle_lone_elements(batched, operands);
}

void execute_by_family(const BatchedCall& batched) {
  const Call& call = batched.call;
  Operands operands(call);
  std::vector<Attr> attrs(call.attrs.begin(), call.attrs.end());
  if (call.op.family == Family::elementwise) {
    expose_elementwise_inputs(batched, operands);
  } else {
    for (size_t i = 0; i < call.inputs.size(); ++i) {
      operands.replace_input(i, batched.in(i));
    }
  }
  if (call.op.family == Family::along_dim) {
    attrs[0] = call.integer(0) + 1;
    operands.replace_attrs(attrs);
  }
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    const Tensor& output = call.out(i);
    operands.replace_output(i, output.defined() ? exposed(output, batched.examples) : Tensor());
  }
  dispatch(operands.call());
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    if (!call.out(i).defined()) {
      const Tensor& result = operands.out(i);
      const DType dtype = call.op.has_kernels() || call.op.family == Family::elementwise
                              ? call.op.output_dtype(i, batched.inferred.dtype)
                              : result.dtype();
      call.out(i) = hidden(result.to(dtype), batched.examples.level);
    }
  }
}

/// Programs count on a new result having no gaps, and on its dimensions being in order unless it
/// is channels-last.
Tensor as_new_result(const BatchedCall& batched, const Tensor& found, size_t output) {
  const bool has_examples = found.sizes().size() > batched.inferred.shapes[output].size();
  const Tensor result = (has_examples ? hidden(found, batched.examples.level) : found.detach())
                            .to(batched.op.output_dtype(output, batched.inferred.dtype));
  return is_dense(result) && (result.is_contiguous() || batched.inferred.order != nullptr)
             ? result
             : result.contiguous();
}

void execute_by_rule(const BatchedCall& batched) {
  const Call& call = batched.call;
  const Results found = results_by_rule(batched);
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    Tensor result = as_new_result(batched, found[i], i);
    if (!call.out(i).defined()) {
      call.out(i) = std::move(result);
    } else if (replaces_output(call.op)) {
      rebind(call.out(i), result);
    } else {
      call.out(i).copy_(result);
    }
  }
}

/// Whether only outputs have the level, and no input can be spread over it.
bool has_lone_inputs_only(const BatchedCall& batched) {
  const Call& call = batched.call;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    if (batched.has_examples(i) || call.in(i).dim() != 0) {
      return false;
    }
  }
  return !call.op.needs_output;
}

bool execute_if_batched(const Call& call) {
  const Op& op = call.op;
  // A composite's own calls come here in turn, and a view moves each example alike.
  if (op.kind == OpKind::composite || (op.kind == OpKind::core && op.family == Family::other)) {
    return false;
  }
  const BatchDim* last = nullptr;
  bool is_on_pairs = false;
  const auto look_at = [&](const Tensor& operand) {
    is_on_pairs = is_on_pairs || (operand.defined() && operand.is_complex());
    if (operand.defined() && is_batched(operand) &&
        (last == nullptr || batch_of(operand).back().level > last->level)) {
      last = &batch_of(operand).back();
    }
  };
  std::ranges::for_each(call.inputs, look_at);
  std::ranges::for_each(call.outputs, [&](const Tensor* output) { look_at(*output); });
  // A complex call becomes real ones, which come here in turn.
  if (last == nullptr || is_on_pairs) {
    return false;
  }
  if (!thread_state.in_backward && !RunningVmap::includes(last->level)) {
    fail("{}: a batched tensor has outlived its vmap. Return it from the function instead.",
         op.name);
  }
  if (execute_carried(call)) {
    return true;
  }
  const WithoutLayers below_all;
  const BatchedCall batched(call, *last);
  check_outputs(batched);
  if (op.family == Family::elementwise && has_lone_inputs_only(batched)) {
    const Results results = call_for_all(op, call.inputs, call.attrs);
    for (size_t i = 0; i < call.outputs.size(); ++i) {
      call.out(i) = call.out(i).defined() ? call.out(i).copy_(results[i]) : results[i];
    }
  } else if (op.family == Family::other || has_own_rule(batched)) {
    execute_by_rule(batched);
  } else {
    execute_by_family(batched);
  }
  return true;
}

const bool is_installed = (execute_batched = execute_if_batched) != nullptr;

}  // namespace

BatchedCall::BatchedCall(const Call& of_example, const BatchDim& level)
    : call(of_example), op(of_example.op), examples(level) {
  infer(call, inferred);
}

bool BatchedCall::has_examples(size_t input) const {
  return has_level(call.in(input), examples.level);
}

bool BatchedCall::only_first_has_examples() const {
  for (size_t i = 1; i < call.inputs.size(); ++i) {
    if (has_examples(i)) {
      return false;
    }
  }
  return true;
}

Tensor BatchedCall::in(size_t input) const {
  const Tensor& given = call.in(input);
  return given.defined() && !is_number(given) ? exposed(given, examples) : given;
}

Dims BatchedCall::shape(size_t output) const {
  Dims all = inferred.shapes[output];
  all.insert(0, examples.size);
  return all;
}

}  // namespace tenon::detail
