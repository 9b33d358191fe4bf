#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <tenon/device.hpp>

#include "distributed/patience.hpp"

namespace tenon::detail {

/// Starts threads as they are needed. They are detached, since a task may never return. A task that
/// waits for a future does not count among those that run.
class ThreadPool {
 public:
  /// `device` becomes the default one of its threads.
  explicit ThreadPool(int most_threads, std::optional<Device> device = {})
      : shared_(std::make_shared<Shared>(most_threads, device)) {}

  /// What it throws is logged.
  void submit(std::function<void()> task);
  /// Completes the future now, and leaves its callbacks to the pool.
  void complete(FutureState& future, std::any value, std::exception_ptr failure);
  bool is_idle() const;
  /// Drops the tasks that have not started, and waits at most so long for the threads to end.
  void close(Timeout timeout);
  /// Lets the threads end once all tasks have run, and waits for that unless this is one of them.
  void finish();

 private:
  struct Shared : std::enable_shared_from_this<Shared> {
    Shared(int most, std::optional<Device> chosen) : most_threads(most), device(chosen) {}
    void serve();
    /// These need `mutex`.
    bool can_start() const { return !tasks.empty() && started - waiting < most_threads; }
    void offer_work();

    const int most_threads;
    const std::optional<Device> device;
    std::mutex mutex;
    std::condition_variable has_work;
    std::condition_variable has_ended;
    std::deque<std::function<void()>> tasks;
    int threads = 0;
    /// The tasks that threads have taken, and those of them that wait.
    int started = 0;
    int waiting = 0;
    bool finishing = false;
    bool closed = false;
  };

  std::shared_ptr<Shared> shared_;
};

}  // namespace tenon::detail
