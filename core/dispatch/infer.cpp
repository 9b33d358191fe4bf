// The part of a shape rule that all ops share: dtypes, and broadcasting.
#include "dispatch/dispatch.hpp"
#include "dispatch/promotion.hpp"

namespace tenon::detail {
namespace {

/// Checks the inputs of a fixed dtype, and works T out from the others.
DType call_dtype(const Call& call) {
  const Op& op = call.op;
  const bool promotes = op.family == Family::elementwise;
  Promotion promotion;
  const TensorParameter* first = nullptr;
  DType dtype = kFloat32;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    const TensorParameter& parameter = op.inputs[i];
    const Tensor& input = call.in(i);
    if (!input.defined()) {
      if (!parameter.optional) {
        fail("{}: {} is an undefined tensor", op.name, parameter.name);
      }
    } else if (parameter.dtype) {
      if (input.dtype() != *parameter.dtype) {
        fail<TypeError>("{}: {} must be {}, not {}", op.name, parameter.name, *parameter.dtype,
                        input.dtype());
      }
    } else if (!parameter.any_dtype && !parameter.wide) {
      if (promotes) {
        promotion.add(input);
      } else if (first != nullptr && input.dtype() != dtype) {
        fail<TypeError>("{}: {} is {} and {} is {}; convert one with to()", op.name, first->name,
                        dtype, parameter.name, input.dtype());
      }
      first = &parameter;
      dtype = input.dtype();
    }
  }
  if (first == nullptr) {
    return call.out().dtype();
  }
  if (!promotes) {
    for (size_t i = 0; i < call.inputs.size(); ++i) {
      if (op.inputs[i].wide && call.in(i).defined() && call.in(i).dtype() != widened(dtype)) {
        fail<TypeError>("{}: {} is {}, so {} must be {}, not {}", op.name, first->name, dtype,
                        op.inputs[i].name, widened(dtype), call.in(i).dtype());
      }
    }
    return dtype;
  }
  // A function of real numbers takes integers too, as the default float.
  dtype = promotion.result();
  return op.dtypes == dtypes::floating && !is_continuous(dtype) ? get_default_dtype() : dtype;
}

void broadcast_inputs(const Call& call, Inferred& result) {
  Dims& shape = result.shapes[0];
  for (const Tensor& input : call.inputs) {
    shape = broadcast_shapes(call.op.name, shape, input.sizes());
  }
  if (call.op.needs_output) {
    const IntArrayRef given = call.out().sizes();
    if (broadcast_shapes(call.op.name, given, shape) != given) {
      fail("{}: cannot broadcast {} to the output's shape, {}", call.op.name, shape, given);
    }
    shape = given;
  }
  for (size_t i = 1; i < call.outputs.size(); ++i) {
    result.shapes[i] = shape;
  }
  for (const Tensor& input : call.inputs) {
    const IntArrayRef strides = input.strides();
    if (input.sizes() == shape && std::ranges::find(strides, 0) == strides.end()) {
      result.order = &input;
      break;
    }
  }
}

}  // namespace

void infer(const Call& call, Inferred& result) {
  const Op& op = call.op;
  result.dtype = call_dtype(call);
  // core/complex says which ops take complex operands.
  if (!contains(op.dtypes, result.dtype) && !is_complex(result.dtype)) [[unlikely]] {
    fail<TypeError>("{} does not take {}; it takes {}", op.name, result.dtype,
                    dtype_names(op.dtypes));
  }
  if (op.family == Family::elementwise) {
    broadcast_inputs(call, result);
  }
  if (op.shape != nullptr) {
    op.shape(call, result);
  }
}

}  // namespace tenon::detail
