#pragma once

#include <memory>

#include "bindings.hpp"

namespace tenon::python {

/// A Python function that can be copied and dropped without the GIL.
inline std::shared_ptr<nb::callable> held(nb::callable function) {
  return {new nb::callable(std::move(function)), [](nb::callable* dropped) {
            if (!nb::is_alive()) {
              dropped->release();
              delete dropped;
              return;
            }
            const nb::gil_scoped_acquire gil;
            delete dropped;
          }};
}

}  // namespace tenon::python
