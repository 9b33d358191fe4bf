// The streams and events of the `queue` plugin.
#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <string>
#include <thread>
#include <utility>

#include "fixture.hpp"

namespace fixture {

// Becomes ready when a stream reaches the point at which it was made, and says when that was.
using Recording = std::shared_future<std::chrono::steady_clock::time_point>;

struct Failure {
  TenonStatus status = TENON_OK;
  std::string message;
};

}  // namespace fixture

// A thread that runs tasks in order.
struct TenonStream {
 public:
  explicit TenonStream(TenonDevice* device) : device_(device), thread_([this] { work(); }) {}

  ~TenonStream() {
    push(nullptr);
    thread_.join();
  }

  TenonDevice* device() const { return device_; }

  // An empty task ends the thread.
  void push(std::function<void()> task) {
    const std::lock_guard lock(mutex_);
    tasks_.push_back(std::move(task));
    pushed_.notify_one();
  }

  // Only for tasks. The first failure since the last synchronisation is kept.
  void report(fixture::Failure failure) {
    if (failure_.status == TENON_OK) {
      failure_ = std::move(failure);
    }
  }

  fixture::Recording record() {
    return evaluate([] { return std::chrono::steady_clock::now(); });
  }

  fixture::Failure synchronize() {
    return evaluate([this] { return std::exchange(failure_, {}); }).get();
  }

 private:
  template <class Function, class Result = std::invoke_result_t<Function>>
  std::future<Result> evaluate(Function function) {
    const auto promise = std::make_shared<std::promise<Result>>();
    std::future<Result> result = promise->get_future();
    push([promise, function] { promise->set_value(function()); });
    return result;
  }

  std::function<void()> pop() {
    std::unique_lock lock(mutex_);
    pushed_.wait(lock, [this] { return !tasks_.empty(); });
    std::function<void()> task = std::move(tasks_.front());
    tasks_.pop_front();
    return task;
  }

  void work() {
    while (const std::function<void()> task = pop()) {
      task();
    }
  }

  TenonDevice* device_;
  std::mutex mutex_;
  std::condition_variable pushed_;
  std::deque<std::function<void()>> tasks_;
  fixture::Failure failure_;
  std::thread thread_;  // last, because it starts at once
};

struct TenonEvent {
 public:
  explicit TenonEvent(TenonDevice* device) : device_(device) {}

  TenonDevice* device() const { return device_; }

  void record(TenonStream& stream) {
    const std::lock_guard lock(mutex_);
    latest_ = stream.record();
  }

  // Not valid() if the event was never recorded.
  fixture::Recording latest() {
    const std::lock_guard lock(mutex_);
    return latest_;
  }

 private:
  TenonDevice* device_;
  std::mutex mutex_;
  fixture::Recording latest_;
};
