// What kernels have prepared for one device, kept for the calls that were seen most recently.
#pragma once

#include <tenon/plugin.h>

#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

namespace tenon::detail {

class DeviceState;

class PlanCache {
 public:
  static constexpr size_t kCapacity = 4096;

  explicit PlanCache(DeviceState& device) : device_(device) {}

  /// Finds or prepares the kernel's plan for `call`, whose value attributes are TENON_ATTR_NONE.
  /// A status other than TENON_OK is the kernel's, and is not remembered. The plan lives at least
  /// as long as `plan` holds it.
  TenonStatus find(const TenonKernel& kernel, const TenonCall& call, std::shared_ptr<void>& plan);
  void clear();

 private:
  struct Entry {
    std::string key;
    std::shared_ptr<void> plan;
  };

  DeviceState& device_;
  std::mutex mutex_;
  std::list<Entry> entries_;  ///< the most recently used first
  std::unordered_map<std::string_view, std::list<Entry>::iterator> by_key_;
};

}  // namespace tenon::detail
