#include "reports/files.hpp"

#include <unistd.h>

#include <cstring>

#include "io/files.hpp"
#include "io/nesting.hpp"

namespace tenon::conformance {
namespace {

namespace fs = std::filesystem;
using io::detail::AtomicFile;

void naming(std::string_view action, const std::string& path, const auto& work) {
  try {
    work();
  } catch (const fs::filesystem_error& error) {
    const bool no_file = error.code() == std::errc::invalid_argument;
    detail::fail<SetupError>("cannot {} {}: {}", action, path,
                             no_file ? "it is no regular file" : error.code().message());
  }
}

}  // namespace

std::string read_whole_file(const std::string& path, uint64_t most_mebibytes) {
  std::string contents;
  naming("read", path, [&] {
    const io::detail::InputFile file(path);
    if (file.size() > most_mebibytes << 20) {
      detail::fail<SetupError>("cannot read {}: it has {} bytes, and the limit is {} MiB", path,
                               file.size(), most_mebibytes);
    }
    contents.resize(file.size());
    file.read(0, contents.data(), contents.size());
  });
  return contents;
}

std::string read_json_text(const std::string& path) {
  constexpr int kDeepest = 32;
  std::string text = read_whole_file(path, 256);
  if (const std::optional<size_t> at = io::detail::find_excess_nesting(text, kDeepest)) {
    detail::fail<SetupError>(
        "cannot read {}: it is not JSON, or has more than {} levels, at byte {}", path, kDeepest,
        *at + 1);
  }
  return text;
}

void write_whole_file(const std::string& path, std::string_view contents) {
  naming("write", path, [&] {
    AtomicFile file(path);
    file.write(contents.data(), contents.size());
    file.commit();
  });
}

void require_writable(const std::string& path) {
  if (std::error_code none; fs::is_other(path, none)) {
    detail::fail<SetupError>("cannot write {}: it is no regular file", path);
  }
  // The rename would get past a file's own protection.
  if (access(path.c_str(), W_OK) != 0 && errno != ENOENT) {
    detail::fail<SetupError>("cannot write {}: {}", path, std::strerror(errno));
  }
  naming("write", path, [&] { const AtomicFile dropped(path); });
}

void require_writable_folder(const std::string& path) {
  naming("write into", path, [&] {
    fs::create_directories(path);
    const AtomicFile dropped(fs::path(path) / "probe");
  });
}

}  // namespace tenon::conformance
