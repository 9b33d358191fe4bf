#include "runtime/shared_object.hpp"

#include <dlfcn.h>
#include <elf.h>

#include <cerrno>
#include <cstring>
#include <fstream>

#include "runtime/fail.hpp"

namespace tenon::detail {
namespace {

template <class T>
bool read_at(std::ifstream& file, uint64_t offset, T& value) {
  file.seekg(static_cast<std::streamoff>(offset));
  return static_cast<bool>(file.read(reinterpret_cast<char*>(&value), sizeof value));
}

/// dlopen maps a file without checking its length, so a cut-off copy would end in SIGBUS.
void check_whole(const std::filesystem::path& path) {
  std::error_code error;
  if (!std::filesystem::is_regular_file(path, error)) {
    fail("{}", error ? error.message() : "it is not a file");
  }
  std::ifstream file(path, std::ios::binary);
  if (!file) {
    fail("it cannot be read: {}", std::generic_category().message(errno));
  }
  Elf64_Ehdr header{};
  if (!read_at(file, 0, header) || std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) {
    fail("it is not a shared object");
  }
  if (header.e_ident[EI_CLASS] != ELFCLASS64) {
    fail("it is not a 64-bit shared object");
  }
  const uint64_t size = std::filesystem::file_size(path, error);
  for (uint64_t i = 0; i < header.e_phnum; ++i) {
    Elf64_Phdr segment{};
    if (!read_at(file, header.e_phoff + i * header.e_phentsize, segment) ||
        segment.p_filesz > size || segment.p_offset > size - segment.p_filesz) {
      fail("it is cut off after {} bytes", size);
    }
  }
}

/// Taken when the library loads, since the name that the loader used may be a relative one.
const std::filesystem::path* locate_library() {
  Dl_info info{};
  dladdr(reinterpret_cast<void*>(&locate_library), &info);
  std::error_code error;
  return new std::filesystem::path(
      std::filesystem::weakly_canonical(info.dli_fname, error).parent_path());
}
const std::filesystem::path* const folder_at_load = locate_library();

}  // namespace

void* load_symbol(const std::filesystem::path& path, const char* symbol) {
  check_whole(path);
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    std::string_view cause = dlerror();
    const std::string own_name = path.string() + ": ";
    cause.remove_prefix(cause.starts_with(own_name) ? own_name.size() : 0);
    fail("it cannot be loaded: {}", cause);
  }
  void* address = dlsym(library, symbol);
  if (address == nullptr) {
    fail("it is not a Tenon plugin: it does not export {}", symbol);
  }
  return address;
}

std::filesystem::path library_folder() { return *folder_at_load; }

}  // namespace tenon::detail
