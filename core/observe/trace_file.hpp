// A file in Chrome's Trace Event Format, written as it grows.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace tenon::detail {

/// As a JSON string. Bytes that are not UTF-8 become U+FFFD.
std::string json_string(std::string_view text);

/// Events go to PATH.part, which `commit` renames. If the process dies first, that file lacks only
/// its end, which readers of the format do without.
class TraceFile {
 public:
  /// If another process is writing to `path`, or has done so since this one started, this one's
  /// number goes before the extension. Throws SetupError.
  explicit TraceFile(const std::string& path);
  TraceFile(const TraceFile&) = delete;
  TraceFile& operator=(const TraceFile&) = delete;

  const std::filesystem::path& path() const { return path_; }

  /// Adds an object, given without its braces and its "pid". If a write fails, that is logged, the
  /// file is removed, and the program goes on.
  void add(std::string_view fields);
  /// False if a write failed.
  bool commit();

 private:
  bool claim(const std::filesystem::path& path);
  void flush();
  void abandon();

  std::filesystem::path path_;
  std::filesystem::path partial_;
  int file_ = -1;
  int process_;
  std::string buffer_;
  int64_t flushed_at_ = 0;
};

}  // namespace tenon::detail
