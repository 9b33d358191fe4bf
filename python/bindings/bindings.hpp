// What a bindings file needs: a way into the module `tenon._C`, and nanobind's casters for Tenon's
// types. Everything here needs the GIL.
#pragma once

#include <nanobind/nanobind.h>

#include "objects.hpp"

namespace tenon::python {

namespace nb = nanobind;
using namespace nb::literals;

/// A constant of this type adds to the module as it is imported.
struct Bindings {
  explicit Bindings(void (*add)(nb::module_& module));
};

/// The tensor's Python object: the same one for as long as that lives. None if it is undefined.
inline nb::object wrap(Tensor tensor) { return nb::steal(to_python(std::move(tensor))); }
/// Raises TypeError if it is no tensor.
const Tensor& unwrap(nb::handle object);

/// The function or property, behind a check for arguments with `__tenon_function__`.
nb::object overridable(nb::handle function);
nb::object overridable_property(nb::handle getter, nb::handle setter, nb::handle doc);

void add_method(const char* name, nb::handle function);

/// Gives Tensor an overridable method. The function's first parameter is the tensor.
template <class Function, class... Extra>
void def_method(const char* name, Function function, const Extra&... extra) {
  add_method(name, nb::cpp_function(function, nb::name(name), extra..., nb::is_method()));
}

void add_property(const char* name, nb::handle getter, nb::handle setter, const char* doc);

template <class Getter>
void def_property(const char* name, Getter getter, const char* doc = "") {
  add_property(name, nb::cpp_function(getter), nb::none(), doc);
}

/// The setter is also handed None.
template <class Getter, class Setter>
void def_property(const char* name, Getter getter, Setter setter, const char* doc) {
  add_property(name, nb::cpp_function(getter),
               nb::cpp_function(setter, nb::arg(), nb::arg().none()), doc);
}

/// The part that the casters share. `Parse` gives nothing for an object of another type.
template <class T, std::optional<T> (*Parse)(PyObject*)>
struct Caster {
  using Value = T;
  template <class U>
  using Cast = nb::detail::movable_cast_t<U>;

  template <class U>
  static constexpr bool can_cast() {
    return true;
  }
  bool from_python(nb::handle source, uint8_t, nb::detail::cleanup_list*) noexcept {
    try {
      value = Parse(source.ptr());
    } catch (...) {
      return false;
    }
    return value.has_value();
  }
  static nb::handle from_cpp(const T& source, nb::rv_policy, nb::detail::cleanup_list*) noexcept {
    try {
      return to_python(source);
    } catch (...) {
      raise_in_python(std::current_exception());
      return {};
    }
  }
  explicit operator T*() { return &*value; }
  explicit operator T&() { return *value; }
  explicit operator T&&() { return std::move(*value); }

  std::optional<T> value;
};

inline std::optional<Tensor> tensor_or_none_from(PyObject* object) {
  if (is_tensor(object)) {
    return tensor_in(object);
  }
  return object == Py_None ? std::optional(Tensor()) : std::nullopt;
}

}  // namespace tenon::python

// NOLINTBEGIN(readability-identifier-naming): nanobind looks for `Name`.
namespace nanobind::detail {

template <>
struct type_caster<tenon::Tensor>
    : tenon::python::Caster<tenon::Tensor, tenon::python::tensor_or_none_from> {
  static constexpr auto Name = const_name("Tensor");
};

template <>
struct type_caster<tenon::Scalar>
    : tenon::python::Caster<tenon::Scalar, tenon::python::number_from> {
  static constexpr auto Name = const_name("float");
};

template <>
struct type_caster<tenon::DType> : tenon::python::Caster<tenon::DType, tenon::python::dtype_from> {
  static constexpr auto Name = const_name("dtype");
};

template <>
struct type_caster<tenon::Device>
    : tenon::python::Caster<tenon::Device, tenon::python::device_from> {
  static constexpr auto Name = const_name("device");
};

template <>
struct type_caster<tenon::MemoryFormat>
    : tenon::python::Caster<tenon::MemoryFormat, tenon::python::memory_format_from> {
  static constexpr auto Name = const_name("memory_format");
};

}  // namespace nanobind::detail
// NOLINTEND(readability-identifier-naming)
