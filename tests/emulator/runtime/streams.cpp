#include "runtime/streams.hpp"

#include <chrono>
#include <map>
#include <vector>

#include "runtime/devices.hpp"
#include "runtime/queue.hpp"

namespace emulator {

using Clock = std::chrono::steady_clock;

/// All that was queued on a stream up to some moment.
struct Mark {
  std::shared_ptr<Queue> queue;
  uint64_t position = 0;

  bool ask() const { return queue == nullptr || queue->ask(position); }

  void wait() const {
    if (queue != nullptr) {
      queue->wait(position);
    }
  }
};

struct Stream {
  enum Kind { kDefault, kBlocking, kNonBlocking };

  int device;
  Kind kind;
  std::shared_ptr<Queue> queue;

  Mark mark() const { return {queue, queue->end()}; }
};

struct Event {
  int device;
  bool is_timed;
  Mark mark;
  std::shared_ptr<Clock::time_point> time;
};

namespace {

/// Handles are numbers that are never used again, so a stale one is always noticed.
template <class T>
class Handles {
 public:
  T* add(T object) {
    const std::lock_guard lock(mutex_);
    T* handle = reinterpret_cast<T*>(++count_ * alignof(T));
    objects_.emplace(handle, std::move(object));
    return handle;
  }

  T get(T* handle) {
    const std::lock_guard lock(mutex_);
    return find(handle)->second;
  }

  void set(T* handle, T object) {
    const std::lock_guard lock(mutex_);
    find(handle)->second = std::move(object);
  }

  T remove(T* handle) {
    const std::lock_guard lock(mutex_);
    return std::move(objects_.extract(find(handle)).mapped());
  }

  std::vector<T> all() {
    const std::lock_guard lock(mutex_);
    std::vector<T> objects;
    for (const auto& entry : objects_) {
      objects.push_back(entry.second);
    }
    return objects;
  }

 private:
  auto find(T* handle) {
    const auto found = objects_.find(handle);
    require(found != objects_.end(), kInvalidHandle, "no such stream or event is alive");
    return found;
  }

  std::mutex mutex_;
  std::map<T*, T> objects_;
  uintptr_t count_ = 0;
};

Handles<Stream>& streams = *new Handles<Stream>;
Handles<Event>& events = *new Handles<Event>;
std::mutex engine;

Stream resolve(Stream* handle) {
  if (handle == nullptr) {
    static std::once_flag once[kDeviceCount];
    static Stream* defaults[kDeviceCount];
    const int device = current_device();
    std::call_once(once[device], [device] {
      defaults[device] = streams.add({device, Stream::kDefault, Queue::start()});
    });
    handle = defaults[device];
  }
  Stream stream = streams.get(handle);
  throw_if_lost(stream.device);
  return stream;
}

/// The default stream and the blocking ones wait for each other.
void push(const Stream& stream, std::function<void()> work) {
  if (stream.kind != Stream::kNonBlocking) {
    const auto partner = stream.kind == Stream::kDefault ? Stream::kBlocking : Stream::kDefault;
    for (const Stream& other : streams.all()) {
      if (other.device == stream.device && other.kind == partner) {
        stream.queue->push([mark = other.mark()] { mark.wait(); });
      }
    }
  }
  stream.queue->push(std::move(work));
}

void require_finished(const Mark& mark, int device) {
  const bool has_finished = mark.ask();
  throw_if_lost(device);
  require(has_finished, kNotReady, "the work has not finished");
}

}  // namespace

int device_of(Stream* stream) { return resolve(stream).device; }

void enqueue(Stream* stream, std::function<void()> work) {
  const Stream found = resolve(stream);
  push(found, [device = found.device, work = std::move(work)] {
    const std::lock_guard lock(engine);
    try {
      throw_if_lost(device);
      work();
    } catch (const Fault& fault) {
      lose_device(device, fault);
    }
  });
}

void wait_for_stream(Stream* stream) {
  const Stream found = resolve(stream);
  found.mark().wait();
  throw_if_lost(found.device);
}

void wait_for_device(int device) {
  for (const Stream& stream : streams.all()) {
    if (stream.device == device) {
      stream.mark().wait();
    }
  }
}

Error synchronize_device() {
  return runtime_call([] {
    wait_for_device(current_device());
    throw_if_lost(current_device());
  });
}

Error create_stream(Stream** stream, bool non_blocking) {
  return runtime_call([&] {
    throw_if_lost(current_device());
    const auto kind = non_blocking ? Stream::kNonBlocking : Stream::kBlocking;
    *stream = streams.add({current_device(), kind, Queue::start()});
  });
}

Error destroy_stream(Stream* stream) {
  return runtime_call([&] { streams.remove(stream).queue->close(); });
}

Error synchronize_stream(Stream* stream) {
  return runtime_call([&] { wait_for_stream(stream); });
}

Error query_stream(Stream* stream) {
  return runtime_call([&] {
    const Stream found = resolve(stream);
    require_finished(found.mark(), found.device);
  });
}

Error wait_for_event(Stream* stream, Event* event) {
  return runtime_call(
      [&] { push(resolve(stream), [mark = events.get(event).mark] { mark.wait(); }); });
}

Error add_callback(Stream* stream, void (*callback)(Stream*, Error, void*), void* argument) {
  return runtime_call([&] {
    const Stream found = resolve(stream);
    push(found, [=, device = found.device] {
      run_callback([&] { callback(stream, sticky_error(device), argument); });
    });
    // The one kind of work whose start a program can see without asking.
    found.mark().ask();
  });
}

Error create_event(Event** event, bool timed) {
  return runtime_call([&] {
    throw_if_lost(current_device());
    *event = events.add({.device = current_device(), .is_timed = timed});
  });
}

Error destroy_event(Event* event) {
  return runtime_call([&] { events.remove(event); });
}

Error record_event(Event* event, Stream* stream) {
  return runtime_call([&] {
    const Stream found = resolve(stream);
    Event recorded = events.get(event);
    require(recorded.device == found.device, kInvalidHandle,
            "an event was recorded on a stream of another device");
    recorded.time = std::make_shared<Clock::time_point>();
    push(found, [time = recorded.time] { *time = Clock::now(); });
    recorded.mark = found.mark();
    events.set(event, std::move(recorded));
  });
}

Error query_event(Event* event) {
  return runtime_call([&] {
    const Event found = events.get(event);
    require_finished(found.mark, found.device);
  });
}

Error synchronize_event(Event* event) {
  return runtime_call([&] {
    const Event found = events.get(event);
    found.mark.wait();
    throw_if_lost(found.device);
  });
}

Error elapsed_time(float* milliseconds, Event* start, Event* end) {
  return runtime_call([&] {
    const Event pair[] = {events.get(start), events.get(end)};
    for (const Event& event : pair) {
      require(event.is_timed && event.time != nullptr && event.device == pair[0].device,
              kInvalidHandle, "timing needs two timed events of one device, both recorded");
      require_finished(event.mark, event.device);
    }
    *milliseconds = std::chrono::duration<float, std::milli>(*pair[1].time - *pair[0].time).count();
  });
}

}  // namespace emulator
