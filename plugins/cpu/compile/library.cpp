#include "compile/library.hpp"

#include <dlfcn.h>
#include <sys/mman.h>

#include <atomic>
#include <cerrno>

#include "base/call.hpp"
#include "compile/files.hpp"
#include "compile/text.hpp"

namespace tenon_cpu {
namespace {

// dlopen takes a path that it knows for the library that it already has, and descriptors are
// reused. So each path spells a new number, in steps that lead nowhere.
std::string fresh_path_of(const File& file) {
  static std::atomic<uint64_t> count = 0;
  // Not "self", which a debugger would take for its own process.
  char process[32] = {};
  if (readlink("/proc/self", process, sizeof process - 1) < 0) {
    decline_for_error("cannot load compiled code without /proc", errno);
  }
  std::string path = join("/proc/", process, "/fd/");
  for (uint64_t bits = ++count; bits != 0; bits /= 2) {
    path += bits % 2 ? "./" : "/";
  }
  return join(path, file.descriptor());
}

}  // namespace

Library::Library(const std::string& binary) {
  const File file(memfd_create("tenon-kernels", MFD_CLOEXEC));
  if (!file || !file.write_all(binary)) {
    decline_for_error("cannot put compiled code in memory", errno);
  }
  handle_ = dlopen(fresh_path_of(file).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle_ == nullptr) {
    fail(TENON_DECLINED, join("cannot load compiled code: ", dlerror()).c_str());
  }
}

Library::~Library() { dlclose(handle_); }

void* Library::symbol(const std::string& name) const {
  void* address = dlsym(handle_, name.c_str());
  if (address == nullptr) {
    fail(TENON_DECLINED, join("the compiler's output lacks ", name).c_str());
  }
  return address;
}

}  // namespace tenon_cpu
