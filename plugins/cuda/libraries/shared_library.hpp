// What the kernels that call cuBLASLt and cuDNN share.
#pragma once

#include <tenon/plugin.h>

#include <string>

#include "host/shared_library.hpp"

namespace tenon::gpu {

/// Both libraries take the factors of alpha * result + beta * output by address: as doubles for
/// float64, and otherwise as floats.
struct Factors {
  explicit Factors(uint32_t dtype) {
    static constexpr float kSingles[] = {0, 1};
    static constexpr double kDoubles[] = {0, 1};
    zero = dtype == TENON_FLOAT64 ? static_cast<const void*>(&kDoubles[0]) : &kSingles[0];
    one = dtype == TENON_FLOAT64 ? static_cast<const void*>(&kDoubles[1]) : &kSingles[1];
  }

  const void* zero;
  const void* one;
};

/// Loads a SharedLibrary once, for good, and says so if the plugin's slower kernels must stand in.
template <class Library>
Library& loaded(const TenonHost& host) {
  static Library* const library = [&] {
    auto* made = new Library;
    if (!made->problem().empty()) {
      host.log(
          TENON_LOG_WARNING,
          ("cuda uses its own, slower kernels for want of a library: " + made->problem()).c_str());
    }
    return made;
  }();
  return *library;
}

}  // namespace tenon::gpu

/// A member of a SharedLibrary: its function `prefix``name`, as `name`.
// NOLINTBEGIN(bugprone-macro-parentheses): `name` is being declared
#define LIBRARY_FUNCTION(prefix, name) \
  decltype(&::prefix##name) name = reinterpret_cast<decltype(&::prefix##name)>(find(#prefix #name))
// NOLINTEND(bugprone-macro-parentheses)
