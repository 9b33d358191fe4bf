// Streams, callbacks and events.
#include <cmath>
#include <utility>

#include "validation/tables.hpp"

namespace tenon::detail::validation {
namespace {

template <class Handle, class Record>
Record& add(Handles<Handle, Record>& all, Handle* handle) {
  const auto known = all.find(handle);
  return *all.emplace(handle, known != all.end() ? known->second : std::make_shared<Record>())
              ->second;
}

struct Callback {
  Ledger* ledger = nullptr;
  void (*function)(void*) = nullptr;
  void* argument = nullptr;
  /// What was queued before it.
  Work earlier;
};

/// The plugin gets a number for an argument, so that a second call finds nothing that was freed.
struct Callbacks {
  std::mutex mutex;
  uintptr_t last = 0;
  std::map<uintptr_t, Callback> waiting;
};

Callbacks& callbacks() {
  static auto* const instance = new Callbacks;
  return *instance;
}

std::optional<Callback> take_callback(uintptr_t number) {
  const std::scoped_lock lock(callbacks().mutex);
  const auto node = callbacks().waiting.extract(number);
  return node ? std::optional(node.mapped()) : std::nullopt;
}

void run_callback(void* argument) {
  const auto number = reinterpret_cast<uintptr_t>(argument);
  const std::optional<Callback> callback = take_callback(number);
  if (!callback) {
    // Nothing tells which plugin this is.
    serve_host(Plugin(), "stream_callback", [] {
      plugin_broke("STREAM-4", "it ran a callback twice, or with another argument");
    });
    return;
  }
  Ledger& ledger = *callback->ledger;
  std::unique_lock lock(ledger.mutex);
  ledger.finished.add(callback->earlier);
  lock.unlock();
  callback->function(callback->argument);
  lock.lock();
  ledger.callbacks.erase(number);
}

/// Asks whether `work` has finished, or waits for it.
Status ask_about(Ledger& ledger, const Work& work, const char* rule, Answer answer,
                 const std::function<TenonStatus()>& function) {
  Status status = ask(ledger.plugin, function, answer);
  if (status.ok()) {
    const std::scoped_lock lock(ledger.mutex);
    ledger.note_finished(work, rule);
  }
  return status;
}

Work awaited_by(Ledger& ledger, TenonDevice* device, TenonStream* stream) {
  const std::scoped_lock lock(ledger.mutex);
  return ledger.stream(device, stream)->awaited;
}

EventRecord state_of(Ledger& ledger, TenonDevice* device, TenonEvent* event) {
  const std::scoped_lock lock(ledger.mutex);
  return *ledger.event(device, event);
}

}  // namespace

Status stream_create(Ledger& ledger, TenonDevice* device, TenonStream** stream) {
  require_pointer(stream, "stream");
  std::unique_lock lock(ledger.mutex);
  DeviceRecord& owner = ledger.device(device);
  lock.unlock();
  Status status =
      ask(ledger.plugin, [&] { return ledger.plugin.device.stream_create(device, stream); });
  if (status.ok()) {
    lock.lock();
    StreamRecord& record = add(owner.streams, *stream);
    if (record.id == 0 && ledger.spare_stream_ids.empty()) {
      record.id = ++ledger.stream_ids;
    } else if (record.id == 0) {
      record.id = ledger.spare_stream_ids.back();
      ledger.spare_stream_ids.pop_back();
      record.uses.tickets[record.id] = ledger.finished.tickets[record.id];
    }
  }
  return status;
}

void stream_destroy(Ledger& ledger, TenonDevice* device, TenonStream* stream) {
  {
    const std::scoped_lock lock(ledger.mutex);
    const std::shared_ptr<StreamRecord> record = ledger.stream(device, stream);
    auto& streams = ledger.device(device).streams;
    if (streams.count(stream) == 1) {
      if (!ledger.finished.includes(record->uses)) {
        host_broke(kContract, "the stream was not synchronised after its last work");
      }
      ledger.spare_stream_ids.push_back(record->id);
    }
    streams.erase(streams.find(stream));
  }
  tell([&] { ledger.plugin.device.stream_destroy(device, stream); });
}

Status stream_synchronize(Ledger& ledger, TenonDevice* device, TenonStream* stream) {
  std::unique_lock lock(ledger.mutex);
  const std::shared_ptr<StreamRecord> record = ledger.stream(device, stream);
  const Work work = record->awaited;
  lock.unlock();
  const std::scoped_lock turn(record->turn);
  // Work that failed has finished too, and the host can do no more if the plugin breaks a rule.
  const auto finish = [&] {
    lock.lock();
    ledger.finished.add(work);
  };
  Status status;
  try {
    status = ask_about(ledger, work, "STREAM-2", Answer::none,
                       [&] { return ledger.plugin.device.stream_synchronize(device, stream); });
  } catch (const Violation&) {
    finish();
    throw;
  }
  finish();
  Status earlier = std::exchange(record->kept_failure, {});
  return earlier.ok() || status.code == TENON_DEVICE_LOST ? status : earlier;
}

Status stream_query(Ledger& ledger, TenonDevice* device, TenonStream* stream) {
  return ask_about(ledger, awaited_by(ledger, device, stream), "STREAM-2", Answer::not_ready,
                   [&] { return ledger.plugin.device.stream_query(device, stream); });
}

Status stream_wait_event(Ledger& ledger, TenonDevice* device, TenonStream* stream,
                         TenonEvent* event) {
  std::unique_lock lock(ledger.mutex);
  const std::shared_ptr<StreamRecord> waiting = ledger.stream(device, stream);
  TenonDevice* owner = device;
  if (ledger.plugin.allocator.copy_to_peer != nullptr &&
      !ledger.device(device).events.contains(event)) {
    for (const auto& [handle, peer] : ledger.devices) {
      owner = peer.events.contains(event) ? handle : owner;
    }
  }
  const Work work = ledger.event(owner, event)->awaited;
  lock.unlock();
  Status status = ask(
      ledger.plugin, [&] { return ledger.plugin.device.stream_wait_event(device, stream, event); },
      owner != device ? Answer::declined : Answer::none);
  if (status.ok()) {
    lock.lock();
    waiting->awaited.add(work);
  }
  return status;
}

Status stream_callback(Ledger& ledger, TenonDevice* device, TenonStream* stream,
                       void (*callback)(void*), void* argument) {
  if (callback == nullptr) {
    host_broke(kContract, "`callback` is NULL");
  }
  std::unique_lock lock(ledger.mutex);
  const std::shared_ptr<StreamRecord> record = ledger.stream(device, stream);
  std::unique_lock numbering(callbacks().mutex);
  const uintptr_t number = ++callbacks().last;
  callbacks().waiting[number] = {&ledger, callback, argument, record->awaited};
  numbering.unlock();
  ledger.callbacks[number] = {};
  lock.unlock();

  Status status = ask(ledger.plugin, [&] {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    void* const disguised = reinterpret_cast<void*>(number);
    return ledger.plugin.device.stream_callback(device, stream, run_callback, disguised);
  });
  lock.lock();
  if (!status.ok()) {
    take_callback(number);
    ledger.callbacks.erase(number);
  } else if (const auto waiting = ledger.callbacks.find(number);
             waiting != ledger.callbacks.end()) {
    waiting->second = ledger.note_queued(record.get(), {});
  }
  return status;
}

Status event_create(Ledger& ledger, TenonDevice* device, TenonEvent** event) {
  require_pointer(event, "event");
  std::unique_lock lock(ledger.mutex);
  DeviceRecord& owner = ledger.device(device);
  lock.unlock();
  Status status =
      ask(ledger.plugin, [&] { return ledger.plugin.device.event_create(device, event); });
  if (status.ok()) {
    lock.lock();
    add(owner.events, *event);
  }
  return status;
}

void event_destroy(Ledger& ledger, TenonDevice* device, TenonEvent* event) {
  {
    const std::scoped_lock lock(ledger.mutex);
    ledger.event(device, event);
    auto& events = ledger.device(device).events;
    events.erase(events.find(event));
  }
  tell([&] { ledger.plugin.device.event_destroy(device, event); });
}

Status event_record(Ledger& ledger, TenonDevice* device, TenonEvent* event, TenonStream* stream) {
  std::unique_lock lock(ledger.mutex);
  const std::shared_ptr<EventRecord> record = ledger.event(device, event);
  const Work work = ledger.stream(device, stream)->awaited;
  // Until the call returns, another thread may see either recording.
  *record = {.recorded = true};
  lock.unlock();
  Status status =
      ask(ledger.plugin, [&] { return ledger.plugin.device.event_record(device, event, stream); });
  if (status.ok()) {
    lock.lock();
    record->awaited = work;
  }
  return status;
}

Status event_query(Ledger& ledger, TenonDevice* device, TenonEvent* event) {
  Status status =
      ask_about(ledger, state_of(ledger, device, event).awaited, "EVENT-1", Answer::not_ready,
                [&] { return ledger.plugin.device.event_query(device, event); });
  if (status.code == TENON_NOT_READY && !state_of(ledger, device, event).recorded) {
    plugin_broke("EVENT-1", "an event that was never recorded is not ready");
  }
  return status;
}

Status event_synchronize(Ledger& ledger, TenonDevice* device, TenonEvent* event) {
  return ask_about(ledger, state_of(ledger, device, event).awaited, "EVENT-1", Answer::none,
                   [&] { return ledger.plugin.device.event_synchronize(device, event); });
}

Status event_elapsed(Ledger& ledger, TenonDevice* device, TenonEvent* start, TenonEvent* end,
                     double* seconds) {
  require_pointer(seconds, "seconds");
  for (TenonEvent* event : {start, end}) {
    const std::scoped_lock lock(ledger.mutex);
    const EventRecord& record = *ledger.event(device, event);
    if (!record.recorded || !ledger.finished.includes(record.awaited)) {
      host_broke(kContract, "an event {}",
                 record.recorded ? "may not be ready" : "was not recorded");
    }
  }
  Status status = ask(ledger.plugin, [&] {
    return ledger.plugin.device.event_elapsed(device, start, end, seconds);
  });
  if (status.ok() && !std::isfinite(*seconds)) {
    plugin_broke(kContract, "it gave {} seconds", *seconds);
  }
  return status;
}

}  // namespace tenon::detail::validation
