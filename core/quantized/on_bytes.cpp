// The calls that take float8 and quantized operands: casts, fill, abs, comparisons, and the ops
// that only move elements. Each becomes calls on the bytes.
#include <cmath>

#include "dispatch/carried.hpp"
#include "dispatch/job.hpp"
#include "dispatch/outputs.hpp"
#include "ops/quantizer.hpp"
#include "quantized/float8_casts.hpp"
#include "runtime/float8.hpp"

namespace tenon::detail {
namespace {

[[noreturn]] void refuse_bytes(std::string_view op, DType dtype) {
  fail<TypeError>("{} does not take {}. {}", op, dtype,
                  is_quantized(dtype) ? "Use dequantize()." : "Convert it with to().");
}

bool is_in_bytes(const Tensor& operand) {
  return operand.defined() && is_carried_in_a_byte(operand.dtype());
}

/// The first such operand.
const Tensor& operand_in_bytes(const Call& call) {
  for (const Tensor& input : call.inputs) {
    if (is_in_bytes(input)) {
      return input;
    }
  }
  return **std::ranges::find_if(call.outputs, [](const Tensor* x) { return is_in_bytes(*x); });
}

uint8_t float8_byte(Scalar value, DType dtype) {
  uint8_t byte = 0;
  store_element(value, dtype, &byte);
  return byte;
}

/// On the target's device. The host would read a queued download too early.
Tensor brought_to(const Tensor& target, const Tensor& source, DType dtype, bool non_blocking) {
  return source.to(target.device(), dtype, non_blocking && target.device() != host_device());
}

/// A tensor that fills its storage takes the source's quantizer. Any other must keep the one that
/// the rest of the storage has.
void copy_to_quantized(const Tensor& target, const Tensor& source, bool non_blocking) {
  if (source.dtype() == target.dtype()) {
    Quantizer theirs = quantizer_of("copy", source.expand(target.sizes()));
    const bool adopts = fills_its_storage(target) || (!has_quantizer(target) && !theirs.axis);
    if (!adopts && !has_quantizer(target)) {
      fail("copy: tensors that are quantized per channel cannot be joined. Use dequantize().");
    }
    if (adopts || theirs == quantizer_of("copy", target)) {
      as_carrier(target).copy_(as_carrier(source), non_blocking);
      if (adopts) {
        set_quantizer(target, std::move(theirs));
      }
      return;
    }
  }
  if (!has_quantizer(target)) {
    fail<TypeError>("copy: {} cannot become {} without a scale. Use quantize_per_tensor().",
                    source.dtype(), target.dtype());
  }
  const Tensor values = brought_to(target, dequantize(source), kFloat32, non_blocking);
  as_carrier(target).copy_(
      nearest_levels(values.expand(target.sizes()), quantizer_of("copy", target), target.dtype()));
}

void copy_bytes(const Tensor& target, const Tensor& source, bool non_blocking) {
  if (target.is_quantized()) {
    copy_to_quantized(target, source, non_blocking);
  } else if (source.is_quantized()) {
    fail<TypeError>("copy: {} cannot be converted to {}. Use dequantize() or int_repr().",
                    source.dtype(), target.dtype());
  } else if (source.dtype() == target.dtype()) {
    as_carrier(target).copy_(as_carrier(source), non_blocking);
  } else if (is_float8(target.dtype())) {
    const Tensor values = brought_to(target, source, kFloat32, non_blocking);
    as_carrier(target).copy_(float8_encoded(values, target.dtype()));
  } else {
    const Tensor bytes = brought_to(target, as_carrier(source), kUInt8, non_blocking);
    target.copy_(float8_decoded(bytes, source.dtype()));
  }
}

/// eq and lt. As beside any float, a number is first rounded to float8, but it never saturates.
void compare_values(const Call& call, DType dtype) {
  if (is_in_bytes(call.out())) {
    refuse_bytes(call.op.name, call.out().dtype());
  }
  const auto value = [&](const Tensor& x) {
    if (is_number(x) && is_float8(dtype) &&
        std::abs(number_value(x).to<double>()) < float8_format(dtype).limit) {
      return make_number(rounded_to(number_value(x), dtype));
    }
    return is_in_bytes(x) ? dequantize(x) : x;
  };
  execute(
      {call.op, {value(call.in(0)), value(call.in(1))}, {}, call.outputs, call.resizes_outputs});
}

void give_result(const Call& call, Tensor result) {
  if (call.out().defined()) {
    deliver(call.op.name, std::move(result), {&call.out(), call.resizes_outputs});
  } else {
    call.out() = std::move(result);
  }
}

/// An op whose every result is an element of an input. Those inputs agree with `model`.
void move_bytes(const Call& call, const Tensor& model) {
  const Op& op = call.op;
  const DType dtype = model.dtype();
  const auto quantizer = [&](const Tensor& x) {
    return is_quantized(dtype) ? quantizer_of(op.name, x) : Quantizer();
  };
  const Quantizer shared = quantizer(model);
  Operands bytes(call);
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    const Tensor& input = call.in(i);
    if (op.inputs[i].dtype) {
      if (is_in_bytes(input)) {
        refuse_bytes(op.name, input.dtype());
      }
    } else if (is_number(input) && is_float8(dtype)) {
      bytes.replace_input(i, make_number(int64_t{float8_byte(number_value(input), dtype)}));
    } else if (input.dtype() != dtype) {
      fail<TypeError>("{}: cannot mix {} and {}. Convert to one dtype.", op.name, dtype,
                      input.dtype());
    } else if (shared.axis || quantizer(input) != shared) {
      fail("{}: the operands must have one scale and zero point. Use dequantize().", op.name);
    } else {
      bytes.replace_input(i, as_carrier(input));
    }
  }
  const Tensor& output = call.out();
  const bool direct = output.defined() && output.dtype() == dtype && output.numel() != 0 &&
                      (is_float8(dtype) || (has_quantizer(output) && quantizer(output) == shared));
  bytes.replace_output(0, direct ? as_carrier(output) : Tensor());
  execute(bytes.call());
  if (direct) {
    return;
  }
  Tensor result = as_carried(bytes.out(0), dtype);
  if (is_quantized(dtype)) {
    set_quantizer(result, shared);
  }
  give_result(call, std::move(result));
}

void execute_bytes(const Call& call) {
  const WithoutLayers below_all;
  const Op& op = call.op;
  const Tensor& model = operand_in_bytes(call);
  const DType dtype = model.dtype();
  if (op.id == TENON_OP_COPY || op.name == "transfer") {
    copy_bytes(call.out(), call.in(0), !call.attrs.empty() && call.integer(0) != 0);
  } else if (op.id == TENON_OP_FILL && is_float8(dtype)) {
    fill_with(as_carrier(model), int64_t{float8_byte(call.attrs[0].scalar(), dtype)});
  } else if (op.id == TENON_OP_ABS && is_float8(call.in(0).dtype())) {
    give_result(call, as_carried(bitwise_and(as_carrier(model), Float8Format::kSign - 1), dtype));
  } else if (op.id == TENON_OP_EQ || op.id == TENON_OP_LT) {
    compare_values(call, dtype);
  } else if (op.id == TENON_OP_GATHER || op.id == TENON_OP_WHERE ||
             (op.id == TENON_OP_SCATTER && call.integer(1) == TENON_COMBINE_REPLACE)) {
    move_bytes(call, model);
  } else {
    refuse_bytes(op.name, dtype);
  }
}

const bool executes_bytes = (execute_on_bytes = execute_bytes) != nullptr;

}  // namespace
}  // namespace tenon::detail
