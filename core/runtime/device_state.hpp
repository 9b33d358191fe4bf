// An open device: its kernels by op and dtype, its streams, its memory and its plans.
#pragma once

#include <tenon/plugin.h>

#include <atomic>
#include <exception>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/caching_allocator.hpp"
#include "runtime/dtypes.hpp"
#include "runtime/in_flight.hpp"
#include "runtime/pinned_pool.hpp"
#include "runtime/plan_cache.hpp"
#include "runtime/stream_state.hpp"

namespace tenon::detail {

struct Plugin;

/// Above the id of every op that this version has.
inline constexpr uint32_t kOpIdLimit = 256;

/// One per device and process, never destroyed, so that tensors in static storage can outlive
/// everything else. When the process exits it is shut down: see TenonDeviceTable.close.
class DeviceState {
 public:
  /// Opens the device if this is its first use. Throws SetupError.
  static DeviceState& of(const Plugin& plugin, int index);

  /// The plugin's entries for an op and dtype, in its order.
  std::span<const TenonKernel* const> kernels(uint32_t op, DType dtype) const {
    if (op >= kOpIdLimit) [[unlikely]] {
      return vendor_kernels(op, dtype);
    }
    return kernels_[op * kAllDTypes.size() + static_cast<size_t>(dtype)];
  }

  bool is_host_addressable() const { return (info.flags & TENON_DEVICE_HOST_ADDRESSABLE) != 0; }
  bool has_shaped_buffers() const { return (info.flags & TENON_DEVICE_SHAPED_BUFFERS) != 0; }
  /// Whether it is another device of the same plugin, which can copy to it (ALLOC-8).
  bool is_peer_of(const DeviceState& other) const {
    return &other != this && &other.source == &source && plugin.allocator.copy_to_peer != nullptr;
  }
  bool is_shut_down() const { return shut_down_.load(std::memory_order_relaxed); }

  StreamState& current_stream() const { return asynchronous ? chosen_stream() : *default_stream_; }
  std::shared_ptr<StreamState> share_default_stream() const;
  /// A stream that nobody else holds. Streams are kept and lent again, as their pools live on.
  std::shared_ptr<StreamState> lend_stream();
  std::vector<StreamState*> streams();
  void synchronize();
  /// Waits for all streams, but leaves a failure for the program's own next synchronisation.
  void drain();
  /// Gives all memory that no tensor uses back to the plugin.
  void empty_cache();
  std::optional<MemoryInfo> memory_info() const;

  /// Throws unless `status` is TENON_OK. `what` reads as in "creating a stream".
  void check(TenonStatus status, std::string_view what) const {
    if (status != TENON_OK) [[unlikely]] {
      throw_for(status, what);
    }
  }

  struct Tables {
    const std::string& name;
    const TenonDeviceTable& device;
    const TenonAllocatorTable& allocator;
    std::span<const TenonExtension* const> extensions;
  };

  const Plugin& source;
  const Tables plugin;
  const int index;
  const std::string label;  ///< "cpu:0"
  const TenonDeviceInfo info;
  const DLDevice dl_device;
  const bool asynchronous;
  TenonDevice* const handle;
  CachingAllocator allocator;
  PinnedPool pinned;
  PlanCache plans;
  InFlight in_flight;
  std::atomic<int64_t> live_events = 0;
  std::atomic<int64_t> synchronizations = 0;

 private:
  DeviceState(const Plugin& owner, int device_index);

  [[noreturn]] void throw_for(TenonStatus status, std::string_view what) const;
  [[gnu::pure]] std::span<const TenonKernel* const> vendor_kernels(uint32_t op,
                                                                   DType dtype) const noexcept;
  StreamState& chosen_stream() const;
  void shut_down() noexcept;

  std::vector<std::vector<const TenonKernel*>> kernels_;
  std::map<std::pair<uint32_t, DType>, std::vector<const TenonKernel*>> vendor_kernels_;
  std::atomic<bool> shut_down_ = false;
  StreamState* default_stream_ = nullptr;

  std::mutex streams_mutex_;
  std::vector<std::unique_ptr<StreamState>> streams_;
  std::vector<StreamState*> idle_streams_;
  /// Of a stream that was dropped before it was synchronised.
  std::exception_ptr unreported_failure_;
};

}  // namespace tenon::detail
