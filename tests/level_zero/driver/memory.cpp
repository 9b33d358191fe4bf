// Every allocation has pages of its own, between two that fault. The address of a device's memory
// has its high bits set, so that the host faults on it too.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "driver.hpp"

namespace emulator::ze {

struct Allocation {
  std::byte* pages;
  uint64_t mapped_bytes;
  std::byte* start;
  uint64_t bytes;
  const Context* context;
  Device* device;
  bool resident = false;
};

namespace {

constexpr uintptr_t kDeviceBits = ~uintptr_t{0} << 56;

/// By the address that the application has.
auto& allocations() {
  static auto& live = *new std::map<uintptr_t, std::shared_ptr<Allocation>>;
  return live;
}

uint64_t round_up(uint64_t bytes, uint64_t unit) { return (bytes + unit - 1) / unit * unit; }

ze_result_t allocate(const Context& context, Device* device, uint64_t bytes, uint64_t alignment,
                     void** address) {
  const auto page = static_cast<uint64_t>(sysconf(_SC_PAGESIZE));
  require(alignment <= page, "this driver aligns to a page at most");
  const uint64_t usable = round_up(bytes, page);
  void* mapped = mmap(nullptr, usable + 2 * page, PROT_NONE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapped == MAP_FAILED) {
    return ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY;
  }
  auto* pages = static_cast<std::byte*>(mapped);
  if (mprotect(pages + page, usable, PROT_READ | PROT_WRITE) != 0) {
    munmap(pages, usable + 2 * page);
    return ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY;
  }
  std::byte* start = pages + page + usable - round_up(bytes, std::max<uint64_t>(alignment, 8));
  std::memset(start, 0xff, std::min(bytes, page));
  const uintptr_t given =
      reinterpret_cast<uintptr_t>(start) | (device != nullptr ? kDeviceBits : 0);
  allocations()[given] = std::make_shared<Allocation>(
      Allocation{pages, usable + 2 * page, start, bytes, &context, device});
  *address = reinterpret_cast<void*>(given);
  return ZE_RESULT_SUCCESS;
}

/// It promises any amount, and runs out only when memory is to be resident.
ze_result_t alloc_device(ze_context_handle_t context, const ze_device_mem_alloc_desc_t* description,
                         size_t bytes, size_t alignment, ze_device_handle_t handle,
                         void** address) {
  require_type(description, ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC);
  require(description->ordinal == 0, "there is no memory with this ordinal");
  Device& device = device_of(handle);
  require(bytes > 0 && bytes < device.max_allocation, "a size must be less than maxMemAllocSize");
  return allocate(*Contexts::find(context), &device, bytes, alignment, address);
}

ze_result_t alloc_host(ze_context_handle_t context, const ze_host_mem_alloc_desc_t* description,
                       size_t bytes, size_t alignment, void** address) {
  require_type(description, ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC);
  require(bytes > 0 && bytes < 1ULL << 35, "a size must be less than maxMemAllocSize");
  return allocate(*Contexts::find(context), nullptr, bytes, alignment, address);
}

ze_result_t make_resident(ze_context_handle_t context, ze_device_handle_t handle, void* address,
                          size_t bytes) {
  Device& device = device_of(handle);
  const Access accessed = access(address, bytes, *Contexts::find(context));
  require(accessed.device == &device, "this driver makes only a device's own memory resident");
  Allocation& allocation = *accessed.in_use;
  if (!allocation.resident) {
    if (allocation.bytes > device.memory_bytes - device.resident_bytes) {
      return ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY;
    }
    device.resident_bytes += allocation.bytes;
    allocation.resident = true;
  }
  return ZE_RESULT_SUCCESS;
}

ze_result_t mem_free(ze_context_handle_t context, void* address) {
  const auto found = allocations().find(reinterpret_cast<uintptr_t>(address));
  require(found != allocations().end(), "no allocation starts at this address");
  const Allocation& allocation = *found->second;
  require(allocation.context == Contexts::find(context).get(), "the memory is another context's");
  require(found->second.use_count() == 1 || state().lost, "a queued command uses the memory");
  if (allocation.resident) {
    allocation.device->resident_bytes -= allocation.bytes;
  }
  munmap(allocation.pages, allocation.mapped_bytes);
  allocations().erase(found);
  return ZE_RESULT_SUCCESS;
}

}  // namespace

Access access(const void* address, uint64_t bytes, const Context& context, Where where) {
  const auto given = reinterpret_cast<uintptr_t>(address);
  if (auto after = allocations().upper_bound(given); after != allocations().begin()) {
    const auto& [start, allocation] = *--after;
    if (const uint64_t offset = given - start; offset < allocation->bytes) {
      require(bytes <= allocation->bytes - offset, "a range ends past its allocation", where);
      require(allocation->context == &context, "the memory is another context's", where);
      return {allocation->start + offset, allocation, allocation->device};
    }
  }
  require((given & kDeviceBits) == 0, "a device's address is in no allocation", where);
  return {reinterpret_cast<std::byte*>(given)};
}

void add_memory(ze_dditable_t& tables) {
  tables.Mem.pfnAllocDevice = locked<alloc_device>;
  tables.Mem.pfnAllocHost = locked<alloc_host>;
  tables.Mem.pfnFree = locked<mem_free>;
  tables.Context.pfnMakeMemoryResident = locked<make_resident>;
}

}  // namespace emulator::ze
