// The list of listeners. Each thread works from a copy, so that one which is not drawn takes no
// lock.
#include "observe/listener.hpp"

#include <pthread.h>

#include <mutex>
#include <random>

namespace tenon::detail {
namespace {

struct Entry {
  /// 0: every thread.
  uint64_t thread = 0;
  double probability = 1;
  std::mutex mutex;
  /// Null once it is removed, so that an idle thread's copy of the list keeps nothing alive.
  std::shared_ptr<Listener> listener;
};
using Entries = std::vector<std::shared_ptr<Entry>>;

struct Registry {
  std::mutex mutex;
  Entries entries;
  std::atomic<uint64_t> version = 0;
  std::atomic<uint64_t> threads = 0;
};

Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

void remove(const std::shared_ptr<Entry>& entry) {
  // Destroyed outside the locks: it may run the program's code, or wait for Python's lock.
  std::shared_ptr<Listener> last;
  const std::scoped_lock lock(registry().mutex, entry->mutex);
  if (std::erase(registry().entries, entry) != 0) {
    last = std::move(entry->listener);
    ++registry().version;
    count_reasons_to_observe(-1);
  }
}

/// Destructors of statics and of other thread-locals may call ops later still.
constinit thread_local bool thread_has_ended = false;

class ThreadView {
 public:
  ThreadView() = default;
  ThreadView(const ThreadView&) = delete;
  ThreadView& operator=(const ThreadView&) = delete;
  ~ThreadView() {
    thread_has_ended = true;
    for (const std::shared_ptr<Entry>& entry : entries()) {
      if (entry->thread == number) {
        remove(entry);
      }
    }
  }

  const Entries& entries() {
    if (version_ != registry().version.load(std::memory_order_acquire)) {
      const std::scoped_lock lock(registry().mutex);
      entries_ = registry().entries;
      version_ = registry().version;
    }
    return entries_;
  }

  /// SplitMix64: sampling must leave the program's generators alone.
  bool draws(double probability) {
    uint64_t bits = random_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return static_cast<double>((bits ^ bits >> 31) >> 11) * 0x1p-53 < probability;
  }

  const uint64_t number = ++registry().threads;

 private:
  uint64_t version_ = 0;
  Entries entries_;
  uint64_t random_ = uint64_t{std::random_device()()} << 32 | number;
};

thread_local ThreadView this_thread;

}  // namespace

void guard_listeners_against_forks() {
  const auto lock = [] {
    registry().mutex.lock();
    for (const std::shared_ptr<Entry>& entry : registry().entries) {
      entry->mutex.lock();
    }
  };
  const auto unlock = [] {
    for (const std::shared_ptr<Entry>& entry : registry().entries) {
      entry->mutex.unlock();
    }
    registry().mutex.unlock();
  };
  pthread_atfork(lock, unlock, unlock);
}

HookHandle add_listener(std::shared_ptr<Listener> listener, Threads threads, double probability) {
  if (threads == Threads::this_one && thread_has_ended) {
    return {[] {}};
  }
  const auto entry = std::make_shared<Entry>();
  entry->thread = threads == Threads::all ? 0 : this_thread.number;
  entry->probability = probability;
  entry->listener = std::move(listener);
  const std::scoped_lock lock(registry().mutex);
  registry().entries.push_back(entry);
  ++registry().version;
  count_reasons_to_observe(1);
  return {[entry] { remove(entry); }};
}

std::vector<std::shared_ptr<Listener>> choose_listeners() {
  std::vector<std::shared_ptr<Listener>> chosen;
  if (thread_has_ended) {
    return chosen;
  }
  ThreadView& view = this_thread;
  for (const std::shared_ptr<Entry>& entry : view.entries()) {
    if ((entry->thread == 0 || entry->thread == view.number) && view.draws(entry->probability)) {
      const std::scoped_lock lock(entry->mutex);
      if (entry->listener) {
        chosen.push_back(entry->listener);
      }
    }
  }
  return chosen;
}

}  // namespace tenon::detail
