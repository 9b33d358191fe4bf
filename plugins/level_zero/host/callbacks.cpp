#include "host/callbacks.hpp"

namespace tenon::level_zero {

void CallbackThread::queue(Callback callback) {
  const std::lock_guard lock(mutex_);
  queued_.push_back(std::move(callback));
  changed_.notify_one();
}

void CallbackThread::serve(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [this] { return !queued_.empty(); })) {
    const Callback callback = std::move(queued_.front());
    queued_.pop_front();
    lock.unlock();
    // On a lost device the wait fails, and the callback still runs.
    warn_unless_done(ze().EventHostSynchronize(callback.reached->event, UINT64_MAX),
                     "zeEventHostSynchronize");
    callback.function(callback.argument);
    warn_unless_done(ze().EventHostSignal(callback.returned->event), "zeEventHostSignal");
    lock.lock();
  }
}

}  // namespace tenon::level_zero
