// The public Device.
#include <ostream>
#include <tenon/device.hpp>

#include "runtime/current.hpp"
#include "runtime/discovery.hpp"
#include "runtime/fail.hpp"
#include "runtime/stream_calls.hpp"

namespace tenon {
namespace {

detail::DeviceState& open(const detail::Backend& backend) {
  return detail::DeviceState::of(backend.plugin, backend.index);
}

detail::DeviceState& selected() {
  static detail::DeviceState& state = open(detail::selected_backend());
  return state;
}

/// The index that TENON_BACKEND gives, if it names this plugin; otherwise 0.
int first_index(const detail::Plugin& plugin) {
  if (plugin.device_count() > 1) {
    try {
      const detail::Backend backend = detail::selected_backend();
      return &backend.plugin == &plugin ? backend.index : 0;
    } catch (const SetupError&) {
      return 0;  // It is reported to whoever uses the default device.
    }
  }
  return 0;
}

detail::Backend find_named(std::string_view name) {
  // A message that quoted such a name would end before its cause.
  if (name.find('\0') != std::string_view::npos) {
    detail::fail<SetupError>("a device's name cannot hold a NUL character");
  }
  try {
    return detail::find_backend(name);
  } catch (const SetupError& error) {
    detail::fail<SetupError>("device \"{}\": {}", name, error.what());
  }
}

}  // namespace

detail::DeviceState& detail::current_device(const Plugin& plugin) {
  DeviceState* chosen = chosen_device(plugin);
  if (chosen == nullptr) {
    chosen = &open({plugin, first_index(plugin)});
    choose_device(plugin, chosen);
  }
  return *chosen;
}

Device::Device(std::string_view name) {
  const detail::Backend backend = find_named(name);
  state_ = &(backend.has_index ? open(backend) : detail::current_device(backend.plugin));
}

std::string_view Device::type() const { return state_->plugin.name; }

int Device::index() const { return state_->index; }

int Device::device_count() const { return state_->source.device_count(); }

Device Device::with_index(int index) const {
  if (index < 0 || index >= device_count()) {
    detail::fail<SetupError>("{} has no device {}: it has {}", type(), index, device_count());
  }
  return Device(open({state_->source, index}));
}

std::string Device::str() const { return state_->label; }

std::string_view Device::name() const { return state_->info.name; }

bool Device::supports(DType dtype) const {
  return detail::contains(state_->info.dtypes, detail::carrier_of(dtype));
}

const TenonExtension* Device::extension(std::string_view name, uint32_t version) const {
  for (const TenonExtension* table : state_->plugin.extensions) {
    if (table->name == name && table->version >= version) {
      return table;
    }
  }
  return nullptr;
}

void Device::synchronize() const {
  ++detail::stream_calls;
  state_->synchronize();
}

MemoryStats Device::memory_stats() const { return state_->allocator.stats(); }

int64_t Device::synchronization_count() const { return state_->synchronizations; }

void Device::reset_peak_memory_stats() const { state_->allocator.reset_peaks(); }

std::optional<MemoryInfo> Device::memory_info() const { return state_->memory_info(); }

void Device::empty_cache() const { state_->empty_cache(); }

std::ostream& operator<<(std::ostream& stream, Device device) { return stream << device.str(); }

Device default_device() {
  if (const detail::Plugin* plugin = detail::chosen_default()) {
    return Device(detail::current_device(*plugin));
  }
  detail::DeviceState* chosen = detail::chosen_device(selected().source);
  return Device(chosen != nullptr ? *chosen : selected());
}

void set_default_device(std::optional<Device> device) {
  detail::choose_default(device ? &device->state().source : nullptr);
  if (device) {
    set_device(*device);
  }
}

void set_device(Device device) { detail::choose_device(device.state().source, &device.state()); }

DeviceGuard::DeviceGuard(Device device)
    : device_(device), outer_(detail::choose_device(device.state().source, &device.state())) {}

DeviceGuard::~DeviceGuard() { detail::choose_device(device_.state().source, outer_); }

Device host_device() {
  static const Device device("cpu:0");
  return device;
}

}  // namespace tenon
