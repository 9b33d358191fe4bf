#include "runtime/queue.hpp"

#include <thread>

namespace emulator {

std::shared_ptr<Queue> Queue::start() {
  auto queue = std::make_shared<Queue>();
  std::thread([queue] { queue->serve(); }).detach();
  return queue;
}

void Queue::close() {
  const std::lock_guard lock(mutex_);
  is_closed_ = true;
  wanted_ = pushed_;
  changed_.notify_all();
}

void Queue::push(std::function<void()> work) {
  const std::lock_guard lock(mutex_);
  work_.push_back(std::move(work));
  ++pushed_;
}

uint64_t Queue::end() {
  const std::lock_guard lock(mutex_);
  return pushed_;
}

bool Queue::ask(uint64_t position) {
  const std::lock_guard lock(mutex_);
  if (wanted_ < position) {
    wanted_ = position;
    changed_.notify_all();
  }
  return finished_ >= position;
}

void Queue::wait(uint64_t position) {
  ask(position);
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return finished_ >= position; });
}

void Queue::serve() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return finished_ < wanted_ || is_closed_; });
    if (finished_ == wanted_) {
      return;
    }
    const std::function<void()> work = std::move(work_.front());
    work_.pop_front();
    lock.unlock();
    work();
    lock.lock();
    ++finished_;
    changed_.notify_all();
  }
}

}  // namespace emulator
