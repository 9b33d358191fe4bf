// The Python objects of the generated functions and methods.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nanobind/stl/string.h>

#include <cstddef>
#include <set>

#include "arguments.hpp"
#include "bindings.hpp"
#include "overrides.hpp"
#include "tensor/sparse_parts.hpp"

namespace tenon::python {
namespace {

struct FunctionObject {
  PyObject header;
  vectorcallfunc call;
  const Function* function;
};

const Function& function_in(PyObject* object) {
  return *reinterpret_cast<FunctionObject*>(object)->function;
}

/// "Tensor", or "list of int"
std::string type_text(PyObject* object) {
  const auto name = [](nb::handle of) { return nb::cast<std::string>(of.type().attr("__name__")); };
  std::set<std::string> items;
  if (PyList_Check(object) || PyTuple_Check(object)) {
    for (const nb::handle item : nb::handle(object)) {
      items.insert(name(item));
    }
  }
  return items.empty() ? name(object)
                       : fmt::format("{} of {}", name(object), fmt::join(items, " and "));
}

std::string mismatch_text(const Function& function, const PythonCall& call) {
  std::vector<std::string> given;
  const size_t first = function.role == Role::function ? 0 : 1;
  for (size_t i = first; i < call.positional.size(); ++i) {
    given.push_back(type_text(call.positional[i]));
  }
  for (size_t k = 0; k < call.keyword_count(); ++k) {
    given.push_back(fmt::format("{}={}", call.keyword(k), type_text(call.keyword_value(k))));
  }
  return fmt::format("{}: cannot take ({}). It takes:\n{}", function.name, fmt::join(given, ", "),
                     function.signatures);
}

PyObject* call_function(PyObject* self, PyObject* const* objects, size_t count,
                        PyObject* keywords) {
  const Function& function = function_in(self);
  const PythonCall call{{objects, positional_count(count)}, keywords};
  if (is_overridden(call)) [[unlikely]] {
    return call_overriders(self, call, function.role == Role::binary_operator);
  }
  try {
    Arguments arguments;
    // An overload that takes a tensor as it is goes before one that would read it as a number.
    for (const bool reads_tensors : {false, true}) {
      for (const Overload& overload : function.overloads) {
        if (arguments.parse(overload, call, reads_tensors)) {
          if (detail::SparseCensus::any_exists() && !overload.takes_sparse &&
              arguments.has_sparse(overload)) [[unlikely]] {
            detail::throw_sparse(function.name);
          }
          {
            const WithoutGil others_run(arguments.is_long_work());
            overload.call(arguments);
          }
          return arguments.take_result(overload);
        }
      }
    }
    if (function.role == Role::binary_operator) {
      return Py_NewRef(Py_NotImplemented);
    }
    PyErr_SetString(PyExc_TypeError, mismatch_text(function, call).c_str());
  } catch (const std::exception&) {
    raise_in_python(std::current_exception());
  }
  return nullptr;
}

/// `types.MethodType`
PyObject* bound_method_type;

PyObject* name_of(PyObject* self, void*) { return PyUnicode_FromString(function_in(self).name); }

PyObject* qualified_name_of(PyObject* self, void*) {
  const Function& function = function_in(self);
  return PyUnicode_FromFormat(function.role == Role::function ? "%s" : "TensorBase.%s",
                              function.name);
}

PyObject* doc_of(PyObject* self, void*) {
  return PyUnicode_FromFormat("%s\n\n%s", function_in(self).signatures, function_in(self).doc);
}

PyObject* text_of(PyObject* self) {
  const Function& function = function_in(self);
  return PyUnicode_FromFormat(
      function.role == Role::function ? "<function tenon.%s>" : "<method Tensor.%s>",
      function.name);
}

/// Copying and pickling go by name.
PyObject* reduce(PyObject* self, PyObject*) { return qualified_name_of(self, nullptr); }

nb::object make_type(bool binds) {
  static PyMemberDef members[] = {
      {"__vectorcalloffset__", Py_T_PYSSIZET, offsetof(FunctionObject, call), Py_READONLY}, {}};
  static PyGetSetDef attributes[] = {
      {"__name__", name_of}, {"__qualname__", qualified_name_of}, {"__doc__", doc_of}, {}};
  static PyMethodDef methods[] = {{"__reduce__", reduce, METH_NOARGS}, {}};
  PyType_Slot slots[] = {{Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
                         {Py_tp_repr, reinterpret_cast<void*>(text_of)},
                         {Py_tp_members, members},
                         {Py_tp_getset, attributes},
                         {Py_tp_methods, methods},
                         {binds ? Py_tp_descr_get : 0, reinterpret_cast<void*>(bind_method)},
                         {}};
  constexpr unsigned kFlags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL |
                              Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION;
  PyType_Spec spec = {
      .name = binds ? "tenon._C.Method" : "tenon._C.Function",
      .basicsize = sizeof(FunctionObject),
      .flags = kFlags | static_cast<unsigned>(binds ? Py_TPFLAGS_METHOD_DESCRIPTOR : 0),
      .slots = slots};
  return nb::steal(checked(PyType_FromSpec(&spec)));
}

const Bindings bindings([](nb::module_& module) {
  bound_method_type = nb::getattr(nb::module_::import_("types"), "MethodType").release().ptr();
  const nb::object function_type = make_type(false);
  const nb::object method_type = make_type(true);
  for (const Function& function : generated_functions()) {
    const bool is_method = function.role != Role::function;
    auto* type = reinterpret_cast<PyTypeObject*>((is_method ? method_type : function_type).ptr());
    const nb::object object = nb::steal(checked(PyType_GenericAlloc(type, 0)));
    reinterpret_cast<FunctionObject*>(object.ptr())->call = call_function;
    reinterpret_cast<FunctionObject*>(object.ptr())->function = &function;
    nb::setattr(is_method ? reinterpret_cast<PyObject*>(tensor_base_type()) : module.ptr(),
                function.name, object);
  }
});

}  // namespace

PyObject* bind_method(PyObject* self, PyObject* instance, PyObject* /*type*/) {
  return instance == nullptr
             ? Py_NewRef(self)
             : PyObject_CallFunctionObjArgs(bound_method_type, self, instance, nullptr);
}

}  // namespace tenon::python
