#include "validation/ledger.hpp"

#include <algorithm>

namespace tenon::detail::validation {

void Work::add(const Work& other) {
  for (const auto& [stream, ticket] : other.tickets) {
    tickets[stream] = std::max(tickets[stream], ticket);
  }
}

bool Work::includes(const Work& other) const {
  return std::ranges::all_of(other.tickets, [&](const auto& last) {
    const auto found = tickets.find(last.first);
    return found != tickets.end() && found->second >= last.second;
  });
}

uint64_t MemoryRecord::usable_bytes() const {
  if (!form) {
    return bytes;
  }
  uint64_t total = element_size(form->dtype);
  for (const int64_t size : form->shape) {
    total *= size;
  }
  return total;
}

DeviceRecord& Ledger::device(TenonDevice* handle) {
  if (const auto found = devices.find(handle); found != devices.end()) {
    return found->second;
  }
  if (plugin.device.open != nullptr || handle != nullptr) {
    host_broke(kContract, "the device {} is not open", fmt::ptr(handle));
  }
  // The plugin cannot tell its devices apart either.
  return devices[nullptr] = {.info = plugin.describe(0)};
}

std::shared_ptr<StreamRecord> Ledger::stream(TenonDevice* handle, TenonStream* stream) {
  const DeviceRecord& owner = device(handle);
  if (const auto found = owner.streams.find(stream); found != owner.streams.end()) {
    return found->second;
  }
  if (plugin.is_asynchronous() || stream != nullptr) {
    host_broke(kContract, "the stream {} was destroyed, or never was this device's",
               fmt::ptr(stream));
  }
  return nullptr;
}

std::shared_ptr<EventRecord> Ledger::event(TenonDevice* handle, TenonEvent* event) {
  const DeviceRecord& owner = device(handle);
  const auto found = owner.events.find(event);
  if (found == owner.events.end()) {
    host_broke(kContract, "the event {} was destroyed, or never was this device's",
               fmt::ptr(event));
  }
  return found->second;
}

std::shared_ptr<MemoryRecord> Ledger::buffer(TenonDevice* handle, void* buffer,
                                             std::string_view what) {
  const DeviceRecord& owner = device(handle);
  if (const auto found = owner.buffers.find(buffer); found != owner.buffers.end()) {
    return found->second;
  }
  if (!owner.has(TENON_DEVICE_BORROWS_HOST_MEMORY) || buffer == nullptr ||
      reinterpret_cast<uintptr_t>(buffer) % owner.info.alignment != 0) {
    host_broke(kContract, "the buffer of {}, {}, was released, or never was this device's", what,
               fmt::ptr(buffer));
  }
  return nullptr;
}

Work Ledger::note_queued(StreamRecord* stream, const Resources& used) {
  if (stream == nullptr) {
    return {};
  }
  Work work{{{stream->id, ++stream->uses.tickets[stream->id]}}};
  stream->awaited.add(work);
  for (const std::shared_ptr<Resource>& resource : used) {
    if (resource) {
      resource->uses.add(work);
    }
  }
  return work;
}

void Ledger::note_finished(const Work& work, const char* rule) {
  finished.add(work);
  for (const auto& [number, callback] : callbacks) {
    if (!callback.tickets.empty() && work.includes(callback)) {
      plugin_broke(rule, "it said that work had finished, but a callback in it has not returned");
    }
  }
}

}  // namespace tenon::detail::validation
