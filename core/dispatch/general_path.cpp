#include "dispatch/general_path.hpp"

#include "dispatch/dispatch.hpp"
#include "dispatch/job.hpp"
#include "dispatch/outputs.hpp"
#include "tensor/overlap.hpp"

namespace tenon::detail {
namespace {

/// As in PyTorch, a host tensor of no dimensions can join an elementwise op on any device.
bool may_join_any_device(const Call& call, const Tensor& input) {
  return call.op.family == Family::elementwise && input.dim() == 0 &&
         input.device() == host_device();
}

DeviceState& device_of(const Call& call) {
  const Tensor* chosen = nullptr;
  for (const Tensor& input : call.inputs) {
    if (!input.defined() || is_number(input)) {
      continue;
    }
    if (chosen == nullptr) {
      chosen = &input;
    } else if (impl(input).device != impl(*chosen).device && !may_join_any_device(call, input)) {
      if (!may_join_any_device(call, *chosen)) {
        fail("{}: one operand is on {} and another on {}. Move one with to().", call.op.name,
             chosen->device().str(), input.device().str());
      }
      chosen = &input;
    }
  }
  const Tensor& output = call.out();
  if (output.defined() && (chosen == nullptr || (impl(*chosen).device != impl(output).device &&
                                                 may_join_any_device(call, *chosen)))) {
    chosen = &output;
  }
  return chosen != nullptr ? *impl(*chosen).device : default_device().state();
}

/// Checks the outputs that were supplied, and only then changes or makes any.
void provide_outputs(const Call& call, const Inferred& inferred, DeviceState& device) {
  const Op& op = call.op;
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    if (!call.out(i).defined()) {
      continue;
    }
    check_output(op.name, call.out(i), device, op.output_dtype(i, inferred.dtype),
                 inferred.shapes[i], call.resizes_outputs);
    for (size_t j = 0; j < i; ++j) {
      if (call.out(j).defined() && (call.out(j).is_same(call.out(i)) ||
                                    overlap(call.out(j), call.out(i)) != Overlap::none)) {
        fail("{}: the outputs {} and {} overlap", op.name, op.outputs[j].name, op.outputs[i].name);
      }
    }
    for (const Tensor& input : call.inputs) {
      if (input.is_same(call.out(i)) && input.sizes() != inferred.shapes[i]) {
        fail("{}: cannot resize an output that is also an input", op.name);
      }
    }
  }
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    Tensor& output = call.out(i);
    const DType dtype = op.output_dtype(i, inferred.dtype);
    if (output.defined()) {
      resize_output(output, inferred.shapes[i]);
    } else if (inferred.order != nullptr &&
               inferred.order->sizes().size() == inferred.shapes[i].size()) {
      output = allocate_in_order_of(*inferred.order, device, dtype, inferred.shapes[i]);
    } else {
      output = allocate(device, dtype, inferred.shapes[i]);
    }
  }
}

bool would_round(const Tensor& scalar, DType dtype) {
  if (!is_number(scalar)) {
    return scalar.dtype() != dtype && scalar.dtype() != kBool;
  }
  return rounded_to(number_value(scalar), dtype).to<double>() != number_value(scalar).to<double>();
}

/// The dtype to compute in. PyTorch does not round the 0.1 of `x * 0.1` to a 16-bit x's dtype
/// first, nor a tensor of no dimensions in its place, so such a call runs in float32.
DType working_dtype(const Call& call, DType dtype, const DeviceState& device) {
  if (is_half(dtype) && call.op.accuracy != Accuracy::exact &&
      contains(device.info.dtypes, kFloat32)) {
    for (const Tensor& input : call.inputs) {
      if (input.defined() && input.dim() == 0 && would_round(input, dtype)) {
        return kFloat32;
      }
    }
  }
  return dtype;
}

/// Brings an elementwise op's inputs to its device, dtype and shape.
void settle_inputs(Operands& operands, DeviceState& device, DType dtype, IntArrayRef shape) {
  const Op& op = operands.call().op;
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    if (is_number(operands.in(i))) {
      continue;
    }
    if (impl(operands.in(i)).device != &device) {
      Tensor number = make_number(operands.in(i).item());
      if (!op.inputs[i].any_dtype) {
        operands.replace_input(i, std::move(number));
        continue;
      }
      Tensor element = allocate(device, dtype, {});
      fill_with(element, number_value(number));
      operands.replace_input(i, std::move(element));
    }
    if (has_dtype_of_call(op.inputs[i]) && operands.in(i).dtype() != dtype) {
      operands.replace_input(i, converted(operands.in(i), dtype));
    }
    if (operands.in(i).sizes() != shape) {
      operands.replace_input(i, expanded(operands.in(i), shape));
    }
  }
}

/// Gives a supplied output a stand-in if it has another dtype than the result, or overlaps an
/// input: the result is then as if the input had been copied first. Returns whether the output is
/// exactly an input that it may be.
bool settle_output(Operands& operands, size_t index, DType dtype) {
  const Call& call = operands.call();
  const Tensor& output = call.out(index);
  bool needs_stand_in = output.dtype() != dtype;
  bool in_place = false;
  for (size_t i = 0; i < call.inputs.size() && !needs_stand_in; ++i) {
    if (call.in(i).defined() && !is_number(call.in(i))) {
      const Overlap found = overlap(output, call.in(i));
      const bool allowed = found == Overlap::identical && (call.op.in_place_inputs >> i & 1) != 0;
      in_place = in_place || allowed;
      needs_stand_in = found != Overlap::none && !allowed;
    }
  }
  if (needs_stand_in) {
    operands.replace_output(index, allocate_like(output, dtype));
  }
  return in_place && !needs_stand_in;
}

bool is_empty(const Tensor& tensor) { return tensor.defined() && tensor.numel() == 0; }

void write_for_empty_input(const Call& call) {
  if (call.op.when_empty != nullptr) {
    call.op.when_empty(call);
    return;
  }
  for (const Tensor* output : call.outputs) {
    fill_with(*output, 0);
  }
}

}  // namespace

void execute_in_general(const Call& call) {
  const Op& op = call.op;
  Inferred inferred;
  infer(call, inferred);
  DeviceState& device = device_of(call);
  std::array<bool, kMaxOutputs> supplied{};
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    supplied[i] = call.out(i).defined();
  }
  provide_outputs(call, inferred, device);
  for (const Tensor* output : call.outputs) {
    impl(*output).storage->note_write();
  }
  if (std::ranges::all_of(call.outputs, [](const Tensor* output) { return is_empty(*output); })) {
    return;
  }
  if (std::ranges::any_of(call.inputs, is_empty)) {
    write_for_empty_input(call);
    return;
  }
  if (op.family != Family::elementwise && supplied == decltype(supplied){}) {
    route({call, device, inferred.dtype, false});
    return;
  }

  Operands operands(call);
  const DType dtype = working_dtype(call, inferred.dtype, device);
  if (op.family == Family::elementwise) {
    settle_inputs(operands, device, dtype, inferred.shapes[0]);
  }
  bool in_place = false;
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    if (supplied[i] || dtype != inferred.dtype) {
      in_place = settle_output(operands, i, op.output_dtype(i, dtype)) || in_place;
    }
  }
  route({operands.call(), device, dtype, in_place});
  operands.copy_back(call);
}

}  // namespace tenon::detail
