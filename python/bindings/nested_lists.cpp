// A tensor from numbers in nested sequences.
#include "nested_lists.hpp"

#include <nanobind/stl/optional.h>

#include <cmath>
#include <tenon/functions.hpp>

#include "dispatch/transfer.hpp"
#include "tensor/tensor_impl.hpp"

namespace tenon::python {
namespace {

using detail::fail;

/// The numbers of a nested sequence in row-major order, with its shape and its natural dtype.
class Flattened {
 public:
  explicit Flattened(nb::handle data) { add(data, 0); }

  detail::Dims shape;
  std::vector<Scalar> numbers;
  std::optional<DType> dtype;

 private:
  void add(nb::handle item, size_t depth) {
    PyObject* object = item.ptr();
    if (PyFloat_CheckExact(object) || PyLong_Check(object)) {
      const Scalar number = *number_from(object);
      add_number(number, number.is_floating_point() ? get_default_dtype() : number.type(), depth);
    } else if (PyList_Check(object) || PyTuple_Check(object)) {
      add_items(item, depth);
    } else if (is_tensor(object)) {
      const Tensor& tensor = tensor_in(object);
      if (tensor.numel() != 1) {
        fail<std::invalid_argument>(
            "tensor: a tensor of the shape {} cannot stand for a number. Use stack().",
            tensor.sizes());
      }
      add_number(tensor.item(), tensor.dtype(), depth);
    } else if (nb::hasattr(item, "__array_interface__")) {
      const nb::object array = nb::module_::import_("tenon._creation").attr("as_tensor")(item);
      const std::optional<DType> before = dtype;
      add(array.attr("tolist")(), depth);
      dtype = promote_types(before.value_or(kBool), unwrap(array).dtype());
    } else if (PyFloat_Check(object)) {
      add_number(PyFloat_AsDouble(object), get_default_dtype(), depth);
    } else if (PyComplex_Check(object)) {
      add_number(*number_from(object), detail::natural_dtype(kComplexDouble), depth);
    } else if (PySequence_Check(object) != 0 && !PyUnicode_Check(object)) {
      add_items(item, depth);
    } else {
      nb::raise_type_error("tensor: expected numbers, or sequences of them, and found %s",
                           type_name(object).c_str());
    }
  }

  void add_number(Scalar number, DType type, size_t depth) {
    if (depth != shape.size()) {
      fail<std::invalid_argument>("tensor: expected a sequence of {} in dimension {}, not a number",
                                  shape[depth], depth);
    }
    numbers.push_back(number);
    dtype = promote_types(dtype.value_or(type), type);
  }

  void add_items(nb::handle sequence, size_t depth) {
    const nb::tuple items(sequence);
    const auto size = static_cast<int64_t>(items.size());
    if (depth == shape.size()) {
      if (!numbers.empty()) {
        fail<std::invalid_argument>("tensor: expected a number in dimension {}, not a sequence",
                                    depth);
      }
      shape.push_back(size);
    } else if (shape[depth] != size) {
      fail<std::invalid_argument>("tensor: expected a sequence of {} in dimension {}, not of {}",
                                  shape[depth], depth, size);
    }
    for (const nb::handle item : items) {
      add(item, depth + 1);
    }
  }
};

void check_fits(Scalar number, DType dtype) {
  if (detail::is_continuous(dtype) || dtype == kBool) {
    return;
  }
  const auto real = number.to<double>();
  const bool is_integer =
      !detail::is_continuous(number.type()) || (real >= -0x1p63 && real < 0x1p63);
  const auto integer = number.to<int64_t>();
  // As in PyTorch, a negative number may wrap into uint8.
  const bool wraps = dtype == kUInt8 && integer < 0 && integer > -256;
  if (!is_integer || (!wraps && detail::rounded_to(integer, dtype).to<int64_t>() != integer)) {
    fail("tensor: {} does not fit in {}", real, dtype);
  }
}

const Bindings bindings([](nb::module_& module) {
  module.def("_from_nested", from_nested, "data"_a.none(), "dtype"_a.none(), "device"_a);
});

}  // namespace

Tensor from_nested(nb::handle data, std::optional<DType> wanted, Device device) {
  const Flattened flat(data);
  const DType dtype = wanted.value_or(flat.dtype.value_or(get_default_dtype()));
  const size_t width = element_size(dtype);
  std::vector<std::byte> bytes(flat.numbers.size() * width);
  for (size_t i = 0; i < flat.numbers.size(); ++i) {
    check_fits(flat.numbers[i], dtype);
    detail::store_element(flat.numbers[i], dtype, &bytes[i * width]);
  }
  Tensor result = empty(flat.shape, TensorOptions(dtype).device(device));
  if (result.numel() > 0) {
    const WithoutGil others_run(is_long_work(result));
    detail::upload(result, bytes.data());
  }
  return result;
}

}  // namespace tenon::python
