#include "runtime/devices.hpp"

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <set>
#include <string_view>

namespace emulator {
namespace {

// Nothing here has a destructor, as the runtime is still called while the process exits.
struct KeptFault {
  Error error = kSuccess;
  const char* what = "";
};

std::mutex mutex;
KeptFault sticky[kDeviceCount];
thread_local KeptFault latest;
thread_local Error unread = kSuccess;
thread_local bool is_in_callback = false;

/// The vendors' messages last for ever.
KeptFault keep(const Fault& fault) {
  static auto& messages = *new std::set<std::string>;
  const std::lock_guard lock(mutex);
  return {fault.error, messages.insert(fault.what).first->c_str()};
}

KeptFault sticky_fault(int device) {
  const std::lock_guard lock(mutex);
  return sticky[device];
}

std::string_view order() {
  const char* setting = std::getenv("TENON_EMULATOR_ORDER");
  return setting == nullptr || *setting == '\0' ? "forward" : setting;
}

}  // namespace

bool is_reversed() {
  static const bool reversed = order() == "reversed";
  return reversed;
}

int current_device() { return bound_device.emplace(bound_device.value_or(0)); }

const DeviceModel& model_of(int device) {
  require(device >= 0 && device < kDeviceCount, kInvalidDevice, "there is no such device");
  return kPlatform.devices[device];
}

void lose_device(int device, const Fault& fault) {
  const KeptFault kept = keep(fault);
  const std::lock_guard lock(mutex);
  if (sticky[device].error == kSuccess) {
    sticky[device] = kept;
  }
}

Error sticky_error(int device) { return sticky_fault(device).error; }

void throw_if_lost(int device) {
  if (const KeptFault fault = sticky_fault(device); fault.error != kSuccess) {
    throw Fault{fault.error, fault.what};
  }
}

void run_callback(const std::function<void()>& callback) {
  is_in_callback = true;
  callback();
  is_in_callback = false;
}

Error runtime_call(const std::function<void()>& body) {
  try {
    require(!is_in_callback, kNotPermitted, "a stream's callback called the runtime");
    body();
    return kSuccess;
  } catch (const Fault& fault) {
    latest = keep(fault);
    unread = fault.error;
    return fault.error;
  }
}

Error get_device_count(int* count) {
  return runtime_call([&] {
    require(order() == "forward" || order() == "reversed", kInvalidValue,
            "TENON_EMULATOR_ORDER must be forward or reversed");
    *count = kDeviceCount;
  });
}

Error get_device(int* device) {
  return runtime_call([&] { *device = bound_device.value_or(0); });
}

Error set_device(int device) {
  return runtime_call([&] {
    model_of(device);
    bound_device = device;
  });
}

Error describe_device(int device, const DeviceModel** model, char (&name)[256]) {
  return runtime_call([&] {
    *model = &model_of(device);
    std::snprintf(name, sizeof name, "emulated %s, warps of %d%s", (*model)->architecture,
                  (*model)->warp_size, is_reversed() ? ", threads reversed" : "");
  });
}

Error can_access_peer(int* possible, int device, int peer) {
  return runtime_call([&] { *possible = &model_of(device) != &model_of(peer) ? 1 : 0; });
}

Error enable_peer_access(int peer, unsigned flags) {
  return runtime_call([&] {
    static std::atomic_flag enabled[kDeviceCount][kDeviceCount];
    const int device = current_device();
    require(flags == 0, kInvalidValue, "the flags are reserved");
    require(&model_of(device) != &model_of(peer), kInvalidDevice, "a device is not its own peer");
    require(!enabled[device][peer].test_and_set(), kPeerAccessAlreadyEnabled,
            "peer access is already enabled");
  });
}

Error last_error(bool clear) {
  runtime_call([] { throw_if_lost(bound_device.value_or(0)); });
  const Error error = unread;
  unread = clear ? kSuccess : error;
  return error;
}

const char* error_name(Error error) {
  return keep({error, "emulated error " + std::to_string(error)}).what;
}

const char* error_string(Error error) {
  return error == latest.error ? latest.what : error_name(error);
}

}  // namespace emulator
