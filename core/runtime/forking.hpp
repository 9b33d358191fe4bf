// What the child of a fork finds. It has none of the other threads, so a lock that one of them held
// would stay held, and a stream that one of them ran would never move.
#pragma once

#include <functional>
#include <mutex>

#include "runtime/spin_lock.hpp"

namespace tenon::detail {

struct Plugin;

/// Has a fork wait until no thread holds the lock, so that the child finds what it guards whole.
/// The lock is never destroyed. Asking again changes nothing.
void hold_across_fork(std::mutex& mutex);
/// No other lock is ever taken under this one.
void hold_across_fork(SpinLock& lock);

/// For locks under which foreign code runs, which may take long or fork itself. A fork does not
/// wait for them, and the child finds them free.
void free_after_fork(std::mutex& mutex);
void free_after_fork(std::recursive_mutex& mutex);

/// The mutex of a table that lasts as long as the process.
struct ProcessMutex : std::mutex {
  ProcessMutex() { hold_across_fork(*this); }
};

/// Says that an asynchronous plugin has opened a device. A child calls `abandon` as it starts.
void keep_from_children(const Plugin& plugin, std::function<void()> abandon);

/// Throws Error if that was said of the plugin before the fork that made this process.
void refuse_if_inherited(const Plugin& plugin);

}  // namespace tenon::detail
