#include "observe/trace_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <nlohmann/json.hpp>

#include "observe/device_clock.hpp"
#include "runtime/fail.hpp"
#include "runtime/log.hpp"

namespace tenon::detail {
namespace {

namespace fs = std::filesystem;

constexpr size_t kBufferBytes = size_t{256} << 10;
constexpr int64_t kFlushInterval = 1'000'000'000;

/// A forked child keeps its parent's, and so spares the traces of its brothers.
const fs::file_time_type kLoadedAt = fs::file_time_type::clock::now();

bool was_written_meanwhile(const fs::path& path) {
  std::error_code missing;
  const fs::file_time_type written = fs::last_write_time(path, missing);
  return !missing && written > kLoadedAt && written <= fs::file_time_type::clock::now();
}

}  // namespace

std::string json_string(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

TraceFile::TraceFile(const std::string& path) : process_(getpid()) {
  std::string named = path;
  if (const size_t at = named.find("%p"); at != std::string::npos) {
    named.replace(at, 2, std::to_string(process_));
  }
  try {
    // The program may change its folder, and the rename must replace a link's file.
    const fs::path wanted = fs::weakly_canonical(fs::absolute(named));
    if (!wanted.has_filename() || (fs::exists(wanted) && !fs::is_regular_file(wanted))) {
      fail<SetupError>("TENON_PROFILE={}: that is no regular file. Name one, such as trace.json.",
                       path);
    }
    const fs::path numbered = fs::path(wanted).replace_extension(
        fmt::format(".{}{}", process_, wanted.extension().string()));
    if ((was_written_meanwhile(wanted) || !claim(wanted)) && !claim(numbered)) {
      fail<SetupError>("TENON_PROFILE={}: another process is writing {}", path, numbered.string());
    }
  } catch (const std::system_error& error) {
    fail<SetupError>("TENON_PROFILE={}: cannot write there: {}. Name a file in a writable folder.",
                     path, error.code().message());
  }
  buffer_ = fmt::format(
      R"({{"otherData":{{"format":"tenon.profile","version":1}},"displayTimeUnit":"ns",)"
      "\"traceEvents\":[\n"
      R"({{"pid":{},"ph":"M","name":"process_name","args":{{"name":{}}}}})",
      process_, json_string(program_invocation_short_name));
  flush();
}

bool TraceFile::claim(const fs::path& path) {
  const fs::path partial = path.string() + ".part";
  const int file =
      open(partial.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0666);
  if (file < 0) {
    throw std::system_error(errno, std::generic_category());
  }
  // Such a lock is not inherited by a fork, and ends with its process however that ends.
  const bool taken = lockf(file, F_TLOCK, 0) != 0 && (errno == EACCES || errno == EAGAIN);
  struct stat opened{};
  struct stat named{};
  // Its last owner may have renamed it since it was opened.
  if (taken || fstat(file, &opened) != 0 || stat(partial.c_str(), &named) != 0 ||
      opened.st_ino != named.st_ino || ftruncate(file, 0) != 0) {
    close(file);
    return false;
  }
  path_ = path;
  partial_ = partial;
  file_ = file;
  return true;
}

void TraceFile::add(std::string_view fields) {
  if (file_ < 0) {
    return;
  }
  fmt::format_to(std::back_inserter(buffer_), ",\n{{\"pid\":{},{}}}", process_, fields);
  if (buffer_.size() >= kBufferBytes || host_now() - flushed_at_ > kFlushInterval) {
    flush();
  }
}

bool TraceFile::commit() {
  buffer_ += "\n]}\n";
  flush();
  if (file_ >= 0 && (fsync(file_) != 0 || rename(partial_.c_str(), path_.c_str()) != 0)) {
    abandon();
  }
  return file_ >= 0 && close(std::exchange(file_, -1)) == 0;
}

void TraceFile::flush() {
  for (size_t done = 0; file_ >= 0 && done < buffer_.size();) {
    if (const ssize_t put = write(file_, buffer_.data() + done, buffer_.size() - done); put >= 0) {
      done += put;
    } else if (errno != EINTR) {
      abandon();
    }
  }
  buffer_.clear();
  flushed_at_ = host_now();
}

void TraceFile::abandon() {
  const std::string cause = std::generic_category().message(errno);
  log_line(TENON_LOG_ERROR,
           fmt::format("TENON_PROFILE: cannot write {}: {}. There will be no trace.",
                       path_.string(), cause));
  unlink(partial_.c_str());
  close(std::exchange(file_, -1));
}

}  // namespace tenon::detail
