// Optional C++ helper: exceptions inside a plugin, statuses at the ABI (ABI-3).
#pragma once

#include <tenon/plugin.h>

#include <new>
#include <stdexcept>
#include <string>

namespace tenon::sdk {

/// Set this in tenon_plugin_init.
inline const TenonHost* host = nullptr;

/// An exception with the status that the host should see.
class Failure : public std::runtime_error {
 public:
  Failure(TenonStatus code, const std::string& cause) : runtime_error(cause), status(code) {}

  TenonStatus status;
};

/// For a status from the host, such as that of `workspace`, which goes back to it unchanged.
inline void check(TenonStatus status) {
  if (status != TENON_OK) {
    throw Failure(status, "");
  }
}

/// In a `catch` block: whatever was caught, as a Failure whose message starts with `prefix`.
inline Failure current_failure(const std::string& prefix = {}) {
  try {
    throw;
  } catch (const Failure& failure) {
    return {failure.status, prefix + failure.what()};
  } catch (const std::bad_alloc&) {
    return {TENON_OUT_OF_MEMORY, prefix + "the host is out of memory"};
  } catch (const std::exception& error) {
    return {TENON_FAILED, prefix + error.what()};
  } catch (...) {
    return {TENON_FAILED, prefix + "an unknown exception"};
  }
}

/// Makes an entry of a table from a function that returns nothing and throws:
///
///   .allocate = guarded<allocate>
template <auto function, class... Arguments>
TenonStatus guarded(Arguments... arguments) noexcept {
  try {
    function(arguments...);
    return TENON_OK;
  } catch (...) {
    const Failure failure = current_failure();
    return *failure.what() == '\0' ? failure.status : host->fail(failure.status, failure.what());
  }
}

}  // namespace tenon::sdk
