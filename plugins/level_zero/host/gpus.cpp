#include "host/gpus.hpp"

#include <algorithm>
#include <cstring>
#include <vector>

#include "kernels/arguments.h"

namespace tenon::level_zero {
namespace {

/// Calls a function that gives a count, and then fills in so many copies of `blank`.
template <class Item, class Fill>
std::vector<Item> list_of(const Item& blank, Fill fill) {
  uint32_t count = 0;
  fill(&count, nullptr);
  std::vector<Item> items(count, blank);
  if (count > 0) {
    fill(&count, items.data());
    items.resize(count);
  }
  return items;
}

ze_context_handle_t create_context(ze_driver_handle_t driver) {
  const ze_context_desc_t description = {.stype = ZE_STRUCTURE_TYPE_CONTEXT_DESC};
  ze_context_handle_t context = nullptr;
  ZE_CALL(ContextCreate, driver, &description, &context);
  return context;
}

/// If the device cannot run the kernels, adds the reason to `refusals`.
std::optional<Gpu> examine(Driver& driver, ze_device_handle_t device, std::string& refusals) {
  ze_device_properties_t general = {.stype = ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2};
  ZE_CALL(DeviceGetProperties, device, &general);
  const std::string name(general.name, strnlen(general.name, sizeof general.name));
  const auto refuse = [&](const char* reason) {
    refusals += "; " + name + " " + reason;
    return std::nullopt;
  };
  if (general.type != ZE_DEVICE_TYPE_GPU) {
    return refuse("is not a GPU");
  }

  ze_device_compute_properties_t compute = {.stype = ZE_STRUCTURE_TYPE_DEVICE_COMPUTE_PROPERTIES};
  ZE_CALL(DeviceGetComputeProperties, device, &compute);
  ze_device_module_properties_t module = {.stype = ZE_STRUCTURE_TYPE_DEVICE_MODULE_PROPERTIES};
  ZE_CALL(DeviceGetModuleProperties, device, &module);
  const auto groups = list_of<ze_command_queue_group_properties_t>(
      {.stype = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_GROUP_PROPERTIES},
      [&](auto... more) { ZE_CALL(DeviceGetCommandQueueGroupProperties, device, more...); });
  const auto memories = list_of<ze_device_memory_properties_t>(
      {.stype = ZE_STRUCTURE_TYPE_DEVICE_MEMORY_PROPERTIES},
      [&](auto... more) { ZE_CALL(DeviceGetMemoryProperties, device, more...); });
  const auto group = std::ranges::find_if(groups, [](const auto& candidate) {
    return (candidate.flags & ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE) != 0;
  });
  if (module.spirvVersionSupported < ZE_MAKE_VERSION(1, 2)) {
    return refuse("does not take SPIR-V 1.2");
  }
  if (std::min(compute.maxTotalGroupSize, compute.maxGroupSizeX) < kGroupSize) {
    return refuse("has no work-groups of 256");
  }
  if (group == groups.end() || memories.empty()) {
    return refuse("has no compute queue, or no memory");
  }

  const int64_t threads = int64_t{general.numSlices} * general.numSubslicesPerSlice *
                          general.numEUsPerSubslice * general.numThreadsPerEU;
  return Gpu{
      .driver = &driver,
      .handle = device,
      .name = name,
      .has_float64 = (module.flags & ZE_DEVICE_MODULE_FLAG_FP64) != 0,
      .keeps_subnormals = (module.fp32flags & ZE_DEVICE_FP_FLAG_DENORM) != 0,
      .rounds_division = (module.fp32flags & ZE_DEVICE_FP_FLAG_ROUNDED_DIVIDE_SQRT) != 0,
      .queue_group = static_cast<uint32_t>(group - groups.begin()),
      .memory_bytes = memories[0].totalSize,
      // The limit is documented as exclusive.
      .max_allocation = (general.maxMemAllocSize - 1) / 256 * 256,
      // Global ids then fit in 31 bits.
      .max_groups = std::min<uint64_t>(compute.maxGroupCountX, 1 << 22),
      .resident_items = std::max<int64_t>(threads * general.physicalEUSimdWidth, kGroupSize),
      .ticks_a_second = general.timerResolution,
      .timestamp_bits = std::clamp(general.timestampValidBits, 1U, 64U),
  };
}

struct Machine {
  Machine() {
    const ze_result_t started = ze().Init(ZE_INIT_FLAG_GPU_ONLY);
    if (started == ZE_RESULT_ERROR_UNINITIALIZED) {
      throw sdk::Failure(
          TENON_FAILED,
          "no Level Zero driver found a GPU (zeInit gave ZE_RESULT_ERROR_UNINITIALIZED). An Intel "
          "GPU needs libze_intel_gpu.so.1, and access to /dev/dri.");
    }
    check(started, "zeInit");
    std::string refusals;
    for (ze_driver_handle_t handle :
         list_of<ze_driver_handle_t>({}, [](auto... more) { ZE_CALL(DriverGet, more...); })) {
      Driver& driver = drivers.emplace_back(handle);
      for (ze_device_handle_t device : list_of<ze_device_handle_t>(
               {}, [&](auto... more) { ZE_CALL(DeviceGet, handle, more...); })) {
        if (std::optional<Gpu> gpu = examine(driver, device, refusals)) {
          usable.push_back(std::move(*gpu));
        }
      }
    }
    if (usable.empty()) {
      throw sdk::Failure(TENON_FAILED, "the Level Zero drivers have no usable GPU" + refusals);
    }
  }

  std::deque<Driver> drivers;
  std::deque<Gpu> usable;
};

}  // namespace

Context::Context(ze_driver_handle_t driver) : handle(create_context(driver)), signals(handle) {}

Context& Driver::context() {
  const std::lock_guard lock(mutex_);
  return context_ ? *context_ : context_.emplace(handle_);
}

const std::deque<Gpu>& gpus() {
  // Never destroyed (ABI-6).
  static const Machine* const machine = new Machine;
  return machine->usable;
}

}  // namespace tenon::level_zero
