#include "distributed/thread_pool.hpp"

#include <tenon/plugin.h>

#include <utility>

#include "runtime/log.hpp"

namespace tenon::detail {
namespace {

thread_local const void* own_pool = nullptr;

}  // namespace

void ThreadPool::submit(std::function<void()> task) {
  const std::scoped_lock lock(shared_->mutex);
  if (shared_->closed) {
    return;
  }
  shared_->tasks.push_back(std::move(task));
  shared_->offer_work();
}

void ThreadPool::complete(FutureState& future, std::any value, std::exception_ptr failure) {
  // The program may have completed it itself.
  if (future.done()) {
    return;
  }
  future.settle(std::move(value), std::move(failure));
  if (future.has_callbacks()) {
    submit([state = future.shared_from_this()] { state->run_callbacks(); });
  }
}

void ThreadPool::Shared::offer_work() {
  if (closed || !can_start()) {
    return;
  }
  if (threads > started) {
    has_work.notify_one();
  } else {
    std::thread([self = shared_from_this()] { self->serve(); }).detach();
    ++threads;
  }
}

bool ThreadPool::is_idle() const {
  const std::scoped_lock lock(shared_->mutex);
  return shared_->tasks.empty() && shared_->started == 0;
}

void ThreadPool::close(Timeout timeout) {
  std::deque<std::function<void()>> dropped;
  std::unique_lock lock(shared_->mutex);
  shared_->closed = true;
  dropped.swap(shared_->tasks);
  shared_->has_work.notify_all();
  shared_->has_ended.wait_until(lock, moment_after(timeout), [&] { return shared_->threads == 0; });
}

void ThreadPool::finish() {
  std::unique_lock lock(shared_->mutex);
  shared_->finishing = true;
  shared_->has_work.notify_all();
  if (own_pool != shared_.get()) {
    shared_->has_ended.wait(lock, [&] { return shared_->threads == 0; });
  }
}

void ThreadPool::Shared::serve() {
  if (device) {
    set_device(*device);
    set_default_device(device);
  }
  own_pool = this;
  Waiting::listener() = [this](bool waits) {
    const std::scoped_lock lock(mutex);
    waiting += waits ? 1 : -1;
    offer_work();
  };
  std::unique_lock lock(mutex);
  while (true) {
    has_work.wait(lock, [this] { return closed || finishing || can_start(); });
    if (closed || !can_start()) {
      --threads;
      has_ended.notify_all();
      return;
    }
    std::function<void()> task = std::move(tasks.front());
    tasks.pop_front();
    ++started;
    offer_work();
    lock.unlock();
    try {
      std::exchange(task, nullptr)();
    } catch (const std::exception& error) {
      log_line(TENON_LOG_ERROR, error.what());
    }
    lock.lock();
    --started;
  }
}

}  // namespace tenon::detail
