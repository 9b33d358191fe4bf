// An entry is the file HASH.kernels, where HASH is that of its key:
//
//   tenon cpu kernels 1 CHECKSUM\n   of all that follows
//   KEY\0                            whole, so that two keys with one hash cannot be confused
//   BINARY
#include "compile/cache.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <charconv>
#include <chrono>
#include <cinttypes>
#include <cstdio>
#include <memory>
#include <system_error>
#include <vector>

#include "base/call.hpp"
#include "compile/text.hpp"

namespace tenon_cpu {
namespace {

constexpr std::string_view format = "tenon cpu kernels 1 ";
constexpr std::string_view extension = ".kernels";
constexpr size_t hash_digits = 16;
constexpr size_t header_bytes = format.size() + hash_digits + 1;

// FNV-1a. It finds damage; the folder's permissions keep others out.
std::string hash_of(std::string_view bytes) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char byte : bytes) {
    hash = (hash ^ byte) * 0x100000001b3;
  }
  char digits[hash_digits + 1];
  std::snprintf(digits, sizeof digits, "%016" PRIx64, hash);
  return digits;
}

std::string header_for(std::string_view body) { return join(format, hash_of(body), "\n"); }

// An entry, or the draft of one. The folder may hold other files, which are left alone.
bool is_ours(std::string_view name) {
  return name.find_first_not_of("0123456789abcdef") == hash_digits &&
         name.substr(hash_digits).starts_with(extension);
}

bool is_private(const struct stat& status) {
  return status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

uint64_t configured_limit() {
  const std::string text = environment_variable("TENON_CPU_CACHE_MB");
  uint32_t mebibytes = 256;
  const char* end = text.data() + text.size();
  if (const auto read = std::from_chars(text.data(), end, mebibytes);
      !text.empty() && (read.ptr != end || read.ec != std::errc())) {
    fail(TENON_FAILED,
         join("TENON_CPU_CACHE_MB=", text, ": not a whole number of mebibytes").c_str());
  }
  return uint64_t{mebibytes} << 20;
}

// Empty if there is no home.
std::string configured_path() {
  if (std::string chosen = environment_variable("TENON_CPU_CACHE_DIR"); !chosen.empty()) {
    return chosen;
  }
  if (const std::string caches = environment_variable("XDG_CACHE_HOME"); caches.starts_with('/')) {
    return caches + "/tenon/cpu";
  }
  const std::string home = environment_variable("HOME");
  return home.starts_with('/') ? home + "/.cache/tenon/cpu" : "";
}

File open_or_make(const std::string& path) {
  for (size_t slash = 0; slash != std::string::npos;) {
    slash = path.find('/', slash + 1);
    mkdir(path.substr(0, slash).c_str(), 0700);
  }
  return File(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

}  // namespace

Cache::Cache() : limit_bytes_(configured_limit()), path_(configured_path()) {
  if (limit_bytes_ == 0 || path_.empty()) {
    return;
  }
  File folder = open_or_make(path_);
  struct stat status;
  if (!folder || fstat(folder.descriptor(), &status) != 0) {
    warn(std::generic_category().message(errno));
  } else if (!is_private(status)) {
    warn("another user can write to it");
  } else {
    folder_ = std::move(folder);
  }
}

void Cache::warn(const std::string& problem) const {
  static std::atomic<bool> has_warned = false;
  host->log(has_warned.exchange(true) ? TENON_LOG_DEBUG : TENON_LOG_WARNING,
            join("compiled kernels are not kept in ", path_, ": ", problem,
                 ". Name another folder in TENON_CPU_CACHE_DIR.")
                .c_str());
}

std::optional<std::string> Cache::find(const std::string& key) const {
  if (!folder_) {
    return std::nullopt;
  }
  const std::string name = join(hash_of(key), extension);
  const File file(
      openat(folder_.descriptor(), name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
  struct stat status;
  if (!file || fstat(file.descriptor(), &status) != 0 || !is_private(status) ||
      static_cast<uint64_t>(status.st_size) > limit_bytes_) {
    return std::nullopt;
  }
  const std::string entry = file.read_all().value_or("");
  const auto body = std::string_view(entry).substr(std::min(header_bytes, entry.size()));
  if (!entry.starts_with(header_for(body)) || !body.starts_with(key + '\0')) {
    host->log(TENON_LOG_INFO, join(path_, "/", name, " is damaged, and will be rebuilt").c_str());
    return std::nullopt;
  }
  futimens(file.descriptor(), nullptr);  // for trim
  return std::string(body.substr(key.size() + 1));
}

void Cache::keep(const std::string& key, const std::string& binary) const {
  if (!folder_) {
    return;
  }
  const int folder = folder_.descriptor();
  const std::string name = join(hash_of(key), extension);
  const std::string draft =
      join(name, ".", gettid(), ".", std::chrono::system_clock::now().time_since_epoch().count());
  const std::string body = key + '\0' + binary;
  const File file(openat(folder, draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  // ENOENT: another process has trimmed the draft away, or the folder was deleted.
  if (!file || !file.write_all(header_for(body) + body) ||
      renameat(folder, draft.c_str(), folder, name.c_str()) != 0) {
    if (errno != ENOENT) {
      warn(std::generic_category().message(errno));
    }
    unlinkat(folder, draft.c_str(), 0);
  }
  trim();
}

void Cache::trim() const {
  struct Entry {
    std::pair<int64_t, int64_t> used;
    uint64_t bytes;
    std::string name;
  };
  const int folder = folder_.descriptor();
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(path_.c_str()), closedir);
  std::vector<Entry> entries;
  uint64_t total = 0;
  while (const dirent* file = listing ? readdir(listing.get()) : nullptr) {
    struct stat status;
    if (is_ours(file->d_name) && fstatat(folder, file->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0) {
      entries.push_back({{status.st_mtim.tv_sec, status.st_mtim.tv_nsec},
                         static_cast<uint64_t>(status.st_size),
                         file->d_name});
      total += status.st_size;
    }
  }
  std::ranges::sort(entries, {}, &Entry::used);
  for (auto entry = entries.begin(); total > limit_bytes_; ++entry) {
    unlinkat(folder, entry->name.c_str(), 0);
    total -= entry->bytes;
  }
}

}  // namespace tenon_cpu
