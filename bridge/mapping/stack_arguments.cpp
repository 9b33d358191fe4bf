#include "mapping/stack_arguments.hpp"

#include "device/devices.hpp"
#include "device/tensors.hpp"

namespace tenon::bridge {
namespace {

Scalar own_scalar(const c10::Scalar& value) {
  if (value.isComplex() || value.type() == c10::kUInt64) {
    throw Declined{"Tenon has no numbers of the type " + name_of(value.type())};
  }
  if (value.isFloatingPoint()) {
    return value.toDouble();
  }
  return value.isBoolean() ? Scalar(value.toBool()) : Scalar(value.toLong());
}

const at::Tensor* first_on_plugin(c10::ArrayRef<c10::IValue> values) {
  for (const c10::IValue& value : values) {
    if (value.isTensor() && value.toTensor().defined() && value.toTensor().is_privateuseone()) {
      return &value.toTensor();
    }
    if (const at::Tensor* found = value.isList() ? first_on_plugin(value.toListRef()) : nullptr) {
      return found;
    }
  }
  return nullptr;
}

}  // namespace

Device device_among(c10::ArrayRef<c10::IValue> values) {
  if (const at::Tensor* tensor = first_on_plugin(values)) {
    return device_at(tensor->device());
  }
  const auto* const named = std::ranges::find_if(values, &c10::IValue::isDevice);
  return device_at(named != values.end() ? std::optional(named->toDevice()) : std::nullopt);
}

DType StackArguments::own_dtype(c10::ScalarType dtype) const {
  const std::optional<DType> own = dtype_on(device_, dtype);
  if (!own) {
    throw Declined{c10::str(device_.str(), " has no ", name_of(dtype))};
  }
  return *own;
}

void expect_on(Device device, const at::Tensor& tensor, std::string_view op) {
  TORCH_CHECK(tensor.device() == torch_device(device), op,
              ": Expected all tensors to be on the same device, but found at least two devices, ",
              torch_device(device), " and ", tensor.device());
}

std::optional<DType> StackArguments::out_dtype() const {
  return schema_.arguments().back().is_out()
             ? std::optional(own_dtype(values_.back().toTensor().scalar_type()))
             : std::nullopt;
}

Tensor StackArguments::on_device(const at::Tensor& tensor) const {
  expect_on(device_, tensor, schema_.name());
  if (tensor.is_neg()) {
    throw Declined{"an operand is negated lazily"};
  }
  return seen_by_tenon(tensor, own_dtype(tensor.scalar_type()));
}

/// As on CUDA, indices and tensors of no dimensions may be on the CPU.
Tensor StackArguments::input(const c10::IValue& value, bool is_index) const {
  if (value.isNone() || !value.toTensor().defined()) {
    return {};
  }
  const at::Tensor& tensor = value.toTensor();
  if (tensor.is_cpu() && tensor.dim() == 0) {
    if (&value == values_.data() && is_in_place(schema_)) {
      throw Declined{"it writes a tensor on the CPU"};
    }
    const Scalar number = own_scalar(tensor.item());
    return tensor.unsafeGetTensorImpl()->is_wrapped_number()
               ? full({}, number, device_)
               : full({}, number, TensorOptions(device_).dtype(own_dtype(tensor.scalar_type())));
  }
  if (tensor.is_cpu() && is_index) {
    return sent_to(seen_by_tenon(tensor, own_dtype(tensor.scalar_type())), device_);
  }
  return on_device(tensor);
}

void StackArguments::read(Tensor& value) { value = input(next(), false); }

void StackArguments::read_operand(Tensor& value) {
  const c10::IValue& given = next();
  if (!given.isTensor()) {
    value = make_number(own_scalar(given.toScalar()));
  } else if (const at::Tensor& tensor = given.toTensor();
             tensor.unsafeGetTensorImpl()->is_wrapped_number() ||
             (tensor.is_cpu() && tensor.dim() == 0 && !dtype_on(device_, tensor.scalar_type()))) {
    value = make_number(own_scalar(tensor.item()));
  } else {
    value = input(given, false);
  }
}

void StackArguments::read(std::vector<Tensor>& value) {
  const bool are_indices = schema_.arguments()[position_].name() == "indices";
  for (const c10::IValue& entry : next().toListRef()) {
    value.push_back(input(entry, are_indices));
  }
}

void StackArguments::read(Dims& value) {
  const c10::IValue& given = next();
  if (given.isInt()) {
    value.push_back(given.toInt());
  } else if (!given.isNone()) {
    for (const c10::IValue& entry : given.toListRef()) {
      value.push_back(entry.toInt());
    }
  }
}

void StackArguments::read(Scalar& value) {
  const c10::IValue& given = next();
  value = own_scalar(given.isTensor() ? given.toTensor().item() : given.toScalar());
}

void StackArguments::read(DType& value) { value = own_dtype(next().toScalarType()); }

void StackArguments::read(std::optional<DType>& value) {
  value = skip_none() ? out_dtype() : own_dtype(next().toScalarType());
}

void StackArguments::read(std::string_view& value) { value = next().toStringView(); }

void StackArguments::read(Reduction& value) {
  value.name = std::array{"none", "mean", "sum"}.at(next().toInt());
}

void StackArguments::read(Wanted& value) {
  const c10::ArrayRef<c10::IValue> list = next().toListRef();
  for (size_t i = 0; i < list.size(); ++i) {
    value.set(i, list[i].toBool());
  }
}

void StackArguments::read(TensorOptions& value) {
  const std::optional<DType> dtype = out_dtype();
  value = dtype ? TensorOptions(device_).dtype(*dtype) : device_;
}

void StackArguments::read(Out& value) {
  if (is_in_place(schema_)) {
    written_ = on_device(values_[0].toTensor());
    value = in_place(written_);
  }
}

bool StackArguments::skip_none() {
  const bool is_none = position_ >= values_.size() || schema_.arguments()[position_].is_out() ||
                       values_[position_].isNone();
  position_ += is_none ? 1 : 0;
  return is_none;
}

}  // namespace tenon::bridge
