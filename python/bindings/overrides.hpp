// `__tenon_function__`: finding the arguments that override a call, and handing it to them.
#pragma once

#include "arguments.hpp"

namespace tenon::python {

/// `tenon.Tensor`, once it has been defined. It has the method only for its subclasses' sake.
extern PyTypeObject* tensor_class;

/// Whether this object overrides calls, or holds one that does, and overrides are on.
bool holds_overrider(PyObject* object) noexcept;

/// For plain tensors, this is all that overrides add to a call.
inline bool is_overridden(const PythonCall& call) noexcept {
  const size_t count = call.positional.size() + call.keyword_count();
  for (PyObject* argument : std::span(call.positional.data(), count)) {
    const PyTypeObject* type = Py_TYPE(argument);
    if (type != tensor_class && type != &PyLong_Type && argument != Py_None &&
        holds_overrider(argument)) {
      return true;
    }
  }
  return false;
}

/// The first answer of the call's overriders, which are told that `function` was called: a new
/// reference, or null with Python's error set. If all decline that is a TypeError, but an operator
/// answers NotImplemented, so that Python asks its other operand.
PyObject* call_overriders(PyObject* function, const PythonCall& call, bool is_operator) noexcept;

}  // namespace tenon::python
