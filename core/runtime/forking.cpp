#include "runtime/forking.hpp"

#include <pthread.h>

#include <chrono>
#include <memory>

#include "runtime/fail.hpp"
#include "runtime/plugin.hpp"

namespace tenon::detail {
namespace {

/// A lock, or a device. The list only grows and takes no lock, so it can be added to under any.
struct ForkEntry {
  std::mutex* mutex = nullptr;
  SpinLock* spin_lock = nullptr;
  const Plugin* plugin = nullptr;
  std::function<void()> in_child;
  ForkEntry* next = nullptr;
  /// By the thread that is forking.
  bool is_held = false;
};

constinit std::atomic<ForkEntry*> fork_entries = nullptr;
/// The list as it was when this process was forked.
constinit const ForkEntry* inherited_entries = nullptr;
constinit std::mutex one_fork_at_a_time;

/// After this a fork goes ahead without a lock: its own thread may hold it, or a stalled stream.
constexpr std::chrono::seconds kLongestForkWait{5};

void add_fork_entry(ForkEntry entry) {
  auto* added = new ForkEntry(std::move(entry));
  added->next = fork_entries.load();
  while (!fork_entries.compare_exchange_weak(added->next, added)) {
  }
}

void release_fork_locks() {
  for (ForkEntry* entry = fork_entries; entry != nullptr; entry = entry->next) {
    if (std::exchange(entry->is_held, false)) {
      entry->mutex != nullptr ? entry->mutex->unlock() : entry->spin_lock->unlock();
    }
  }
}

/// The mutexes have no common order, so after a miss it lets go of them all and starts again.
void before_fork() {
  one_fork_at_a_time.lock();
  const auto deadline = std::chrono::steady_clock::now() + kLongestForkWait;
  for (ForkEntry* entry = fork_entries; entry != nullptr;) {
    entry->is_held = entry->mutex != nullptr && entry->mutex->try_lock();
    if (entry->mutex == nullptr || entry->is_held || std::chrono::steady_clock::now() > deadline) {
      entry = entry->next;
    } else {
      release_fork_locks();
      std::this_thread::sleep_for(std::chrono::microseconds(50));
      entry = fork_entries;
    }
  }
  for (ForkEntry* entry = fork_entries; entry != nullptr; entry = entry->next) {
    if (entry->spin_lock != nullptr) {
      entry->spin_lock->lock();
      entry->is_held = true;
    }
  }
}

void after_fork_in_parent() {
  release_fork_locks();
  one_fork_at_a_time.unlock();
}

void after_fork_in_child() {
  inherited_entries = fork_entries;
  for (const ForkEntry* entry = inherited_entries; entry != nullptr; entry = entry->next) {
    if (!entry->is_held) {
      entry->in_child();
    }
  }
  after_fork_in_parent();
}

[[maybe_unused]] const int fork_handlers =
    pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);

bool is_held_across_fork(const void* lock) {
  const ForkEntry* entry = fork_entries;
  while (entry != nullptr && entry->mutex != lock && entry->spin_lock != lock) {
    entry = entry->next;
  }
  return entry != nullptr;
}

template <class Lock>
std::function<void()> renewing(Lock& lock) {
  return [&lock] { std::construct_at(&lock); };
}

}  // namespace

void hold_across_fork(std::mutex& mutex) {
  if (!is_held_across_fork(&mutex)) {
    add_fork_entry({.mutex = &mutex, .in_child = renewing(mutex)});
  }
}

void hold_across_fork(SpinLock& lock) {
  if (!is_held_across_fork(&lock)) {
    add_fork_entry({.spin_lock = &lock, .in_child = renewing(lock)});
  }
}

void free_after_fork(std::mutex& mutex) { add_fork_entry({.in_child = renewing(mutex)}); }

void free_after_fork(std::recursive_mutex& mutex) { add_fork_entry({.in_child = renewing(mutex)}); }

void keep_from_children(const Plugin& plugin, std::function<void()> abandon) {
  add_fork_entry({.plugin = &plugin, .in_child = std::move(abandon)});
}

void refuse_if_inherited(const Plugin& plugin) {
  for (const ForkEntry* entry = inherited_entries; entry != nullptr; entry = entry->next) {
    if (entry->plugin == &plugin) {
      fail(
          "{} cannot be used in this process, which was forked after one of its devices was "
          "opened. Fork before that, or start the process afresh (in Python, with \"spawn\").",
          plugin.name);
    }
  }
}

}  // namespace tenon::detail
