// Files, by descriptor. Nothing here throws for a failure of the system: errno tells it.
#pragma once

#include <unistd.h>

#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace tenon_cpu {

class File {
 public:
  explicit File(int descriptor = -1) : descriptor_(descriptor) {}
  File(File&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  File& operator=(File&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~File() {
    if (descriptor_ >= 0) {
      close(descriptor_);
    }
  }

  explicit operator bool() const { return descriptor_ >= 0; }
  int descriptor() const { return descriptor_; }

  std::optional<std::string> read_all() const;
  bool write_all(std::string_view bytes) const;

 private:
  int descriptor_;
};

// Empty if it is not set.
std::string environment_variable(const char* name);

// Declines the call with "`what`: " and the text of the error number.
[[noreturn]] void decline_for_error(const std::string& what, int error);

}  // namespace tenon_cpu
