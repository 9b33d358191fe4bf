#include "runtime/current.hpp"

#include <vector>

#include "runtime/forking.hpp"

namespace tenon::detail {
namespace {

struct Choices {
  const Plugin* default_plugin = nullptr;
  std::vector<DeviceState*> devices;
  std::vector<std::shared_ptr<StreamState>> streams;
};

/// Null until the thread chooses something, and again once it is ending: exit handlers run ops too.
[[gnu::tls_model("initial-exec")]] constinit thread_local Choices* choices = nullptr;

Choices& own_choices() {
  struct Owner {
    ~Owner() { delete std::exchange(choices, nullptr); }
  };
  if (choices == nullptr) {
    const thread_local Owner owner;
    choices = new Choices;
  }
  return *choices;
}

std::shared_ptr<StreamState>* chosen_on(const DeviceState& device) {
  if (choices != nullptr) {
    for (std::shared_ptr<StreamState>& stream : choices->streams) {
      if (&stream->device == &device) {
        return &stream;
      }
    }
  }
  return nullptr;
}

}  // namespace

DeviceState* chosen_device(const Plugin& plugin) {
  if (choices != nullptr) {
    for (DeviceState* device : choices->devices) {
      if (&device->source == &plugin) {
        return device;
      }
    }
  }
  return nullptr;
}

DeviceState* choose_device(const Plugin& plugin, DeviceState* device) {
  DeviceState* last = chosen_device(plugin);
  std::vector<DeviceState*>& devices = own_choices().devices;
  std::erase(devices, last);
  if (device != nullptr) {
    devices.push_back(device);
  }
  return last;
}

const Plugin* chosen_default() { return choices != nullptr ? choices->default_plugin : nullptr; }

void choose_default(const Plugin* plugin) { own_choices().default_plugin = plugin; }

StreamState& DeviceState::chosen_stream() const {
  if (is_shut_down()) [[unlikely]] {
    refuse_if_inherited(source);
  }
  const auto* stream = chosen_on(*this);
  return stream != nullptr ? **stream : *default_stream_;
}

std::shared_ptr<StreamState> share_current_stream(const DeviceState& device) {
  const auto* stream = chosen_on(device);
  return stream != nullptr ? *stream : device.share_default_stream();
}

std::shared_ptr<StreamState> choose_stream(std::shared_ptr<StreamState> stream) {
  const DeviceState& device = stream->device;
  if (auto* chosen = chosen_on(device)) {
    return std::exchange(*chosen, std::move(stream));
  }
  own_choices().streams.push_back(std::move(stream));
  return device.share_default_stream();
}

}  // namespace tenon::detail
