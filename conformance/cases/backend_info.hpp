// What a plugin declares, as a value: the runner plans from it without loading the plugin.
#pragma once

#include <tenon/plugin.h>

#include <algorithm>
#include <string>
#include <vector>

namespace tenon::conformance {

struct DeviceDescription {
  std::string name;
  TenonDTypes dtypes = 0;
  uint64_t max_allocation = 0;
  bool host_addressable = false;
  bool shaped = false;
  uint32_t numerics = 0;
};

struct KernelDescription {
  uint32_t op = 0;
  TenonDTypes dtypes = 0;
  uint32_t layout = 0;
  uint32_t flags = 0;
  uint32_t max_rank = 0;
};

struct OptionDescription {
  std::string name;
  std::string value;
  std::string default_value;
  std::string expected;
  std::string help;
};

struct VendorOpDescription {
  uint32_t op = 0;
  std::string signature;
  std::string doc;
  TenonDTypes dtypes = 0;
  /// The name of its backward op, if it has one.
  std::string backward;
};

struct BackendInfo {
  /// Why it cannot be used, naming the file. The other fields then mean nothing.
  std::string error;

  std::string path;
  std::string name;
  std::string version;
  int abi_minor = 0;
  std::vector<DeviceDescription> devices;
  int selected = 0;
  std::vector<KernelDescription> kernels;

  bool asynchronous = false;
  bool has_close = false;
  bool has_callbacks = false;
  bool has_event_elapsed = false;
  bool has_peer_copies = false;
  bool has_pinned = false;
  bool has_plans = false;
  bool borrows_host_memory = false;

  /// The names of its extension tables.
  std::vector<std::string> extensions;
  std::vector<OptionDescription> options;
  std::vector<VendorOpDescription> vendor_ops;
  /// What TENON_DISABLE_KERNELS took out of `kernels`.
  std::vector<std::string> disabled_kernels;
  bool validated = false;

  const DeviceDescription& device() const { return devices[selected]; }
  bool has_extension(const std::string& extension) const {
    return std::ranges::find(extensions, extension) != extensions.end();
  }
};

/// Where a device and its kernels depart from <tenon/ops.h> by their own word: a phrase for each.
std::vector<std::string> declarations(const BackendInfo& backend, int device);

/// "TENON_DISABLE_KERNELS switches off add@4, exp:float32@19", or nothing if the list is empty.
std::string describe_disabled(const std::vector<std::string>& disabled_kernels);

}  // namespace tenon::conformance
