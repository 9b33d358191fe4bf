// The wrapper that lets `__tenon_function__` intercept a function that is not generated.
#include <cstddef>

#include "bindings.hpp"
#include "overrides.hpp"

namespace tenon::python {
namespace {

struct OverridableObject {
  PyObject header;
  vectorcallfunc call;
  PyObject* implementation;
  /// What overriders are told was called, if not this: a property's `__get__` or `__set__`.
  PyObject* called;
  PyObject* attributes;
  PyObject* weak_references;
};

OverridableObject& wrapper_in(PyObject* object) {
  return *reinterpret_cast<OverridableObject*>(object);
}

PyObject* call_wrapper(PyObject* self, PyObject* const* objects, size_t count, PyObject* keywords) {
  const OverridableObject& wrapper = wrapper_in(self);
  const PythonCall call{{objects, positional_count(count)}, keywords};
  if (is_overridden(call)) [[unlikely]] {
    return call_overriders(wrapper.called != nullptr ? wrapper.called : self, call, false);
  }
  return PyObject_Vectorcall(wrapper.implementation, objects, count, keywords);
}

/// There is no tp_clear: each cycle also runs through a dictionary, a function or a property.
int traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(wrapper_in(self).implementation);
  Py_VISIT(wrapper_in(self).called);
  Py_VISIT(wrapper_in(self).attributes);
  return 0;
}

void free_wrapper(PyObject* self) {
  PyObject_GC_UnTrack(self);
  PyObject_ClearWeakRefs(self);
  Py_XDECREF(wrapper_in(self).implementation);
  Py_XDECREF(wrapper_in(self).called);
  Py_XDECREF(wrapper_in(self).attributes);
  PyTypeObject* type = Py_TYPE(self);
  PyObject_GC_Del(self);
  Py_DECREF(type);
}

PyObject* text_of(PyObject* self) { return PyObject_Repr(wrapper_in(self).implementation); }

/// Copying and pickling go by name.
PyObject* reduce(PyObject* self, PyObject*) { return PyObject_GetAttrString(self, "__qualname__"); }

PyTypeObject* wrapper_type() {
  static PyMemberDef members[] = {
      {"__vectorcalloffset__", Py_T_PYSSIZET, offsetof(OverridableObject, call), Py_READONLY},
      {"__dictoffset__", Py_T_PYSSIZET, offsetof(OverridableObject, attributes), Py_READONLY},
      {"__weaklistoffset__", Py_T_PYSSIZET, offsetof(OverridableObject, weak_references),
       Py_READONLY},
      {"__wrapped__", Py_T_OBJECT_EX, offsetof(OverridableObject, implementation), Py_READONLY},
      {}};
  static PyGetSetDef attributes[] = {{"__dict__", PyObject_GenericGetDict}, {}};
  static PyMethodDef methods[] = {{"__reduce__", reduce, METH_NOARGS}, {}};
  static PyType_Slot slots[] = {{Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
                                {Py_tp_descr_get, reinterpret_cast<void*>(bind_method)},
                                {Py_tp_repr, reinterpret_cast<void*>(text_of)},
                                {Py_tp_traverse, reinterpret_cast<void*>(traverse)},
                                {Py_tp_dealloc, reinterpret_cast<void*>(free_wrapper)},
                                {Py_tp_members, members},
                                {Py_tp_getset, attributes},
                                {Py_tp_methods, methods},
                                {}};
  static PyType_Spec spec = {.name = "tenon._C.Overridable",
                             .basicsize = sizeof(OverridableObject),
                             .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC |
                                      Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_METHOD_DESCRIPTOR |
                                      Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                             .slots = slots};
  static auto* const type = reinterpret_cast<PyTypeObject*>(checked(PyType_FromSpec(&spec)));
  return type;
}

const Bindings bindings([](nb::module_& module) {
  module.def("_overridable", overridable);
  module.def("_overridable_property", overridable_property, nb::arg(), nb::arg().none(),
             nb::arg().none());
});

}  // namespace

nb::object overridable(nb::handle function) {
  nb::object object = nb::steal(checked(PyType_GenericAlloc(wrapper_type(), 0)));
  wrapper_in(object.ptr()).call = call_wrapper;
  wrapper_in(object.ptr()).implementation = function.inc_ref().ptr();
  for (const char* name : {"__module__", "__name__", "__qualname__", "__doc__"}) {
    nb::setattr(object, name, nb::getattr(function, name, nb::none()));
  }
  return object;
}

nb::object overridable_property(nb::handle getter, nb::handle setter, nb::handle doc) {
  const nb::object get = overridable(getter);
  const nb::object set = setter.is_none() ? nb::none() : overridable(setter);
  nb::object property =
      nb::handle(reinterpret_cast<PyObject*>(&PyProperty_Type))(get, set, nb::none(), doc);
  wrapper_in(get.ptr()).called = nb::getattr(property, "__get__").release().ptr();
  if (!set.is_none()) {
    wrapper_in(set.ptr()).called = nb::getattr(property, "__set__").release().ptr();
  }
  return property;
}

}  // namespace tenon::python
