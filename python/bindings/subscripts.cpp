// x[...] and x[...] = value.
#include <tenon/functions.hpp>
#include <tenon/indexing.hpp>

#include "nested_lists.hpp"
#include "runtime/fail.hpp"
#include "tensor/tensor_impl.hpp"

namespace tenon::python {
namespace {

using indexing::TensorIndex;

int64_t clamped_index(PyObject* index) {
  const Py_ssize_t clamped = PyNumber_AsSsize_t(index, nullptr);
  if (clamped == -1 && PyErr_Occurred() != nullptr) {
    nb::raise_python_error();
  }
  return clamped;
}

indexing::Slice slice_from(PyObject* slice) {
  Py_ssize_t start = 0;
  Py_ssize_t stop = 0;
  Py_ssize_t step = 0;
  if (PySlice_Unpack(slice, &start, &stop, &step) != 0) {
    nb::raise_python_error();
  }
  if (step < 0) {
    detail::fail<std::invalid_argument>(
        "index: a slice's step must be positive, not {}. Use flip() to reverse.", step);
  }
  return {start == 0 ? std::nullopt : std::optional<int64_t>(start),
          stop == PY_SSIZE_T_MAX ? std::nullopt : std::optional<int64_t>(stop), step};
}

bool is_sequence(PyObject* object) {
  return PySequence_Check(object) != 0 && !PyUnicode_Check(object) && !is_tensor(object);
}

Tensor tensor_of(nb::handle sequence, std::optional<DType> dtype, Device device) {
  if (PyList_Check(sequence.ptr()) || PyTuple_Check(sequence.ptr())) {
    return from_nested(sequence, dtype, device);
  }
  const nb::object as_tensor = nb::module_::import_("tenon._creation").attr("as_tensor");
  return unwrap(as_tensor(sequence, dtype ? nb::cast(*dtype) : nb::none(), device));
}

TensorIndex index_from(PyObject* item, const Tensor& indexed) {
  if (PySlice_Check(item)) {
    return slice_from(item);
  }
  if (item == Py_None || item == Py_Ellipsis) {
    return item == Py_None ? TensorIndex(indexing::None) : TensorIndex(indexing::Ellipsis);
  }
  if (is_tensor(item)) {
    return tensor_in(item);
  }
  const std::optional<Scalar> number = number_from(item);
  if (number && !number->is_floating_point() && !number->is_complex()) {
    return number->type() == kBool ? TensorIndex(number->to<bool>())
                                   : TensorIndex(number->to<int64_t>());
  }
  if (!number && is_sequence(item)) {
    const Tensor values = tensor_of(item, {}, indexed.device());
    // An empty list has no dtype of its own.
    return values.numel() == 0 && values.is_floating_point() ? values.to(kInt64) : values;
  }
  if (!number && PyIndex_Check(item) != 0) {
    return clamped_index(item);
  }
  detail::fail<IndexError>(
      "index: expected integers, bools, slices, None, ..., or tensors or sequences of integers or "
      "bools, not {}",
      type_name(item));
}

struct Subscript {
  Subscript(const Tensor& indexed, nb::handle key) {
    detail::refuse_sparse("indexing", indexed);
    const nb::tuple items =
        PyTuple_Check(key.ptr()) ? nb::borrow<nb::tuple>(key) : nb::make_tuple(key);
    indices.reserve(items.size());
    for (const nb::handle item : items) {
      if (const auto* tensor = indices.emplace_back(index_from(item.ptr(), indexed)).as<Tensor>()) {
        gathers_much = gathers_much || is_long_work(*tensor) || is_long_work(indexed);
      }
    }
  }

  std::vector<TensorIndex> indices;
  bool gathers_much = false;
};

Tensor get_item(const Tensor& self, nb::handle key) {
  const Subscript subscript(self, key);
  const WithoutGil others_run(subscript.gathers_much);
  return index(self, subscript.indices);
}

void set_item(const Tensor& self, nb::handle key, nb::handle value) {
  const Subscript subscript(self, key);
  const auto put = [&](const Operand& operand) {
    const WithoutGil others_run(subscript.gathers_much || is_long_work(self));
    index_put_(self, subscript.indices, operand);
  };
  if (is_tensor(value.ptr())) {
    put(tensor_in(value.ptr()));
  } else if (const std::optional<Scalar> number = number_from(value.ptr())) {
    put(*number);
  } else if (is_sequence(value.ptr())) {
    put(tensor_of(value, self.dtype(), self.device()));
  } else {
    nb::raise_type_error("cannot assign a %s to a tensor's elements",
                         type_name(value.ptr()).c_str());
  }
}

const Bindings bindings([](nb::module_&) {
  def_method("__getitem__", get_item, nb::arg().none());
  def_method("__setitem__", set_item, nb::arg().none(), nb::arg().none());
});

}  // namespace
}  // namespace tenon::python
