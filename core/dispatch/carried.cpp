#include "dispatch/carried.hpp"

#include "dispatch/op.hpp"

namespace tenon::detail {

void (*execute_on_bytes)(const Call& call) = nullptr;
void (*execute_on_complex)(const Call& call) = nullptr;

namespace {

Tensor retyped(const Tensor& tensor, DType dtype) {
  if (is_batched(tensor)) {
    const BatchDim examples = batch_of(tensor).back();
    return hidden(retyped(exposed(tensor, examples), dtype), examples.level);
  }
  show_to_recorder(tensor);
  Dims sizes = tensor.sizes();
  Dims strides = tensor.strides();
  const auto recounted = [&](int64_t elements) {
    return elements * tensor.element_size() / element_size(dtype);
  };
  std::ranges::transform(strides, strides.begin(), recounted);
  if (is_complex(tensor.dtype())) {
    sizes.push_back(2);
    strides.push_back(1);
  } else if (is_complex(dtype)) {
    sizes.erase(sizes.size() - 1);
    strides.erase(strides.size() - 1);
  }
  const TensorImpl& source = impl(tensor);
  Tensor made = make_tensor(source.storage, dtype, sizes, strides, recounted(source.offset));
  impl(made).inference = source.inference;
  return made;
}

}  // namespace

Tensor as_carrier(const Tensor& tensor) { return retyped(tensor, carrier_of(tensor.dtype())); }

Tensor as_carried(const Tensor& carrier, DType dtype) { return retyped(carrier, dtype); }

bool execute_carried(const Call& call) {
  DType last = kBool;
  for (const Tensor& input : call.inputs) {
    last = input.defined() ? std::max(last, input.dtype()) : last;
  }
  for (const Tensor* output : call.outputs) {
    last = output->defined() ? std::max(last, output->dtype()) : last;
  }
  if (!is_carried(last)) [[likely]] {
    return false;
  }
  const auto function = is_complex(last) ? execute_on_complex : execute_on_bytes;
  if (function == nullptr) {
    fail<TypeError>("{} does not take {}", call.op.name, last);
  }
  if (Recorder* const recording = recorder(); recording != nullptr && is_complex(last)) {
    recording->met_complex(call.op.name);
  }
  function(call);
  return true;
}

}  // namespace tenon::detail
