// A library that is loaded when a kernel first wants it. They are large, and may be absent.
#pragma once

#include <dlfcn.h>
#include <tenon/plugin.h>

#include <string>

namespace tenon::gpu {

class SharedLibrary {
 public:
  explicit SharedLibrary(const std::string& file) : handle_(dlopen(file.c_str(), RTLD_LAZY)) {
    if (handle_ == nullptr) {
      problem_ = dlerror();
    }
  }

  /// Why it cannot be used; empty if it can.
  const std::string& problem() const { return problem_; }

 protected:
  void* find(const char* name) {
    void* function = handle_ != nullptr ? dlsym(handle_, name) : nullptr;
    if (function == nullptr && problem_.empty()) {
      problem_ = std::string("the library lacks ") + name;
    }
    return function;
  }

  void refuse(const char* problem) { problem_ = problem; }

 private:
  void* handle_;
  std::string problem_;
};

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
