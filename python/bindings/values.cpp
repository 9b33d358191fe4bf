// Numbers, dtypes, devices, memory formats and sizes. Their classes are in tenon/_types.py.
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <map>
#include <vector>

#include "bindings.hpp"
#include "runtime/current.hpp"
#include "runtime/discovery.hpp"

namespace tenon::python {
namespace {

constexpr std::array kFormatNames = {"contiguous_format", "preserve_format", "channels_last",
                                     "channels_last_3d"};

/// There is one object for each value, and it lives for good.
std::array<PyObject*, detail::kDTypeCount> dtype_objects;
std::array<PyObject*, kFormatNames.size()> format_objects;
std::vector<std::pair<Device, PyObject*>> device_objects;
PyObject* device_class;
PyObject* size_class;
PyObject* strided_object;

template <class Enum, size_t N>
std::optional<Enum> find(const std::array<PyObject*, N>& objects, PyObject* object) {
  const auto found = std::ranges::find(objects, object);
  return found == objects.end() ? std::nullopt
                                : std::optional(static_cast<Enum>(found - objects.begin()));
}

std::optional<Scalar> builtin_number_from(PyObject* object) {
  if (PyFloat_Check(object)) {
    return PyFloat_AsDouble(object);
  }
  if (PyBool_Check(object)) {
    return object == Py_True;
  }
  if (!PyLong_Check(object)) {
    if (PyComplex_Check(object)) {
      return Scalar(PyComplex_RealAsDouble(object), PyComplex_ImagAsDouble(object));
    }
    return std::nullopt;
  }
  int overflow = 0;
  const int64_t value = PyLong_AsLongLongAndOverflow(object, &overflow);
  if (overflow != 0) {
    throw std::overflow_error("an integer does not fit in int64. Write it as a float.");
  }
  return value;
}

/// Looking a name up reads the plugin folders.
Device named_device(std::string_view name) {
  static std::map<std::string, detail::Backend, std::less<>> known;
  auto found = known.find(name);
  if (found == known.end()) {
    const Device usable(name);
    found = known.emplace(name, detail::find_backend(name)).first;
  }
  const auto& [plugin, index, has_index] = found->second;
  return Device(has_index ? detail::DeviceState::of(plugin, index)
                          : detail::current_device(plugin));
}

const Bindings bindings([](nb::module_& module) {
  const nb::module_ types = nb::module_::import_("tenon._types");
  const auto keep = [](nb::object object) { return object.release().ptr(); };
  for (size_t i = 0; i < dtype_objects.size(); ++i) {
    dtype_objects[i] = keep(types.attr("DTYPES")[nb::cast(to_string(static_cast<DType>(i)))]);
  }
  for (size_t i = 0; i < kFormatNames.size(); ++i) {
    format_objects[i] = keep(types.attr(kFormatNames[i]));
  }
  device_class = keep(types.attr("device"));
  size_class = keep(types.attr("Size"));
  strided_object = keep(types.attr("strided"));

  module.def("_named_device", named_device);
  module.def("get_default_dtype", get_default_dtype,
             "The dtype of Python's floats and of the factories. It starts at float32.");
  module.def("set_default_dtype", set_default_dtype, "d"_a,
             "Sets the dtype of Python's floats and of the factories, for the whole process.");
  module.def("promote_types", promote_types, "type1"_a, "type2"_a,
             "The smallest dtype that both convert to.");
  module.def("can_cast", can_cast, "from_"_a, "to"_a,
             "Whether a result may be stored as `to`: not a float as an integer, nor a number as a "
             "bool.");
});

}  // namespace

PyObject* to_python(Scalar number) {
  if (number.is_floating_point()) {
    return checked(PyFloat_FromDouble(number.to<double>()));
  }
  if (number.is_complex()) {
    return checked(PyComplex_FromDoubles(number.real(), number.imag()));
  }
  return checked(number.type() == kBool ? PyBool_FromLong(number.to<bool>())
                                        : PyLong_FromLongLong(number.to<int64_t>()));
}

PyObject* to_python(DType dtype) { return Py_NewRef(dtype_objects[static_cast<size_t>(dtype)]); }

PyObject* to_python(MemoryFormat format) {
  return Py_NewRef(format_objects[static_cast<size_t>(format)]);
}

PyObject* to_python(Device device) {
  for (const auto& [known, object] : device_objects) {
    if (known == device) {
      return Py_NewRef(object);
    }
  }
  nb::object made = nb::handle(device_class).attr("_make")(device.type(), device.index());
  // Another thread may have got here first, while Python code ran. The first entry counts.
  device_objects.emplace_back(device, made.release().ptr());
  return to_python(device);
}

PyObject* size_to_python(IntArrayRef sizes) {
  const nb::object items = nb::steal(checked(PyTuple_New(std::ssize(sizes))));
  for (size_t d = 0; d < sizes.size(); ++d) {
    PyTuple_SetItem(items.ptr(), d, checked(PyLong_FromLongLong(sizes[d])));
  }
  return checked(PyObject_CallFunctionObjArgs(size_class, items.ptr(), nullptr));
}

std::string type_name(PyObject* object) {
  const nb::handle type = nb::handle(object).type();
  const auto module = nb::cast<std::string>(nb::str(nb::getattr(type, "__module__", nb::none())));
  const auto name = nb::cast<std::string>(type.attr("__name__"));
  return module == "builtins" ? name : module + '.' + name;
}

std::optional<Scalar> number_from(PyObject* object) {
  if (const std::optional<Scalar> number = builtin_number_from(object)) {
    return number;
  }
  // By name, so that NumPy need not be imported.
  if (PyNumber_Check(object) != 0 && !is_tensor(object) &&
      type_name(object).starts_with("numpy.") &&
      nb::getattr(object, "ndim", nb::none()).equal(nb::int_(0)) && nb::hasattr(object, "item")) {
    return builtin_number_from(nb::handle(object).attr("item")().ptr());
  }
  return std::nullopt;
}

std::optional<DType> dtype_from(PyObject* object) {
  const auto* type = reinterpret_cast<PyTypeObject*>(object);
  if (type == &PyFloat_Type || type == &PyLong_Type || type == &PyBool_Type) {
    return type == &PyFloat_Type ? kFloat64 : (type == &PyLong_Type ? kInt64 : kBool);
  }
  return type == &PyComplex_Type ? kComplexDouble : find<DType>(dtype_objects, object);
}

std::optional<Device> device_from(PyObject* object) {
  for (const auto& [device, known] : device_objects) {
    if (known == object) {
      return device;
    }
  }
  if (PyUnicode_Check(object)) {
    return named_device(nb::cast<std::string_view>(nb::handle(object)));
  }
  int index = 0;
  if (PyLong_CheckExact(object) && nb::try_cast(nb::handle(object), index)) {
    return default_device().with_index(index);
  }
  return std::nullopt;
}

bool is_layout(PyObject* object) { return object == strided_object; }

std::optional<MemoryFormat> memory_format_from(PyObject* object) {
  return find<MemoryFormat>(format_objects, object);
}

}  // namespace tenon::python
