// The module `tenon._C`, and its exceptions. Their classes are in tenon/_errors.py.
#include <nanobind/stl/filesystem.h>

#include <tenon/error.hpp>
#include <tenon/export.hpp>
#include <tenon/rpc.hpp>
#include <vector>

#include "bindings.hpp"
#include "runtime/discovery.hpp"

namespace tenon::python {
namespace {

std::vector<void (*)(nb::module_&)>& parts() {
  static std::vector<void (*)(nb::module_&)> all;
  return all;
}

PyObject* error_classes;

/// A plugin's message may be any bytes.
void set_error(PyObject* type, const std::exception& error) {
  const std::string_view text = error.what();
  const nb::object message =
      // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): its size goes with it
      nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace"));
  if (message.is_valid()) {
    PyErr_SetObject(type, message.ptr());
  }
}

void set_error(const char* name, const std::exception& error) {
  set_error(PyDict_GetItemString(PyModule_GetDict(error_classes), name), error);
}

}  // namespace

Bindings::Bindings(void (*add)(nb::module_&)) { parts().push_back(add); }

PyObject* checked(PyObject* result) {
  if (result == nullptr) [[unlikely]] {
    nb::raise_python_error();
  }
  return result;
}

void raise_in_python(const std::exception_ptr& exception) noexcept {
  try {
    std::rethrow_exception(exception);
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const nb::builtin_exception& error) {
    const bool of_type = error.type() == nb::exception_type::type_error;
    const bool of_value = error.type() == nb::exception_type::value_error;
    set_error(of_type ? PyExc_TypeError : (of_value ? PyExc_ValueError : PyExc_RuntimeError),
              error);
  } catch (const ValueError& error) {
    set_error("InvalidArgumentError", error);
  } catch (const ExportError& error) {
    set_error("ExportError", error);
  } catch (const LinAlgError& error) {
    set_error("LinAlgError", error);
  } catch (const IndexError& error) {
    set_error("OutOfRangeError", error);
  } catch (const TypeError& error) {
    set_error("DTypeError", error);
  } catch (const ZeroDivisionError& error) {
    set_error("DivisionByZeroError", error);
  } catch (const OutOfMemoryError& error) {
    set_error("OutOfMemoryError", error);
  } catch (const DeviceLostError& error) {
    set_error("DeviceLostError", error);
  } catch (const SetupError& error) {
    set_error("SetupError", error);
  } catch (const distributed::DistTimeoutError& error) {
    set_error("DistTimeoutError", error);
  } catch (const distributed::DistError& error) {
    set_error("DistError", error);
  } catch (const distributed::rpc::RemoteError& error) {
    set_error("RemoteError", error);
  } catch (const std::invalid_argument& error) {
    set_error(PyExc_ValueError, error);
  } catch (const std::out_of_range& error) {
    set_error(PyExc_IndexError, error);
  } catch (const std::overflow_error& error) {
    set_error(PyExc_OverflowError, error);
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    set_error(PyExc_RuntimeError, error);
  } catch (...) {
    PyErr_SetString(PyExc_RuntimeError, "an unknown C++ exception");
  }
}

}  // namespace tenon::python

NB_MODULE(_C, module) {
  using namespace tenon::python;
  // TensorBase and the dtypes live for good, and so does all that they refer to.
  nb::set_leak_warnings(false);
  error_classes = nb::module_::import_("tenon._errors").release().ptr();
  // Other extensions share the translators, so this one takes nothing but Tenon's exceptions.
  nb::register_exception_translator([](const std::exception_ptr& exception, void*) {
    try {
      std::rethrow_exception(exception);
    } catch (const tenon::Error&) {
      // A wait that Ctrl-C has ended raises KeyboardInterrupt.
      if (PyErr_CheckSignals() == 0) {
        raise_in_python(exception);
      }
    }
  });
  for (const nb::handle folder : nb::module_::import_("_tenon_site").attr("plugin_folders")()) {
    tenon::detail::add_plugin_folder(nb::cast<std::filesystem::path>(folder));
  }
  module.attr("_VERSION") = TENON_VERSION;
  for (const auto add : parts()) {
    add(module);
  }
}
