#include "io/files.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <tenon/error.hpp>

namespace tenon::io::detail {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_with(int code, const char* what, const fs::path& path) {
  throw fs::filesystem_error(what, path, std::error_code(code, std::generic_category()));
}

/// The system would take such a name only up to the NUL.
const fs::path& checked(const fs::path& path) {
  if (path.native().find('\0') != std::string::npos) {
    throw ValueError("a file's name cannot hold a NUL character");
  }
  return path;
}

/// Where a link leads, as the rename must replace the file and not the link. Nor may it replace a
/// device or a pipe.
fs::path replaceable(const fs::path& path) {
  if (checked(path).empty()) {
    fail_with(ENOENT, "cannot save", path);
  }
  fs::path target = fs::weakly_canonical(fs::absolute(path));
  if (fs::exists(target) && !fs::is_regular_file(target)) {
    fail_with(fs::is_directory(target) ? EISDIR : EINVAL, "cannot save over what is no file", path);
  }
  return target;
}

fs::path temporary_beside(const fs::path& target) {
  std::random_device random;
  return target.parent_path() / fmt::format(".tenon-{:08x}{:08x}.tmp", random(), random());
}

int create(const fs::path& temporary, const fs::path& target) {
  struct stat old{};
  const bool replaces = ::stat(target.c_str(), &old) == 0;
  const mode_t mode = replaces ? old.st_mode & 0777 : 0666;
  const int file = ::open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  if (file < 0) {
    fail_with(errno, "cannot save", target);
  }
  if (replaces) {
    // Gives back what the umask took. Some file systems have no modes, which is no reason to fail.
    ::fchmod(file, mode);
  }
  return file;
}

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) {
    ::close(number_);
  }
}

// Without O_NONBLOCK, opening a pipe would wait for a writer.
InputFile::InputFile(fs::path path)
    : path_(std::move(path)),
      file_(::open(checked(path_).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  struct stat status{};
  if (file_.get() < 0 || ::fstat(file_.get(), &status) != 0) {
    fail_with(errno, "cannot load", path_);
  }
  if (!S_ISREG(status.st_mode)) {
    fail_with(S_ISDIR(status.st_mode) ? EISDIR : EINVAL, "cannot load what is no file", path_);
  }
  size_ = static_cast<uint64_t>(status.st_size);
}

void InputFile::read(uint64_t offset, void* target, uint64_t count) const {
  for (uint64_t done = 0; done < count;) {
    const ssize_t got = ::pread(file_.get(), static_cast<char*>(target) + done, count - done,
                                static_cast<off_t>(offset + done));
    if (got > 0) {
      done += static_cast<uint64_t>(got);
    } else if (got == 0) {
      refuse(path_, "it was truncated while it was read");
    } else if (errno != EINTR) {
      fail_with(errno, "cannot load", path_);
    }
  }
}

AtomicFile::AtomicFile(const fs::path& path)
    : target_(replaceable(path)),
      temporary_(temporary_beside(target_)),
      file_(create(temporary_, target_)) {}

AtomicFile::~AtomicFile() {
  if (!committed_) {
    ::unlink(temporary_.c_str());
  }
}

void AtomicFile::write(const void* bytes, uint64_t count) {
  for (uint64_t done = 0; done < count;) {
    const ssize_t put = ::write(file_.get(), static_cast<const char*>(bytes) + done, count - done);
    if (put >= 0) {
      done += static_cast<uint64_t>(put);
    } else if (errno != EINTR) {
      fail_with(errno, "cannot save", target_);
    }
  }
}

void AtomicFile::commit() {
  if (::fsync(file_.get()) != 0 || ::rename(temporary_.c_str(), target_.c_str()) != 0) {
    fail_with(errno, "cannot save", target_);
  }
  committed_ = true;
  // Makes the rename last, where the file system allows it. Either file is whole without that.
  const Descriptor folder(::open(target_.parent_path().c_str(), O_RDONLY | O_CLOEXEC));
  if (folder.get() >= 0) {
    ::fsync(folder.get());
  }
}

}  // namespace tenon::io::detail
