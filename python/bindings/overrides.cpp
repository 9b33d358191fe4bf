#include "overrides.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "bindings.hpp"

namespace tenon::python {
namespace {

/// An index can be a tuple of lists. The bound also ends the search of a list that holds itself.
constexpr int kMaxNesting = 2;

thread_local bool overrides_enabled = true;

/// These live for good.
PyObject* method_name;
PyTypeObject* parameter_class;
PyTypeObject* size_class;
PyTypeObject* dtype_class;
/// A type whose `__tenon_function__` is this one overrides nothing.
PyObject* disabled_method;

/// Spares the usual arguments a look-up.
bool is_plain(PyObject* object) {
  const PyTypeObject* type = Py_TYPE(object);
  return type == tensor_class || type == parameter_class || type == &PyLong_Type ||
         type == &PyFloat_Type || type == &PyBool_Type || object == Py_None ||
         type == &PyUnicode_Type || type == &PySlice_Type || type == size_class ||
         type == dtype_class;
}

bool is_overriding_type(nb::handle type) {
  // Unlike a failed getattr, this makes no exception.
  return PyObject_HasAttr(type.ptr(), method_name) != 0 &&
         !nb::getattr(type, method_name, disabled_method).is(disabled_method);
}

/// Calls `found` with each overrider in `object`, from left to right, until it returns true.
/// `object` is not plain.
template <class Found>
bool search(PyObject* object, int nesting, const Found& found) {
  const bool is_builtin = PyTuple_CheckExact(object) || PyList_CheckExact(object);
  if (!is_builtin && is_overriding_type(nb::handle(object).type())) {
    return found(nb::handle(object));
  }
  if (nesting == kMaxNesting || !(is_builtin || PyTuple_Check(object) || PyList_Check(object))) {
    return false;
  }
  const bool is_tuple = is_builtin ? PyTuple_CheckExact(object) : PyTuple_Check(object);
  for (Py_ssize_t i = 0; i < Py_SIZE(object); ++i) {
    PyObject* item = is_tuple ? PyTuple_GetItem(object, i) : PyList_GetItem(object, i);
    // It is held, as a look-up on its type can run code that takes it out of the list.
    if (!is_plain(item) && search(nb::borrow(item).ptr(), nesting + 1, found)) {
      return true;
    }
  }
  return false;
}

/// The first object of each overriding type: subclasses before their bases, and else as they came.
class Overriders {
 public:
  void add_from(PyObject* argument) {
    if (is_plain(argument)) {
      return;
    }
    search(argument, 0, [&](nb::handle overrider) {
      // As subclasses come first, this finds the type itself before any of its bases.
      const auto base = std::ranges::find_if(objects_, [&](const nb::object& other) {
        return PyObject_TypeCheck(overrider.ptr(), Py_TYPE(other.ptr())) != 0;
      });
      if (base == objects_.end() || !base->type().is(overrider.type())) {
        objects_.insert(base, nb::borrow(overrider));
      }
      return false;
    });
  }

  nb::object answer(nb::handle function, nb::handle args, nb::handle kwargs,
                    bool is_operator) const {
    nb::list listed;
    for (const nb::object& overrider : objects_) {
      listed.append(overrider.type());
    }
    const nb::tuple types(listed);
    for (const nb::object& overrider : objects_) {
      // Each gets keywords of its own, which it may change before it declines.
      const nb::object own = nb::steal(checked(PyDict_Copy(kwargs.ptr())));
      nb::object result = overrider.attr(method_name)(function, types, args, own);
      if (!result.is(Py_NotImplemented)) {
        return result;
      }
    }
    if (is_operator) {
      return nb::borrow(Py_NotImplemented);
    }
    const nb::object error =
        nb::module_::import_("tenon.overrides").attr("_declined")(function, types);
    PyErr_SetObject(PyExc_TypeError, error.ptr());
    nb::raise_python_error();
  }

 private:
  std::vector<nb::object> objects_;
};

PyTypeObject* kept_type(nb::handle type) {
  return reinterpret_cast<PyTypeObject*>(type.inc_ref().ptr());
}

const Bindings bindings([](nb::module_& module) {
  method_name = checked(PyUnicode_InternFromString("__tenon_function__"));
  const nb::module_ types = nb::module_::import_("tenon._types");
  size_class = kept_type(types.attr("Size"));
  dtype_class = kept_type(types.attr("dtype"));
  module.def("_set_parameter_class", [](const nb::type_object& type) {
    parameter_class = kept_type(type);
    disabled_method = nb::getattr(type, method_name).release().ptr();
  });
  module.def("_swap_overrides_enabled",
             [](bool enabled) { return std::exchange(overrides_enabled, enabled); });
  module.def("_is_overriding_type", is_overriding_type);
  module.def("_has_overrider", [](const nb::iterable& arguments) {
    for (const nb::handle argument : arguments) {
      if (holds_overrider(argument.ptr())) {
        return true;
      }
    }
    return false;
  });
  module.def("_call_overriders", [](nb::handle function, const nb::iterable& arguments,
                                    const nb::tuple& args, const nb::dict& kwargs) {
    Overriders overriders;
    for (const nb::handle argument : arguments) {
      overriders.add_from(argument.ptr());
    }
    return overriders.answer(function, args, kwargs, false);
  });
});

}  // namespace

bool holds_overrider(PyObject* object) noexcept {
  return !is_plain(object) && search(object, 0, [](nb::handle) { return true; }) &&
         overrides_enabled;
}

PyObject* call_overriders(PyObject* function, const PythonCall& call, bool is_operator) noexcept {
  try {
    Overriders overriders;
    const nb::object args = nb::steal(checked(PyTuple_New(std::ssize(call.positional))));
    for (size_t i = 0; i < call.positional.size(); ++i) {
      PyTuple_SetItem(args.ptr(), i, Py_NewRef(call.positional[i]));
      overriders.add_from(call.positional[i]);
    }
    const nb::dict kwargs;
    for (size_t k = 0; k < call.keyword_count(); ++k) {
      kwargs[nb::handle(PyTuple_GetItem(call.keywords, k))] = nb::handle(call.keyword_value(k));
      overriders.add_from(call.keyword_value(k));
    }
    return overriders.answer(function, args, kwargs, is_operator).release().ptr();
  } catch (const std::exception&) {
    raise_in_python(std::current_exception());
    return nullptr;
  }
}

}  // namespace tenon::python
