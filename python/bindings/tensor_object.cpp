// The Python object of a tensor.
#include <unordered_map>

#include "bindings.hpp"
#include "live_tensors.hpp"
#include "overrides.hpp"
#include "tensor/tensor_impl.hpp"

namespace tenon::python {

PyTypeObject* tensor_class = nullptr;

namespace {

/// Never destroyed, as Python may free tensors while the process exits.
auto& live_objects = *new std::unordered_map<const detail::TensorHeader*, PyObject*>;

PyObject* new_object(PyTypeObject* type, Tensor tensor) {
  PyObject* object = checked(PyType_GenericAlloc(type, 0));
  live_objects[&tensor.header()] = object;
  new (&reinterpret_cast<TensorObject*>(object)->tensor) Tensor(std::move(tensor));
  return object;
}

void free_object(PyObject* object) {
  Tensor& tensor = reinterpret_cast<TensorObject*>(object)->tensor;
  const auto entry = live_objects.find(&tensor.header());
  if (entry != live_objects.end() && entry->second == object) {
    live_objects.erase(entry);
  }
  tensor.~Tensor();
  PyTypeObject* type = Py_TYPE(object);
  reinterpret_cast<freefunc>(PyType_GetSlot(type, Py_tp_free))(object);
  Py_DECREF(type);
}

PyTypeObject* subclass_from(nb::handle type) {
  auto* subclass = reinterpret_cast<PyTypeObject*>(type.ptr());
  if (!type.is_type() || PyType_IsSubtype(subclass, tensor_base_type()) == 0) {
    throw nb::type_error("expected a subclass of Tensor");
  }
  return subclass;
}

const Bindings bindings([](nb::module_& module) {
  module.attr("TensorBase") = nb::handle(reinterpret_cast<PyObject*>(tensor_base_type()));
  module.def("_set_tensor_class",
             [](nb::handle type) { tensor_class = subclass_from(type.inc_ref()); });
  module.def("_alias_as", [](nb::handle type, const Tensor& tensor, bool keeps_history) {
    const Tensor& held = detail::history_holder(tensor);
    Tensor alias = keeps_history ? held.view(held.sizes()) : held.detach();
    alias = detail::is_strided(tensor) ? std::move(alias) : detail::with_values(tensor, alias);
    return nb::steal(new_object(subclass_from(type), std::move(alias)));
  });
});

}  // namespace

std::vector<Tensor> live_tensors() {
  std::vector<Tensor> tensors;
  for (const auto& [header, object] : live_objects) {
    tensors.push_back(tensor_in(object));
  }
  return tensors;
}

PyTypeObject* tensor_base_type() {
  static PyType_Slot slots[] = {{Py_tp_dealloc, reinterpret_cast<void*>(free_object)}, {}};
  static PyType_Spec spec = {
      .name = "tenon._C.TensorBase",
      .basicsize = sizeof(TensorObject),
      .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
      .slots = slots};
  static auto* const type = reinterpret_cast<PyTypeObject*>(checked(PyType_FromSpec(&spec)));
  return type;
}

bool is_tensor(PyObject* object) {
  return Py_TYPE(object) == tensor_class || PyObject_TypeCheck(object, tensor_base_type()) != 0;
}

const Tensor& unwrap(nb::handle object) {
  if (!is_tensor(object.ptr())) {
    nb::raise_type_error("expected a Tensor, not %s", type_name(object.ptr()).c_str());
  }
  return tensor_in(object.ptr());
}

PyObject* to_python(Tensor tensor) {
  if (!tensor.defined()) {
    return Py_NewRef(Py_None);
  }
  if (tensor.header().references.load(std::memory_order_relaxed) > 1) {
    const auto entry = live_objects.find(&tensor.header());
    // An object stays listed while it is being freed, which can run any Python code.
    if (entry != live_objects.end() && Py_REFCNT(entry->second) > 0) {
      return Py_NewRef(entry->second);
    }
  }
  return new_object(tensor_class != nullptr ? tensor_class : tensor_base_type(), std::move(tensor));
}

bool is_long_work(const Tensor& tensor) {
  return tensor.numel() >= kLongWork || detail::impl(tensor).device->asynchronous;
}

void add_method(const char* name, nb::handle function) {
  const nb::object method = overridable(function);
  method.attr("__module__") = "tenon._C";
  method.attr("__qualname__") = nb::str("TensorBase.{}").format(name);
  nb::setattr(reinterpret_cast<PyObject*>(tensor_base_type()), name, method);
}

void add_property(const char* name, nb::handle getter, nb::handle setter, const char* doc) {
  nb::setattr(reinterpret_cast<PyObject*>(tensor_base_type()), name,
              overridable_property(getter, setter, nb::str(doc)));
}

}  // namespace tenon::python
