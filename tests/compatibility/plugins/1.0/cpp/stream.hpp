// A stream is a thread that works through a queue.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <tenon/sdk/status.hpp>
#include <thread>
#include <utility>

struct TenonStream {
 public:
  ~TenonStream() {
    enqueue("", nullptr);
    thread_.join();
  }

  void enqueue(const char* name, std::function<void()> work) {
    const std::scoped_lock lock(mutex_);
    commands_.emplace_back(name, std::move(work));
    ++queued_;
    changed_.notify_all();
  }

  void synchronize() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this, last = queued_] { return finished_ >= last; });
    if (const auto failure = std::exchange(failure_, std::nullopt)) {
      throw tenon::sdk::Failure(failure->status, failure->what());
    }
  }

  bool is_idle() {
    const std::scoped_lock lock(mutex_);
    return finished_ == queued_;
  }

 private:
  void serve() {
    for (std::unique_lock lock(mutex_);; changed_.notify_all()) {
      changed_.wait(lock, [this] { return !commands_.empty(); });
      auto [name, work] = std::move(commands_.front());
      commands_.pop_front();
      if (!work) {
        return;
      }
      lock.unlock();
      try {
        std::exchange(work, nullptr)();
        lock.lock();
      } catch (...) {
        lock.lock();
        failure_ = failure_.value_or(tenon::sdk::current_failure(std::string(name) + ": "));
      }
      ++finished_;
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::pair<const char*, std::function<void()>>> commands_;
  uint64_t queued_ = 0;
  uint64_t finished_ = 0;
  std::optional<tenon::sdk::Failure> failure_;
  std::thread thread_{[this] { serve(); }};
};
