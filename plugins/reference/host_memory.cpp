#include "host_memory.hpp"

#include <unistd.h>

#include <cstdlib>
#include <cstring>

namespace tenon::reference {
namespace {

const TenonHost* the_host;

uint64_t bytes_in(int pages) {
  return static_cast<uint64_t>(sysconf(pages)) * sysconf(_SC_PAGESIZE);
}

TenonStatus allocate(TenonDevice*, const TenonAllocation* request, void** buffer) {
  // Overcommitting systems would grant more than there is, and AddressSanitizer would abort.
  static const uint64_t total = bytes_in(_SC_PHYS_PAGES);
  *buffer =
      request->bytes > total ? nullptr : std::aligned_alloc(request->alignment, request->bytes);
  return *buffer != nullptr ? TENON_OK : the_host->fail(TENON_OUT_OF_MEMORY, "out of host memory");
}

void release(TenonDevice*, void* buffer) { std::free(buffer); }

TenonStatus upload(TenonDevice*, TenonStream*, void* buffer, uint64_t offset, const void* source,
                   uint64_t bytes) {
  std::memcpy(static_cast<char*>(buffer) + offset, source, bytes);
  return TENON_OK;
}

TenonStatus download(TenonDevice*, TenonStream*, void* target, void* buffer, uint64_t offset,
                     uint64_t bytes) {
  std::memcpy(target, static_cast<char*>(buffer) + offset, bytes);
  return TENON_OK;
}

TenonStatus copy(TenonDevice*, TenonStream*, void* target, uint64_t target_offset, void* source,
                 uint64_t source_offset, uint64_t bytes) {
  std::memcpy(static_cast<char*>(target) + target_offset,
              static_cast<char*>(source) + source_offset, bytes);
  return TENON_OK;
}

TenonStatus memory_info(TenonDevice*, TenonMemoryInfo* info) {
  info->total_bytes = bytes_in(_SC_PHYS_PAGES);
  info->free_bytes = bytes_in(_SC_AVPHYS_PAGES);
  return TENON_OK;
}

constexpr TenonAllocatorTable table{
    TENON_ALLOCATOR_TABLE_HEADER, .allocate = allocate,
    .release = release,           .upload = upload,
    .download = download,         .copy = copy,
    .memory_info = memory_info,
};

}  // namespace

const TenonAllocatorTable* host_memory(const TenonHost* host) {
  the_host = host;
  return &table;
}

}  // namespace tenon::reference
