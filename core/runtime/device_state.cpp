#include "runtime/device_state.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <map>

#include "runtime/fail.hpp"
#include "runtime/forking.hpp"
#include "runtime/host_services.hpp"
#include "runtime/log.hpp"
#include "runtime/plugin.hpp"

namespace tenon::detail {
namespace {

struct OpenDevices {
  OpenDevices() { free_after_fork(mutex); }

  std::mutex mutex;
  std::map<std::pair<const Plugin*, int>, DeviceState*> by_plugin;
  /// With the process that opened each: a forked child must leave its parent's devices alone.
  std::vector<std::pair<DeviceState*, pid_t>> to_shut_down;
};

OpenDevices& open_devices() {
  static auto* const instance = new OpenDevices;
  return *instance;
}

void keep_first_failure(const StreamState& stream, std::exception_ptr& first) {
  try {
    stream.synchronize();
  } catch (const Error&) {
    first = first ? first : std::current_exception();
  }
}

TenonDevice* open_handle(const Plugin& plugin, int index) {
  refuse_if_inherited(plugin);
  TenonDevice* handle = nullptr;
  if (plugin.device.open != nullptr) {
    if (const TenonStatus status = plugin.device.open(index, &handle); status != TENON_OK) {
      fail<SetupError>("{}: cannot open device {}: {}", plugin.path.string(), index,
                       take_failure(status));
    }
  }
  return handle;
}

}  // namespace

DeviceState& DeviceState::of(const Plugin& plugin, int index) {
  OpenDevices& devices = open_devices();
  const std::scoped_lock lock(devices.mutex);
  DeviceState*& state = devices.by_plugin[{&plugin, index}];
  if (state == nullptr) {
    state = new DeviceState(plugin, index);
    hold_across_fork(state->streams_mutex_);
    if (state->asynchronous) {
      keep_from_children(plugin, [state] { state->shut_down_ = true; });
    }
    devices.to_shut_down.emplace_back(state, getpid());
    // Handlers run in reverse order, so this one runs before the plugin's static destructors.
    std::atexit([] {
      std::unique_lock exiting(open_devices().mutex);
      const auto [last, opener] = open_devices().to_shut_down.back();
      open_devices().to_shut_down.pop_back();
      exiting.unlock();
      if (opener == getpid()) {
        last->shut_down();
      }
    });
  }
  return *state;
}

DeviceState::DeviceState(const Plugin& owner, int device_index)
    : source(owner),
      plugin{source.name, source.device, source.allocator, source.extensions},
      index(device_index),
      label(fmt::format("{}:{}", source.name, index)),
      info(source.describe(index)),
      dl_device{static_cast<DLDeviceType>(info.dl_device_type), index},
      asynchronous(source.is_asynchronous()),
      handle(open_handle(source, index)),
      allocator(*this),
      pinned(*this),
      plans(*this),
      kernels_(kOpIdLimit * kAllDTypes.size()) {
  for (const TenonKernel& kernel : source.kernels) {
    for (const DType dtype : kAllDTypes) {
      if (contains(kernel.dtypes & info.dtypes, dtype)) {
        (kernel.op < kOpIdLimit
             ? kernels_[kernel.op * kAllDTypes.size() + static_cast<size_t>(dtype)]
             : vendor_kernels_[{kernel.op, dtype}])
            .push_back(&kernel);
      }
    }
  }
  try {
    default_stream_ = streams_.emplace_back(std::make_unique<StreamState>(*this)).get();
  } catch (const Error& error) {
    if (plugin.device.close != nullptr) {
      plugin.device.close(handle);
    }
    fail<SetupError>("{}: {}", source.path.string(), error.what());
  }
}

std::span<const TenonKernel* const> DeviceState::vendor_kernels(uint32_t op,
                                                                DType dtype) const noexcept {
  const auto found = vendor_kernels_.find({op, dtype});
  return found != vendor_kernels_.end() ? found->second : std::span<const TenonKernel* const>();
}

void DeviceState::throw_for(TenonStatus status, std::string_view what) const {
  throw_failure(status, fmt::format("{} on {}", what, label));
}

std::shared_ptr<StreamState> DeviceState::share_default_stream() const {
  return {std::shared_ptr<void>(), default_stream_};
}

std::shared_ptr<StreamState> DeviceState::lend_stream() {
  if (!asynchronous) {
    return share_default_stream();
  }
  std::unique_lock lock(streams_mutex_);
  StreamState* stream = nullptr;
  const auto finished = std::ranges::find_if(idle_streams_, &StreamState::has_finished);
  if (finished == idle_streams_.end()) {
    stream = streams_.emplace_back(std::make_unique<StreamState>(*this)).get();
  } else {
    stream = *finished;
    idle_streams_.erase(finished);
    // What its last holder's work failed with is not the next holder's.
    keep_first_failure(*stream, unreported_failure_);
    --synchronizations;  // There was nothing to wait for.
  }
  lock.unlock();
  return {stream, [this](StreamState* returned) {
            const std::scoped_lock returning(streams_mutex_);
            idle_streams_.push_back(returned);
          }};
}

std::vector<StreamState*> DeviceState::streams() {
  const std::scoped_lock lock(streams_mutex_);
  std::vector<StreamState*> all;
  all.reserve(streams_.size());
  for (const auto& stream : streams_) {
    all.push_back(stream.get());
  }
  return all;
}

void DeviceState::synchronize() {
  std::unique_lock lock(streams_mutex_);
  std::exception_ptr first_failure = std::exchange(unreported_failure_, nullptr);
  lock.unlock();
  for (const StreamState* stream : streams()) {
    keep_first_failure(*stream, first_failure);
  }
  if (first_failure) {
    std::rethrow_exception(first_failure);
  }
}

void DeviceState::drain() {
  for (const StreamState* stream : streams()) {
    stream->drain();
  }
  in_flight.release_finished();
}

void DeviceState::empty_cache() {
  refuse_if_inherited(source);
  allocator.empty_cache();
  in_flight.release_finished();
  pinned.empty_cache();
}

std::optional<MemoryInfo> DeviceState::memory_info() const {
  refuse_if_inherited(source);
  TenonMemoryInfo figures{.struct_size = sizeof figures};
  if (plugin.allocator.memory_info == nullptr || is_shut_down()) {
    return std::nullopt;
  }
  if (const TenonStatus status = plugin.allocator.memory_info(handle, &figures);
      status != TENON_OK) {
    log_line(status == TENON_DECLINED ? TENON_LOG_DEBUG : TENON_LOG_WARNING,
             fmt::format("memory_info on {}: {}", label, take_failure(status)));
    return std::nullopt;
  }
  return MemoryInfo{static_cast<int64_t>(figures.free_bytes),
                    static_cast<int64_t>(figures.total_bytes)};
}

void DeviceState::shut_down() noexcept {
  try {
    plans.clear();
    synchronize();
    empty_cache();
    shut_down_ = true;
    if (allocator.stats().reserved_bytes != 0 || pinned.is_in_use() || live_events != 0) {
      return;
    }
    for (const StreamState* stream : asynchronous ? streams() : std::vector<StreamState*>()) {
      plugin.device.stream_destroy(handle, stream->handle);
    }
    if (plugin.device.close != nullptr) {
      plugin.device.close(handle);
    }
  } catch (const std::exception& error) {
    shut_down_ = true;
    log_line(TENON_LOG_ERROR, fmt::format("at exit: {}", error.what()));
  }
}

}  // namespace tenon::detail
