#include "device/symbols.hpp"

#include <cxxabi.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <stdexcept>
#include <string_view>

namespace emulator {
namespace {

/// The full symbol table of the binary that this file is linked into. The loader maps only the
/// exported symbols.
class SymbolTable {
 public:
  SymbolTable() {
    Dl_info info;
    link_map* map = nullptr;
    dladdr1(&kPlatform, &info, reinterpret_cast<void**>(&map), RTLD_DL_LINKMAP);
    base_ = map->l_addr;
    const int file = open(*map->l_name != '\0' ? map->l_name : "/proc/self/exe", O_RDONLY);
    const void* mapping = mmap(nullptr, lseek(file, 0, SEEK_END), PROT_READ, MAP_PRIVATE, file, 0);
    close(file);
    if (mapping == MAP_FAILED) {
      throw std::runtime_error("the emulator cannot read its own binary");
    }
    const auto* bytes = static_cast<const char*>(mapping);
    const auto* header = static_cast<const Elf64_Ehdr*>(mapping);
    const std::span sections(reinterpret_cast<const Elf64_Shdr*>(bytes + header->e_shoff),
                             header->e_shnum);
    for (const Elf64_Shdr& section : sections) {
      if (section.sh_type == SHT_SYMTAB) {
        symbols_ = {reinterpret_cast<const Elf64_Sym*>(bytes + section.sh_offset),
                    section.sh_size / sizeof(Elf64_Sym)};
        names_ = bytes + sections[section.sh_link].sh_offset;
      }
    }
  }

  std::byte* address(const Elf64_Sym& symbol) const {
    return reinterpret_cast<std::byte*>(base_ + symbol.st_value);
  }

  const char* name(const Elf64_Sym& symbol) const { return names_ + symbol.st_name; }

  const Elf64_Sym& at(const void* wanted) const {
    for (const Elf64_Sym& symbol : symbols_) {
      if (address(symbol) == wanted && symbol.st_size > 0) {
        return symbol;
      }
    }
    throw std::runtime_error("the emulator needs its binary's symbols, which were stripped");
  }

  /// Those of one source file: two files may use the same private name.
  std::span<const Elf64_Sym> from_same_file(const Elf64_Sym& symbol) const {
    const auto is_file = [](const Elf64_Sym& s) { return ELF64_ST_TYPE(s.st_info) == STT_FILE; };
    const Elf64_Sym* first = &symbol;
    while (first != symbols_.data() && !is_file(first[-1])) {
      --first;
    }
    return {first, std::find_if(first, symbols_.data() + symbols_.size(), is_file)};
  }

 private:
  uintptr_t base_ = 0;
  std::span<const Elf64_Sym> symbols_;
  const char* names_ = nullptr;
};

const SymbolTable& table() {
  static const SymbolTable symbols;
  return symbols;
}

}  // namespace

std::string name_of(KernelAddress kernel) {
  // Only a module that was compiled at run time exports its kernels.
  if (Dl_info info; dladdr(reinterpret_cast<void*>(kernel), &info) != 0 &&
                    info.dli_saddr == reinterpret_cast<void*>(kernel)) {
    return info.dli_sname;
  }
  const char* mangled = table().name(table().at(reinterpret_cast<void*>(kernel)));
  char* demangled = abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr);
  std::string name = demangled != nullptr ? demangled : mangled;
  std::free(demangled);
  for (const std::string_view noise : {"(anonymous namespace)::", "void "}) {
    for (size_t at = 0; (at = name.find(noise)) != std::string::npos;) {
      name.erase(at, noise.size());
    }
  }
  return name.substr(0, name.find('('));
}

unsigned launch_bound(KernelAddress kernel) {
  constexpr unsigned char kNoOp = 0x90;
  const auto* entry = reinterpret_cast<const unsigned char*>(kernel);
  unsigned count = 0;
  while (*--entry == kNoOp) {
    ++count;
  }
  // Padding between functions adds fewer than 16.
  return count < 16 ? kMaxBlockThreads : count / 16 * 32;
}

std::vector<std::span<std::byte>> statics_beside(const void* marker) {
  // A local static is mangled as its function, the length of its name, and its name.
  constexpr std::string_view kMarker = "emulator_marker_";
  constexpr size_t kLengthDigits = 2;
  const Elf64_Sym& own = table().at(marker);
  const std::string_view own_name = table().name(own);
  const std::string_view function = own_name.substr(0, own_name.rfind(kMarker) - kLengthDigits);
  std::vector<std::span<std::byte>> statics;
  for (const Elf64_Sym& symbol : table().from_same_file(own)) {
    if (symbol.st_shndx != own.st_shndx) {
      continue;
    }
    const std::string_view name = table().name(symbol);
    if (name.starts_with(function) && name.find(kMarker) == std::string_view::npos) {
      statics.emplace_back(table().address(symbol), symbol.st_size);
    }
  }
  return statics;
}

}  // namespace emulator
