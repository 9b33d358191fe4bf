#include "compile/files.hpp"

#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "base/call.hpp"

namespace tenon_cpu {

std::optional<std::string> File::read_all() const {
  std::string bytes;
  char block[16384];
  while (const ssize_t count = TEMP_FAILURE_RETRY(read(descriptor_, block, sizeof block))) {
    if (count < 0) {
      return std::nullopt;
    }
    bytes.append(block, count);
  }
  return bytes;
}

bool File::write_all(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(write(descriptor_, bytes.data(), bytes.size()));
    if (count <= 0) {
      return false;
    }
    bytes.remove_prefix(count);
  }
  return true;
}

std::string environment_variable(const char* name) {
  const char* value = secure_getenv(name);
  return value == nullptr ? "" : value;
}

void decline_for_error(const std::string& what, int error) {
  fail(TENON_DECLINED, (what + ": " + std::generic_category().message(error)).c_str());
}

}  // namespace tenon_cpu
