#include "queue.hpp"

#include <algorithm>
#include <utility>

namespace tenon::npu {

Queue::~Queue() {
  {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
  }
  doorbell_.notify_one();
  chip_.join();
}

void Queue::defer(TenonStream& stream, const char* name, std::function<void()> work) {
  const std::scoped_lock lock(mutex_);
  commands_.push_back({&stream, name, std::move(work)});
  stream.last = ++deferred_;
  if (deferred_ - submitted_ >= kCapacity) {
    submitted_ = deferred_;
    doorbell_.notify_one();
  }
}

void Queue::follow(TenonStream& stream, uint64_t last) {
  const std::scoped_lock lock(mutex_);
  stream.last = std::max(stream.last.load(), last);
}

bool Queue::submit(uint64_t last) {
  const std::scoped_lock lock(mutex_);
  if (last > submitted_) {
    submitted_ = last;
    doorbell_.notify_one();
  }
  return finished_ >= last;
}

void Queue::wait(uint64_t last) {
  submit(last);
  std::unique_lock lock(mutex_);
  progressed_.wait(lock, [&] { return finished_ >= last; });
}

void Queue::synchronize(TenonStream& stream) {
  wait(stream.last);
  const std::scoped_lock lock(mutex_);
  if (const auto failure = std::exchange(stream.failure, std::nullopt)) {
    throw sdk::Failure(*failure);
  }
}

void Queue::serve() {
  std::unique_lock lock(mutex_);
  while (true) {
    doorbell_.wait(lock, [this] { return closing_ || finished_ < submitted_; });
    if (finished_ == submitted_) {
      return;
    }
    Command command = std::move(commands_.front());
    commands_.pop_front();
    lock.unlock();
    try {
      std::exchange(command.work, nullptr)();
      lock.lock();
    } catch (...) {
      lock.lock();
      if (!command.stream->failure) {
        command.stream->failure = sdk::current_failure(std::string(command.name) + ": ");
      }
    }
    ++finished_;
    progressed_.notify_all();
  }
}

}  // namespace tenon::npu
