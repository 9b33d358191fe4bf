// The driver, its two devices, and contexts.
#include <algorithm>
#include <chrono>
#include <cstdio>

#include "driver.hpp"

namespace emulator::ze {
namespace {

constexpr uint64_t kGiB = 1 << 30;
constexpr uint64_t kTicksASecond = 19'200'000;
constexpr uint32_t kTimestampBits = 36;

// The first is so small that small problems take the paths of large ones. On the second, most
// grids take several launches.
Device devices[] = {
    {"emulated GPU on PoCL, with float64", true, 1, 65535, 64 * kGiB, 32 * kGiB},
    {"emulated GPU on PoCL, without float64", false, 32, 7, kGiB, kGiB / 4},
};

bool initialized = false;

ze_driver_handle_t the_driver() { return reinterpret_cast<ze_driver_handle_t>(&initialized); }

/// The convention of the functions that give a count, and then fill in so many items.
template <class Item, class Fill>
ze_result_t enumerate(uint32_t available, uint32_t* count, Item* items, Fill fill) {
  const uint32_t filled = items != nullptr ? std::min(*count, available) : 0;
  for (uint32_t i = 0; i < filled; ++i) {
    fill(i, items[i]);
  }
  *count = *count == 0 ? available : std::min(*count, available);
  return ZE_RESULT_SUCCESS;
}

ze_result_t init(ze_init_flags_t /*flags*/) {
  initialized = !has_fault("no_driver");
  return initialized ? ZE_RESULT_SUCCESS : ZE_RESULT_ERROR_UNINITIALIZED;
}

ze_result_t driver_get(uint32_t* count, ze_driver_handle_t* drivers) {
  require(initialized, "zeInit must come first");
  return enumerate(1, count, drivers, [](uint32_t, auto& driver) { driver = the_driver(); });
}

ze_result_t device_get(ze_driver_handle_t driver, uint32_t* count, ze_device_handle_t* handles) {
  require(driver == the_driver(), "there is no such driver");
  return enumerate(has_fault("no_device") ? 0 : 2, count, handles, [](uint32_t i, auto& handle) {
    handle = reinterpret_cast<ze_device_handle_t>(&devices[i]);
  });
}

ze_result_t get_properties(ze_device_handle_t handle, ze_device_properties_t* properties) {
  const bool in_nanoseconds = properties->stype == ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES;
  require_type(properties,
               in_nanoseconds ? properties->stype : ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2);
  const Device& device = device_of(handle);
  *properties = {.stype = properties->stype,
                 .type = ZE_DEVICE_TYPE_GPU,
                 .maxMemAllocSize = device.max_allocation,
                 .numThreadsPerEU = 8,
                 .physicalEUSimdWidth = 16,
                 .numEUsPerSubslice = 8,
                 .numSubslicesPerSlice = 2,
                 .numSlices = device.slices,
                 .timerResolution = in_nanoseconds ? 1'000'000'000 / kTicksASecond : kTicksASecond,
                 .timestampValidBits = kTimestampBits};
  std::snprintf(properties->name, sizeof properties->name, "%s", device.name);
  return ZE_RESULT_SUCCESS;
}

ze_result_t get_compute_properties(ze_device_handle_t handle,
                                   ze_device_compute_properties_t* properties) {
  require_type(properties, ZE_STRUCTURE_TYPE_DEVICE_COMPUTE_PROPERTIES);
  *properties = {.stype = properties->stype,
                 .maxTotalGroupSize = kMaxGroupSize,
                 .maxGroupSizeX = kMaxGroupSize,
                 .maxGroupSizeY = 1,
                 .maxGroupSizeZ = 1,
                 .maxGroupCountX = device_of(handle).max_groups,
                 .maxGroupCountY = 1,
                 .maxGroupCountZ = 1,
                 .maxSharedLocalMemory = kMaxLocalBytes};
  return ZE_RESULT_SUCCESS;
}

ze_result_t get_module_properties(ze_device_handle_t handle,
                                  ze_device_module_properties_t* properties) {
  require_type(properties, ZE_STRUCTURE_TYPE_DEVICE_MODULE_PROPERTIES);
  const ze_device_fp_flags_t ieee = ZE_DEVICE_FP_FLAG_DENORM | ZE_DEVICE_FP_FLAG_INF_NAN |
                                    ZE_DEVICE_FP_FLAG_ROUND_TO_NEAREST | ZE_DEVICE_FP_FLAG_FMA;
  *properties = {.stype = properties->stype,
                 .spirvVersionSupported = has_fault("no_spirv") ? 0U : ZE_MAKE_VERSION(1U, 2U),
                 .fp32flags = ieee,
                 .maxArgumentsSize = kMaxArgumentBytes};
  if (device_of(handle).has_float64) {
    properties->flags = ZE_DEVICE_MODULE_FLAG_FP64;
    // Intel's driver reports the two together.
    properties->fp32flags = properties->fp64flags = ieee | ZE_DEVICE_FP_FLAG_ROUNDED_DIVIDE_SQRT;
  }
  return ZE_RESULT_SUCCESS;
}

ze_result_t get_queue_groups(ze_device_handle_t handle, uint32_t* count,
                             ze_command_queue_group_properties_t* groups) {
  device_of(handle);
  return enumerate(2, count, groups, [](uint32_t i, auto& group) {
    require_type(&group, ZE_STRUCTURE_TYPE_COMMAND_QUEUE_GROUP_PROPERTIES);
    group.flags = ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COPY;
    if (i == kComputeQueueGroup) {
      group.flags |= ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE;
    }
    group.maxMemoryFillPatternSize = kMaxPatternBytes;
    group.numQueues = 1;
  });
}

ze_result_t get_memories(ze_device_handle_t handle, uint32_t* count,
                         ze_device_memory_properties_t* memories) {
  const Device& device = device_of(handle);
  return enumerate(1, count, memories, [&](uint32_t, auto& memory) {
    require_type(&memory, ZE_STRUCTURE_TYPE_DEVICE_MEMORY_PROPERTIES);
    memory = {.stype = memory.stype, .totalSize = device.memory_bytes};
  });
}

ze_result_t can_access_peer(ze_device_handle_t device, ze_device_handle_t peer, ze_bool_t* can) {
  *can = &device_of(device) == &device_of(peer) || !has_fault("no_link") ? 1 : 0;
  return ZE_RESULT_SUCCESS;
}

ze_result_t get_status(ze_device_handle_t handle) {
  device_of(handle);
  return state().lost ? ZE_RESULT_ERROR_DEVICE_LOST : ZE_RESULT_SUCCESS;
}

ze_result_t context_create(ze_driver_handle_t driver, const ze_context_desc_t* description,
                           ze_context_handle_t* context) {
  require(driver == the_driver(), "there is no such driver");
  require_type(description, ZE_STRUCTURE_TYPE_CONTEXT_DESC);
  *context = Contexts::add({});
  return ZE_RESULT_SUCCESS;
}

}  // namespace

Device& device_of(ze_device_handle_t handle, Where where) {
  auto* device = reinterpret_cast<Device*>(handle);
  require(device == &devices[0] || device == &devices[1], "there is no such device", where);
  return *device;
}

uint64_t read_timestamp() {
  using Ticks = std::chrono::duration<uint64_t, std::ratio<1, kTicksASecond>>;
  const auto now = std::chrono::steady_clock::now();
  static const auto first = now;
  // It wraps around just after its first reading.
  return (std::chrono::duration_cast<Ticks>(now - first).count() - 1) % (1ULL << kTimestampBits);
}

void add_devices(ze_dditable_t& tables) {
  tables.Global.pfnInit = locked<init>;
  tables.Driver.pfnGet = locked<driver_get>;
  tables.Device.pfnGet = locked<device_get>;
  tables.Device.pfnGetProperties = locked<get_properties>;
  tables.Device.pfnGetComputeProperties = locked<get_compute_properties>;
  tables.Device.pfnGetModuleProperties = locked<get_module_properties>;
  tables.Device.pfnGetCommandQueueGroupProperties = locked<get_queue_groups>;
  tables.Device.pfnGetMemoryProperties = locked<get_memories>;
  tables.Device.pfnCanAccessPeer = locked<can_access_peer>;
  tables.Device.pfnGetStatus = locked<get_status>;
  tables.Context.pfnCreate = locked<context_create>;
}

}  // namespace emulator::ze
