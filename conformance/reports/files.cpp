#include "reports/files.hpp"

#include <unistd.h>

#include <cstring>

#include "io/files.hpp"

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

std::string read_whole_file(const std::string& path) {
  std::string contents;
  naming("read", path, [&] {
    const io::detail::InputFile file(path);
    contents.resize(file.size());
    file.read(0, contents.data(), contents.size());
  });
  return contents;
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
