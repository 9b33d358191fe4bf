#include "base/memory.hpp"

#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>

#include "base/call.hpp"
#include "base/threads.hpp"

namespace tenon_cpu {
namespace {

constexpr uint64_t huge_page = 2 << 20;

uint64_t total_bytes(const struct sysinfo& system) {
  return uint64_t{system.mem_unit} * (system.totalram + system.totalswap);
}

/// Unlike the free memory, it counts the file cache, which soon fills a machine. 0 if unknown.
uint64_t available_bytes() {
  uint64_t kibibytes = 0;
  if (FILE* file = std::fopen("/proc/meminfo", "re")) {
    constexpr std::string_view label = "MemAvailable:";
    for (char line[128]; kibibytes == 0 && std::fgets(line, sizeof line, file) != nullptr;) {
      if (std::string_view(line).starts_with(label)) {
        kibibytes = std::strtoull(line + label.size(), nullptr, 10);
      }
    }
    std::fclose(file);
  }
  return kibibytes << 10;
}

TenonStatus memory_info(TenonDevice*, TenonMemoryInfo* info) {
  struct sysinfo system;
  if (sysinfo(&system) != 0) {
    return host->fail(TENON_FAILED, "the system does not report its memory");
  }
  const uint64_t unit = system.mem_unit;
  info->total_bytes = total_bytes(system);
  info->free_bytes = std::max(available_bytes(), unit * system.freeram) + unit * system.freeswap;
  return TENON_OK;
}

TenonStatus allocate(TenonDevice*, const TenonAllocation* request, void** buffer) {
  const bool huge = request->bytes >= huge_page;
  // With overcommit such a request would succeed, and kill the process when it is touched.
  struct sysinfo system;
  if (huge && sysinfo(&system) == 0 && request->bytes > total_bytes(system)) {
    return host->fail(TENON_OUT_OF_MEMORY, "the request is larger than the machine's memory");
  }
  const uint64_t alignment = std::max<uint64_t>(request->alignment, huge ? huge_page : 64);
  if (posix_memalign(buffer, alignment, request->bytes) != 0) {
    return host->fail(TENON_OUT_OF_MEMORY, "the process's heap is exhausted");
  }
  if (huge) {
    madvise(*buffer, request->bytes / huge_page * huge_page, MADV_HUGEPAGE);  // only a hint
  }
  return TENON_OK;
}

void release(TenonDevice*, void* buffer) { std::free(buffer); }

TenonStatus copy_bytes(void* target, uint64_t target_offset, const void* source,
                       uint64_t source_offset, int64_t bytes) {
  parallel_for(threads_for(bytes, bytes / 8), bytes, [&](int, int64_t begin, int64_t end) {
    std::memcpy(static_cast<char*>(target) + target_offset + begin,
                static_cast<const char*>(source) + source_offset + begin, end - begin);
  });
  return TENON_OK;
}

TenonStatus upload(TenonDevice*, TenonStream*, void* buffer, uint64_t offset, const void* source,
                   uint64_t bytes) {
  return copy_bytes(buffer, offset, source, 0, bytes);
}

TenonStatus download(TenonDevice*, TenonStream*, void* target, void* buffer, uint64_t offset,
                     uint64_t bytes) {
  return copy_bytes(target, 0, buffer, offset, bytes);
}

TenonStatus copy(TenonDevice*, TenonStream*, void* target, uint64_t target_offset, void* source,
                 uint64_t source_offset, uint64_t bytes) {
  return copy_bytes(target, target_offset, source, source_offset, bytes);
}

}  // namespace

const TenonAllocatorTable allocator_table = {
    TENON_ALLOCATOR_TABLE_HEADER, .allocate = allocate,
    .release = release,           .upload = upload,
    .download = download,         .copy = copy,
    .memory_info = memory_info,
};

}  // namespace tenon_cpu
