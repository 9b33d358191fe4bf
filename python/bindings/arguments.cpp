#include "arguments.hpp"

#include <nanobind/stl/string_view.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <tenon/error.hpp>

#include "bindings.hpp"
#include "ops/deliver_all.hpp"

namespace tenon::python {
namespace {

/// NumPy's keywords, which PyTorch takes too, and the one that Python reserves.
constexpr std::pair<std::string_view, std::string_view> kAliases[] = {
    {"axis", "dim"}, {"keepdims", "keepdim"}, {"x", "input"},    {"a", "input"},  {"x1", "input"},
    {"x2", "other"}, {"self", "input"},       {"from", "from_"}, {"dim", "dims"}, {"dims", "dim"}};

/// The number of parameters if there is no such one.
size_t position_of(std::span<const Parameter> parameters, std::string_view keyword) {
  auto found = std::ranges::find(parameters, keyword, &Parameter::name);
  for (const auto& [alias, name] : kAliases) {
    if (found == parameters.end() && alias == keyword) {
      found = std::ranges::find(parameters, name, &Parameter::name);
    }
  }
  return found - parameters.begin();
}

bool is_list(PyObject* object) { return PyTuple_Check(object) || PyList_Check(object); }

PyObject* named_tuple_class(const char* names) {
  static std::map<const char*, PyObject*> classes;
  PyObject*& type = classes[names];
  if (type == nullptr) {
    type = nb::module_::import_("tenon._types").attr("result_class")(names).release().ptr();
  }
  return type;
}

}  // namespace

std::string_view PythonCall::keyword(size_t i) const {
  return nb::cast<std::string_view>(
      nb::handle(PyTuple_GetItem(keywords, static_cast<Py_ssize_t>(i))));
}

bool Arguments::parse(const Overload& overload, const PythonCall& call, bool reads_tensors) {
  const std::span<const Parameter> parameters = overload.parameters;
  const size_t count = call.positional.size();
  if (count > overload.positional && !overload.variadic) {
    return false;
  }
  PyObject* objects[kMaxParameters];
  for (size_t i = 0; i < parameters.size(); ++i) {
    objects[i] = i < count && i < overload.positional ? call.positional[i] : nullptr;
  }
  for (size_t k = 0; k < call.keyword_count(); ++k) {
    const size_t i = position_of(parameters, call.keyword(k));
    if (i == parameters.size() || objects[i] != nullptr) {
      return false;
    }
    objects[i] = call.keyword_value(k);
  }

  reads_tensors_ = reads_tensors;
  integers_used_ = 0;
  for (size_t i = 0; i < parameters.size(); ++i) {
    Slot& slot = slots_[i];
    bool fits = false;
    // NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): all were set above
    if (objects[i] == nullptr) {
      slot.state = State::absent;
      fits = parameters[i].has_default;
    } else if (objects[i] == Py_None) {
      slot.state = State::none;
      fits = parameters[i].takes_none;
    } else {
      slot.state = State::value;
      const bool is_spread = overload.variadic && i + 1 == overload.positional && i < count &&
                             (count > overload.positional || !is_list(objects[i]));
      fits = is_spread ? convert_list(slot, parameters[i].kind, call.positional.subspan(i))
                       : convert(slot, parameters[i].kind, objects[i]);
    }
    if (!fits) {
      return false;
    }
  }
  return true;
}

bool Arguments::convert(Slot& slot, Kind kind, PyObject* object) {
  const auto keep = [&](const auto& value) {
    slot.integer = value ? static_cast<int64_t>(*value) : 0;
    return value.has_value();
  };
  switch (kind) {
    case Kind::tensor:
    case Kind::operand:
      if (!is_tensor(object)) {
        return kind == Kind::operand && convert_number(slot, kind, object);
      }
      slot.tensor = &tensor_in(object);
      has_tensor_ = true;
      has_long_work_ = has_long_work_ || python::is_long_work(*slot.tensor);
      return true;
    case Kind::tensors:
    case Kind::integers:
    case Kind::reals:
      if (is_list(object)) {
        return convert_sequence(slot, kind, object);
      }
      return kind != Kind::tensors && convert_list(slot, kind, {&object, 1});
    case Kind::dtype:
      return keep(dtype_from(object));
    case Kind::memory_format:
      return keep(memory_format_from(object));
    case Kind::layout:
      return is_layout(object);
    case Kind::generator:
      slot.data = generator_from(object);
      return slot.data != nullptr;
    case Kind::device: {
      const std::optional<Device> device = device_from(object);
      slot.data = device ? &device->state() : nullptr;
      return device.has_value();
    }
    case Kind::text: {
      std::string_view text;
      const bool is_text = nb::try_cast(nb::handle(object), text);
      slot.data = text.data();
      slot.size = text.size();
      return is_text;
    }
    default:
      return convert_number(slot, kind, object);
  }
}

std::optional<Scalar> Arguments::number_of_kind(Kind kind, PyObject* object) const {
  if (kind == Kind::bits && PyLong_Check(object)) {
    return static_cast<int64_t>(PyLong_AsUnsignedLongLongMask(object));
  }
  std::optional<Scalar> number = number_from(object);
  if (!number && reads_tensors_ && is_tensor(object)) {
    // Reading one that requires grad would cut it out of the graph unnoticed.
    const Tensor& tensor = tensor_in(object);
    if (tensor.numel() == 1 && !tensor.requires_grad() &&
        (tensor.dim() == 0 || kind == Kind::integer)) {
      number = tensor.item();
    }
  }
  const bool wrong_type =
      number && ((kind == Kind::boolean && number->type() != kBool) ||
                 (kind == Kind::real && number->is_complex()) ||
                 ((kind == Kind::integer || kind == Kind::bits) && number->type() != kInt64));
  return wrong_type ? std::nullopt : number;
}

bool Arguments::convert_number(Slot& slot, Kind kind, PyObject* object) {
  const std::optional<Scalar> number = number_of_kind(kind, object);
  if (!number) {
    return false;
  }
  slot.tensor = nullptr;
  slot.number_type = number->type();
  if (kind == Kind::real || detail::is_continuous(number->type())) {
    slot.real = number->real();
    slot.imag = number->imag();
  } else {
    slot.integer = number->to<int64_t>();
  }
  largest_ = std::max(largest_, std::abs(number->real()));
  return true;
}

bool Arguments::convert_sequence(Slot& slot, Kind kind, PyObject* sequence) {
  // A copy, as converting an item can run code that changes a list.
  const nb::object tuple = nb::steal(checked(PySequence_Tuple(sequence)));
  const Py_ssize_t size = Py_SIZE(tuple.ptr());
  PyObject* few[kMaxRank];
  std::vector<PyObject*> many(size > std::ssize(few) ? size : 0);
  PyObject** items = many.empty() ? few : many.data();
  for (Py_ssize_t i = 0; i < size; ++i) {
    items[i] = PyTuple_GetItem(tuple.ptr(), i);
  }
  return convert_list(slot, kind, {items, static_cast<size_t>(size)});
}

bool Arguments::convert_list(Slot& slot, Kind kind, std::span<PyObject* const> items) {
  slot.size = items.size();
  if (kind == Kind::tensors) {
    if (!std::ranges::all_of(items, is_tensor)) {
      return false;
    }
    std::vector<Tensor>& tensors = tensor_lists_.emplace_front();
    tensors.reserve(items.size());
    int64_t elements = 0;
    for (PyObject* item : items) {
      const Tensor& tensor = tensors.emplace_back(tensor_in(item));
      elements += std::min(tensor.numel(), kLongWork);
      has_long_work_ = has_long_work_ || elements >= kLongWork || python::is_long_work(tensor);
    }
    has_tensor_ = true;
    slot.data = tensors.data();
    return true;
  }

  int64_t* integers = nullptr;
  double* reals = nullptr;
  if (kind == Kind::reals) {
    slot.data = reals = real_lists_.emplace_front(items.size()).data();
  } else if (items.size() <= std::size(integers_) - integers_used_) {
    slot.data = integers = integers_ + std::exchange(integers_used_, integers_used_ + items.size());
  } else {
    slot.data = integers = integer_lists_.emplace_front(items.size()).data();
  }
  double product = 1;
  for (size_t i = 0; i < items.size(); ++i) {
    const auto number = number_of_kind(kind == Kind::reals ? Kind::real : Kind::integer, items[i]);
    if (!number) {
      return false;
    }
    if (kind == Kind::reals) {
      reals[i] = number->to<double>();
    } else {
      integers[i] = number->to<int64_t>();
    }
    product *= number->to<double>();
  }
  largest_ = std::max(largest_, product);
  return true;
}

bool Arguments::has_sparse(const Overload& overload) const {
  const auto is_sparse = [](const Tensor& x) { return detail::any_sparse(x); };
  for (size_t i = 0; i < overload.parameters.size(); ++i) {
    const Kind kind = overload.parameters[i].kind;
    const bool is_one = kind == Kind::tensor || kind == Kind::operand;
    if (has(i) && ((is_one && slots_[i].tensor != nullptr && is_sparse(tensor(i))) ||
                   (kind == Kind::tensors && std::ranges::any_of(get<TensorList>(i), is_sparse)))) {
      return true;
    }
  }
  return false;
}

bool Arguments::is_long_work() const {
  return has_tensor_ ? has_long_work_ : largest_ >= static_cast<double>(kLongWork);
}

template <>
Scalar Arguments::get(size_t i) const {
  const Slot& slot = slots_[i];
  if (slot.number_type == kFloat64) {
    return slot.real;
  }
  if (slot.number_type == kComplexDouble) {
    return Scalar(slot.real, slot.imag);
  }
  return slot.number_type == kBool ? Scalar(slot.integer != 0) : Scalar(slot.integer);
}

template <>
IntArrayRef Arguments::get(size_t i) const {
  return {static_cast<const int64_t*>(slots_[i].data), slots_[i].size};
}

template <>
std::span<const double> Arguments::get(size_t i) const {
  return {static_cast<const double*>(slots_[i].data), slots_[i].size};
}

template <>
TensorList Arguments::get(size_t i) const {
  return TensorList(static_cast<const Tensor*>(slots_[i].data), slots_[i].size);
}

template <>
std::string_view Arguments::get(size_t i) const {
  return {static_cast<const char*>(slots_[i].data), slots_[i].size};
}

template <>
Device Arguments::get(size_t i) const {
  return Device(*static_cast<detail::DeviceState*>(const_cast<void*>(slots_[i].data)));
}

Operand Arguments::operand(size_t i) const {
  return has(i) && slots_[i].tensor == nullptr ? Operand(get<Scalar>(i)) : Operand(tensor(i));
}

TensorOptions Arguments::options(size_t i, const Tensor& out) const {
  TensorOptions defaults;
  if (out.defined()) {
    defaults = out.options();
  } else if (get<bool>(i + 3, false)) {
    defaults = host_device();
  }
  const TensorOptions typed = has(i) ? defaults.dtype(get<DType>(i)) : defaults;
  return (has(i + 1) ? typed.device(get<Device>(i + 1)) : typed)
      .requires_grad(get<bool>(i + 2, false));
}

void Arguments::give(Tensor result) {
  given_ = Given::tensor;
  tensor_result_ = std::move(result);
}

void Arguments::give(std::vector<Tensor> results) {
  given_ = Given::tensors;
  tensor_results_ = std::move(results);
}

void Arguments::give(Scalar result) {
  given_ = Given::number;
  number_result_ = result;
}

void Arguments::give(DType result) {
  given_ = Given::dtype;
  number_result_ = static_cast<int64_t>(result);
}

void Arguments::pin_if(size_t i) {
  if (get<bool>(i, false)) {
    const bool requires_grad = tensor_result_.requires_grad();
    tensor_result_ = tensor_result_.detach().pin_memory().requires_grad_(requires_grad);
  }
}

void Arguments::deliver(const char* op, size_t i) {
  if (!has(i)) {
    return;
  }
  const bool is_one = given_ == Given::tensor;
  const auto results = is_one ? std::span(&tensor_result_, 1) : std::span(tensor_results_);
  const TensorList targets = is_one ? TensorList(&tensor(i), 1) : get<TensorList>(i);
  if (targets.size() != results.size()) {
    detail::fail<TypeError>("{}: expected {} tensors as out, not {}", op, results.size(),
                            targets.size());
  }
  detail::deliver_all(op, TensorList(results.data(), results.size()), targets);
  std::ranges::copy(targets, results.begin());
}

PyObject* Arguments::take_result(const Overload& overload) {
  switch (given_) {
    case Given::tensor:
      return to_python(std::move(tensor_result_));
    case Given::number:
      return to_python(number_result_);
    case Given::dtype:
      return to_python(static_cast<DType>(number_result_.to<int64_t>()));
    case Given::nothing:
      return Py_NewRef(Py_None);
    case Given::tensors:
      break;
  }
  nb::object results = nb::steal(checked(PyTuple_New(std::ssize(tensor_results_))));
  for (size_t i = 0; i < tensor_results_.size(); ++i) {
    PyTuple_SetItem(results.ptr(), i, to_python(std::move(tensor_results_[i])));
  }
  if (overload.result_names == nullptr) {
    return results.release().ptr();
  }
  return checked(PyObject_CallObject(named_tuple_class(overload.result_names), results.ptr()));
}

}  // namespace tenon::python
