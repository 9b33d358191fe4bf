// A library that is loaded when it is first wanted. They are large, and may be absent.
#pragma once

#include <dlfcn.h>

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

}  // namespace tenon::gpu
