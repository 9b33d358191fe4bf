#include "device/devices.hpp"

#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include <map>
#include <mutex>
#include <tenon/stream.hpp>

#include "device/generators.hpp"
#include "device/memory.hpp"
#include "device/tensors.hpp"
#include "errors.hpp"
#include "runtime/current.hpp"

namespace tenon::bridge {
namespace {

/// Any device of the plugin that was selected at import.
Device selected() {
  static const Device device = default_device();
  return device;
}

/// PyTorch names a stream by a number and never releases one. So, as it does for CUDA, a device
/// has a fixed set of them, which are handed out in turn.
class Streams {
 public:
  static Streams& all() {
    static auto* const instance = new Streams;
    return *instance;
  }

  c10::Stream name(const Stream& stream) {
    if (stream.id() != 0) {
      const std::scoped_lock lock(mutex_);
      named_.try_emplace({stream.device().index(), stream.id()}, stream);
    }
    return c10::Stream(c10::Stream::UNSAFE, torch_device(stream.device()), stream.id());
  }

  Stream find(const c10::Stream& stream) {
    const Device device = device_at(stream.device_index());
    if (stream.id() == 0) {
      return default_stream(device);
    }
    const std::scoped_lock lock(mutex_);
    const auto found = named_.find({device.index(), stream.id()});
    TORCH_CHECK(found != named_.end(), device.str(), " has no stream ", stream.id());
    return found->second;
  }

  Stream next(Device device) {
    const std::scoped_lock lock(mutex_);
    auto& [streams, turn] = pools_[device.index()];
    if (streams.size() < kPoolSize) {
      streams.emplace_back(device);
    }
    return streams[turn++ % kPoolSize];
  }

 private:
  static constexpr size_t kPoolSize = 32;

  std::mutex mutex_;
  std::map<std::pair<int, int64_t>, Stream> named_;
  std::map<int, std::pair<std::vector<Stream>, size_t>> pools_;
};

Event& event_at(void* event) { return *static_cast<Event*>(event); }

class Guard final : public c10::impl::DeviceGuardImplInterface {
 public:
  c10::DeviceType type() const override { return kDeviceType; }
  c10::DeviceIndex deviceCount() const noexcept override {
    return static_cast<c10::DeviceIndex>(count_);
  }

  c10::Device getDevice() const override { return torch_device(device_at(std::nullopt)); }
  void setDevice(c10::Device device) const override { set_device(device_at(device)); }
  /// It only goes back to a device that was current, and so is open.
  void uncheckedSetDevice(c10::Device device) const noexcept override { setDevice(device); }
  c10::Device exchangeDevice(c10::Device device) const override {
    const c10::Device before = getDevice();
    setDevice(device);
    return before;
  }
  void synchronizeDevice(c10::DeviceIndex index) const override {
    guarded("synchronize", [&] { device_at(index).synchronize(); });
  }
  c10::DeviceCapability getDeviceCapability(c10::Device device) const override {
    c10::DeviceCapability capability;
    capability.capability_data.capability_bits = 0;
    for (const DType dtype : detail::kAllDTypes) {
      capability.capability_data.capability_bits |= uint64_t{device_at(device).supports(dtype)}
                                                    << static_cast<int>(torch_dtype(dtype));
    }
    return capability;
  }

  c10::Stream getStream(c10::Device device) const override {
    return Streams::all().name(current_stream(device_at(device)));
  }
  c10::Stream getDefaultStream(c10::Device device) const override {
    return Streams::all().name(default_stream(device_at(device)));
  }
  c10::Stream getNewStream(c10::Device device, int /*priority*/) const override {
    return guarded("Stream",
                   [&] { return Streams::all().name(Streams::all().next(device_at(device))); });
  }
  c10::Stream getStreamFromGlobalPool(c10::Device device, bool /*urgent*/) const override {
    return getNewStream(device, 0);
  }
  /// Unlike set_stream, it leaves the current device alone.
  c10::Stream exchangeStream(c10::Stream stream) const override {
    const c10::Stream before = getStream(stream.device());
    const DeviceGuard same_device(device_at(std::nullopt));
    set_stream(Streams::all().find(stream));
    return before;
  }
  bool queryStream(const c10::Stream& stream) const override {
    return guarded("Stream.query", [&] { return Streams::all().find(stream).query(); });
  }
  void synchronizeStream(const c10::Stream& stream) const override {
    guarded("Stream.synchronize", [&] { Streams::all().find(stream).synchronize(); });
  }

  void record(void** event, const c10::Stream& stream, c10::DeviceIndex /*index*/,
              c10::EventFlag /*flag*/) const override {
    if (*event == nullptr) {
      *event = new Event;
    }
    guarded("Event.record", [&] { event_at(*event).record(Streams::all().find(stream)); });
  }
  void destroyEvent(void* event, c10::DeviceIndex /*index*/) const noexcept override {
    delete static_cast<Event*>(event);
  }
  void block(void* event, const c10::Stream& stream) const override {
    if (event != nullptr) {
      guarded("Event.wait", [&] { Streams::all().find(stream).wait_event(event_at(event)); });
    }
  }
  bool queryEvent(void* event) const override {
    return event == nullptr || guarded("Event.query", [&] { return event_at(event).query(); });
  }
  void synchronizeEvent(void* event) const override {
    if (event != nullptr) {
      guarded("Event.synchronize", [&] { event_at(event).synchronize(); });
    }
  }
  double elapsedTime(void* start, void* end, c10::DeviceIndex /*index*/) const override {
    TORCH_CHECK(start != nullptr && end != nullptr, "Event.elapsed_time: record both events first");
    return guarded("Event.elapsed_time",
                   [&] { return event_at(start).elapsed_time(event_at(end)); });
  }

 private:
  const int count_ = selected().device_count();
};

class Hooks final : public at::PrivateUse1HooksInterface {
 public:
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasPrimaryContext(c10::DeviceIndex /*index*/) const override { return true; }

  c10::DeviceIndex deviceCount() const override { return guard.deviceCount(); }
  c10::DeviceIndex getCurrentDevice() const override { return guard.getDevice().index(); }
  void setCurrentDevice(c10::DeviceIndex index) const override { set_device(device_at(index)); }
  c10::DeviceIndex exchangeDevice(c10::DeviceIndex index) const override {
    return guard.exchangeDevice({kDeviceType, index}).index();
  }
  c10::DeviceIndex maybeExchangeDevice(c10::DeviceIndex index) const override {
    return exchangeDevice(index);
  }

  const at::Generator& getDefaultGenerator(c10::DeviceIndex index) const override {
    return generator_of(device_at(index));
  }
  at::Generator getNewGenerator(c10::DeviceIndex index) const override {
    return new_generator(device_at(index));
  }

  bool isPinnedPtr(const void* data) const override { return is_pinned_address(data); }
  c10::Allocator* getPinnedMemoryAllocator() const override { return &pinned_allocator(); }
  void resizePrivateUse1Bytes(const c10::Storage& storage, size_t bytes) const override {
    guarded("resize_", [&] { resize_storage(storage, bytes); });
  }

  const Guard guard;
};

}  // namespace

Device device_at(c10::DeviceIndex index) {
  return guarded("device", [&] {
    return index < 0 ? Device(detail::current_device(selected().state().source))
                     : selected().with_index(index);
  });
}

void register_devices() {
  auto* const hooks = new Hooks;
  at::RegisterPrivateUse1HooksInterface(hooks);
  c10::impl::registerDeviceGuard(kDeviceType, &hooks->guard);
}

}  // namespace tenon::bridge
