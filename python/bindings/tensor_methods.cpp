// The attributes and methods of Tensor that are no ops.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <complex>

#include "bindings.hpp"
#include "tensor/tensor_impl.hpp"

namespace tenon::python {
namespace {

template <class T>
nb::object nested_lists(IntArrayRef sizes, const std::vector<T>& values, size_t& next) {
  if (sizes.empty()) {
    return nb::steal(to_python(Scalar(static_cast<T>(values[next++]))));
  }
  nb::object list = nb::steal(checked(PyList_New(sizes[0])));
  for (int64_t i = 0; i < sizes[0]; ++i) {
    PyList_SetItem(list.ptr(), i, nested_lists(sizes.slice(1), values, next).release().ptr());
  }
  return list;
}

template <class T>
nb::object list_of(const Tensor& tensor) {
  std::vector<T> values;
  {
    const WithoutGil others_run(is_long_work(tensor));
    values = tensor.to_vector<T>();
  }
  size_t next = 0;
  return nested_lists(tensor.sizes(), values, next);
}

nb::object to_list(const Tensor& tensor) {
  detail::refuse_sparse("tolist", tensor);
  if (tensor.dtype() == kBool) {
    return list_of<bool>(tensor);
  }
  if (tensor.is_complex()) {
    return list_of<std::complex<double>>(tensor);
  }
  const bool is_real = tensor.is_floating_point() || tensor.is_quantized();
  return is_real ? list_of<double>(tensor) : list_of<int64_t>(tensor);
}

nb::object shape_of(const Tensor& tensor) { return nb::steal(size_to_python(tensor.sizes())); }

void add_attributes() {
  def_property("shape", shape_of, "The size of each dimension.");
  def_property("ndim", [](const Tensor& self) { return self.dim(); });
  def_property("dtype", [](const Tensor& self) { return self.dtype(); });
  def_property("device", [](const Tensor& self) { return self.device(); });
  def_property(
      "is_sparse", [](const Tensor& self) { return self.is_sparse(); },
      "Whether it is a COO tensor.");
  def_property("is_sparse_csr", [](const Tensor& self) { return self.is_sparse_csr(); });
  def_property(
      "is_leaf", [](const Tensor& self) { return self.is_leaf(); },
      "Whether it is not the result of a recorded op.");
  def_property(
      "requires_grad", [](const Tensor& self) { return self.requires_grad(); },
      [](const Tensor& self, bool on) { self.requires_grad_(on); },
      "Whether ops on it are recorded for backward.");
  def_property(
      "grad", [](const Tensor& self) { return self.grad(); },
      [](const Tensor& self, const Tensor& gradient) { self.set_grad(gradient); },
      "What backward has accumulated, for a leaf or after retain_grad(); otherwise None.");
  def_property(
      "data", [](const Tensor& self) { return self.detach(); },
      [](const Tensor& self, nb::handle data) { self.set_data(unwrap(data)); },
      "The same as detach(). Assigning to it gives this tensor the other's memory.");
}

void add_layout_methods() {
  def_method("dim", [](const Tensor& self) { return self.dim(); });
  def_method("numel", [](const Tensor& self) { return self.numel(); });
  def_method("element_size", [](const Tensor& self) { return self.element_size(); });
  def_method("storage_offset", [](const Tensor& self) { return self.storage_offset(); });
  def_method("is_floating_point", [](const Tensor& self) { return self.is_floating_point(); });
  def_method("is_inference", [](const Tensor& self) { return self.is_inference(); });
  def_method(
      "size",
      [](const Tensor& self, std::optional<int64_t> dim) {
        return dim ? nb::int_(self.size(*dim)) : shape_of(self);
      },
      "dim"_a = nb::none(), "The shape, or the size of one dimension.");
  def_method(
      "stride",
      [](const Tensor& self, std::optional<int64_t> dim) -> nb::object {
        detail::refuse_sparse("stride", self);
        return dim ? nb::object(nb::int_(self.stride(*dim)))
                   : nb::object(nb::tuple(nb::cast(self.strides().vec())));
      },
      "dim"_a = nb::none(), "The strides, or that of one dimension, in elements.");
  def_method(
      "is_contiguous",
      [](const Tensor& self, std::optional<MemoryFormat> format) {
        return self.is_contiguous(format.value_or(MemoryFormat::Contiguous));
      },
      "memory_format"_a = nb::none());
  def_method(
      "data_ptr", [](const Tensor& self) { return reinterpret_cast<uintptr_t>(self.data_ptr()); },
      "The address of the first element, on a device whose memory the host can address.");
  def_method("__len__", [](const Tensor& self) {
    if (self.dim() == 0) {
      throw nb::type_error("a tensor of no dimensions has no len()");
    }
    return self.size(0);
  });
}

void add_value_methods() {
  def_method(
      "item",
      [](const Tensor& self) {
        const WithoutGil others_run(is_long_work(self));
        return self.item();
      },
      "The value of a tensor of one element. Waits for the device.");
  def_method("tolist", to_list, "The elements as nested lists of numbers. Waits for the device.");
}

void add_autograd_methods() {
  def_method(
      "detach", [](const Tensor& self) { return self.detach(); },
      "A tensor over the same memory that takes no part in autograd.");
  def_method(
      "requires_grad_", [](const Tensor& self, bool on) { return self.requires_grad_(on); },
      "requires_grad"_a = true, "Switches recording on or off for a floating-point leaf.");
  def_method(
      "retain_grad", [](const Tensor& self) { self.retain_grad(); },
      "Makes backward fill in grad, though this is no leaf.");
}

const Bindings bindings([](nb::module_&) {
  add_attributes();
  add_layout_methods();
  add_value_methods();
  add_autograd_methods();
});

}  // namespace
}  // namespace tenon::python
