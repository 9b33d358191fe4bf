#pragma once

#include <filesystem>

#include "bindings.hpp"

namespace tenon::python {

/// Runs `work(path)` without the GIL, and raises a failure of the file system as an OSError.
template <class Work>
auto on_file(const nb::bytes& name, Work work) {
  const std::filesystem::path path = std::string(name.c_str(), name.size());
  try {
    const nb::gil_scoped_release release;
    return work(path);
  } catch (const std::filesystem::filesystem_error& error) {
    const nb::object shown = nb::steal(checked(PyUnicode_DecodeFSDefault(path.c_str())));
    errno = error.code().value();
    PyErr_SetFromErrnoWithFilenameObject(PyExc_OSError, shown.ptr());
    nb::raise_python_error();
  }
}

}  // namespace tenon::python
