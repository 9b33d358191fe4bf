// Counting, describing, opening and closing devices.
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <tuple>

#include "validation/tables.hpp"

namespace tenon::detail::validation {
namespace {

auto fields_of(const TenonDeviceInfo& info) {
  return std::tuple(info.flags, std::string_view(info.name), info.dtypes, info.alignment,
                    info.max_allocation, info.dl_device_type, info.numerics);
}

void check_index(Ledger& ledger, int32_t index) {
  const std::scoped_lock lock(ledger.mutex);
  if (index < 0 || index >= ledger.count.value_or(INT32_MAX)) {
    host_broke(kContract, "there is no device {}", index);
  }
}

/// What should be gone before the device is closed.
std::vector<std::string> leaks_of(const Ledger& ledger, const DeviceRecord& device) {
  const auto pinned_here = [&](const auto& memory) {
    return memory.second->device == device.handle;
  };
  const std::pair<const char*, int64_t> all[] = {
      {"buffers", std::ssize(device.buffers)},
      {"plans", device.plans},
      {"streams", std::ssize(device.streams)},
      {"events", std::ssize(device.events)},
      {"pieces of pinned memory", std::ranges::count_if(ledger.pinned, pinned_here)}};
  std::vector<std::string> leaks;
  for (const auto& [what, left] : all) {
    if (left != 0) {
      leaks.push_back(fmt::format("{} of its {}", left, what));
    }
  }
  return leaks;
}

}  // namespace

Status count(Ledger& ledger, int32_t* result) {
  require_pointer(result, "count");
  Status status = ask(ledger.plugin, [&] { return ledger.plugin.device.count(result); });
  if (status.ok()) {
    const std::scoped_lock lock(ledger.mutex);
    if (*result < 0) {
      plugin_broke(kContract, "it counted {} devices", *result);
    }
    if (const int32_t earlier = ledger.count.value_or(*result); earlier != *result) {
      plugin_broke("DEVICE-1", "it counted {} devices, and earlier {}", *result, earlier);
    }
    ledger.count = *result;
  }
  return status;
}

Status describe(Ledger& ledger, int32_t index, TenonDeviceInfo* info) {
  check_index(ledger, index);
  require_struct(info, "info");
  if (fields_of(*info) != fields_of({})) {
    host_broke(kContract, "`info` is not zeroed");
  }
  Status status = ask(ledger.plugin, [&] { return ledger.plugin.device.describe(index, info); });
  if (status.ok()) {
    if (std::memchr(info->name, '\0', sizeof info->name) == nullptr) {
      plugin_broke(kContract, "the name of device {} does not end in a NUL", index);
    }
    if ((info->flags & TENON_DEVICE_BORROWS_HOST_MEMORY) != 0 &&
        ((info->flags & TENON_DEVICE_HOST_ADDRESSABLE) == 0 || ledger.plugin.is_asynchronous())) {
      plugin_broke(kContract, "only a synchronous, host-addressable device can borrow host memory");
    }
    const std::scoped_lock lock(ledger.mutex);
    if (fields_of(ledger.descriptions.emplace(index, *info).first->second) != fields_of(*info)) {
      plugin_broke("DEVICE-1", "it described device {} differently before", index);
    }
  }
  return status;
}

Status open(Ledger& ledger, int32_t index, TenonDevice** device) {
  check_index(ledger, index);
  require_pointer(device, "device");
  const TenonDeviceInfo info = ledger.plugin.describe(index);
  std::unique_lock lock(ledger.mutex);
  for (const auto& [handle, record] : ledger.devices) {
    if (record.indices.contains(index) && ledger.plugin.device.close != nullptr) {
      host_broke(kContract, "device {} is open already", index);
    }
  }
  lock.unlock();
  Status status = ask(ledger.plugin, [&] { return ledger.plugin.device.open(index, device); });
  if (status.ok()) {
    lock.lock();
    ledger.devices.emplace(*device, DeviceRecord{*device, info})
        .first->second.indices.insert(index);
  }
  return status;
}

void close(Ledger& ledger, TenonDevice* device) {
  {
    const std::scoped_lock lock(ledger.mutex);
    DeviceRecord& record = ledger.device(device);
    if (record.indices.size() > 1) {
      // Devices that share a handle are one to the plugin, until the last of them closes.
      record.indices.erase(record.indices.begin());
    } else if (const std::vector<std::string> leaks = leaks_of(ledger, record); !leaks.empty()) {
      host_broke(kContract, "the device still has {}", fmt::to_string(fmt::join(leaks, ", ")));
    } else {
      ledger.devices.erase(device);
    }
  }
  tell([&] { ledger.plugin.device.close(device); });
}

}  // namespace tenon::detail::validation
