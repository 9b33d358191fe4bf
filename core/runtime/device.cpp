// The public Device.
#include <ostream>
#include <tenon/device.hpp>

#include "runtime/device_state.hpp"
#include "runtime/discovery.hpp"
#include "runtime/fail.hpp"

namespace tenon {
namespace {

detail::DeviceState& open(const detail::Backend& backend) {
  return detail::DeviceState::of(backend.plugin, backend.index);
}

detail::Backend find_named(std::string_view name) {
  try {
    return detail::find_backend(name);
  } catch (const SetupError& error) {
    detail::fail<SetupError>("device \"{}\": {}", name, error.what());
  }
}

}  // namespace

Device::Device(std::string_view name) : state_(&open(find_named(name))) {}

std::string_view Device::type() const { return state_->plugin.name; }

int Device::index() const { return state_->index; }

std::string Device::str() const { return state_->label; }

std::string_view Device::name() const { return state_->info.name; }

bool Device::supports(DType dtype) const { return detail::contains(state_->info.dtypes, dtype); }

const TenonExtension* Device::extension(std::string_view name, uint32_t version) const {
  for (const TenonExtension* table : state_->plugin.extensions) {
    if (table->name == name && table->version >= version) {
      return table;
    }
  }
  return nullptr;
}

void Device::synchronize() const { state_->synchronize(); }

MemoryStats Device::memory_stats() const { return state_->allocator.stats(); }

void Device::empty_cache() const { state_->allocator.empty_cache(); }

std::ostream& operator<<(std::ostream& stream, Device device) { return stream << device.str(); }

Device default_device() {
  static const Device device(open(detail::selected_backend()));
  return device;
}

Device host_device() {
  static const Device device("cpu");
  return device;
}

}  // namespace tenon
