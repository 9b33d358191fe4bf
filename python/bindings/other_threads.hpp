// Calling Python from threads of Tenon's own, which may outlive the interpreter.
#pragma once

#include <atomic>
#include <tenon/error.hpp>
#include <tenon/future.hpp>

#include "bindings.hpp"

namespace tenon::python {

/// Set as Python starts to exit. A thread that then asked for the GIL would never return.
inline std::atomic<bool> python_is_exiting = false;

/// An object that can be copied and dropped on any thread.
inline std::shared_ptr<nb::object> shared_object(nb::object object) {
  return {new nb::object(std::move(object)), [](nb::object* dropped) {
            if (python_is_exiting) {
              dropped->release();
              delete dropped;
              return;
            }
            const nb::gil_scoped_acquire gil;
            delete dropped;
          }};
}

/// Runs `body` with the GIL, and turns Python's exceptions into an Error with their traceback.
template <class Body>
auto in_python(Body body) {
  if (python_is_exiting) {
    throw Error("Python is exiting");
  }
  const nb::gil_scoped_acquire gil;
  try {
    return body();
  } catch (const nb::python_error& error) {
    throw Error(error.what());
  }
}

template <class T>
void call_when_done(const Future<T>& future, nb::object callback) {
  future.add_done_callback([held = shared_object(std::move(callback))](const Future<T>&) {
    in_python([&] { (*held)(); });
  });
}

inline std::optional<Timeout> timeout_from(std::optional<double> seconds) {
  return seconds ? std::optional(Timeout(*seconds)) : std::nullopt;
}

}  // namespace tenon::python
