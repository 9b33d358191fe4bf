#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>
#include <tenon/io.hpp>

#include "runtime/fail.hpp"

namespace tenon::io::detail {

template <class... Args>
[[noreturn]] void refuse(const std::filesystem::path& path,
                         fmt::format_string<const Args&...> cause, const Args&... arguments) {
  tenon::detail::fail<FormatError>("cannot load {}: {}", path.string(),
                                   fmt::format(cause, arguments...));
}

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  ~Descriptor();
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  int get() const { return number_; }

 private:
  int number_;
};

/// A regular file, open for reading.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);

  const std::filesystem::path& path() const { return path_; }
  uint64_t size() const { return size_; }
  void read(uint64_t offset, void* target, uint64_t count) const;

 private:
  std::filesystem::path path_;
  Descriptor file_;
  uint64_t size_ = 0;
};

/// A temporary file beside its target, which commit() replaces. Without that it is removed.
class AtomicFile {
 public:
  explicit AtomicFile(const std::filesystem::path& path);
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  void write(const void* bytes, uint64_t count);
  void commit();

 private:
  std::filesystem::path target_;
  std::filesystem::path temporary_;
  Descriptor file_;
  bool committed_ = false;
};

}  // namespace tenon::io::detail
