#include "stream.hpp"

#include <memory>
#include <utility>

using Clock = std::chrono::steady_clock;

TenonStream::TenonStream(std::optional<uint64_t> delay_seed)
    : delays_(delay_seed), thread_([this] { serve(); }) {}

TenonStream::~TenonStream() {
  {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
  }
  has_work_.notify_one();
  thread_.join();
}

void TenonStream::enqueue(const char* name, std::function<void()> work) {
  {
    const std::scoped_lock lock(mutex_);
    commands_.push_back({name, std::move(work)});
    ++queued_;
  }
  has_work_.notify_one();
}

void TenonStream::synchronize() {
  std::unique_lock lock(mutex_);
  progressed_.wait(lock, [this, last = queued_] { return finished_ >= last; });
  if (const auto failure = std::exchange(failure_, std::nullopt)) {
    throw tenon::sdk::Failure(*failure);
  }
}

bool TenonStream::is_idle() {
  const std::scoped_lock lock(mutex_);
  return finished_ == queued_;
}

void TenonStream::serve() {
  std::unique_lock lock(mutex_);
  while (true) {
    has_work_.wait(lock, [this] { return closing_ || !commands_.empty(); });
    if (commands_.empty()) {
      return;
    }
    Command command = std::move(commands_.front());
    commands_.pop_front();
    lock.unlock();
    perhaps_delay();
    try {
      std::exchange(command.work, nullptr)();
      lock.lock();
    } catch (...) {
      lock.lock();
      if (!failure_) {
        failure_ = tenon::sdk::current_failure(std::string(command.name) + ": ");
      }
    }
    ++finished_;
    progressed_.notify_all();
  }
}

// Long enough for the host to overtake the stream, and rare enough for a test suite to finish.
void TenonStream::perhaps_delay() {
  if (delays_ && (*delays_)() % 32 == 0) {
    std::this_thread::sleep_for(std::chrono::microseconds((*delays_)() % 1000));
  }
}

TenonEvent::TenonEvent() {
  std::promise<Clock::time_point> reached;
  reached.set_value(Clock::now());
  latest_ = reached.get_future();
}

void TenonEvent::record(TenonStream& stream) {
  const auto reached = std::make_shared<std::promise<Clock::time_point>>();
  Recording recording = reached->get_future();
  const std::scoped_lock lock(mutex_);
  stream.enqueue("event_record", [reached] { reached->set_value(Clock::now()); });
  latest_ = std::move(recording);
}

TenonEvent::Recording TenonEvent::latest() {
  const std::scoped_lock lock(mutex_);
  return latest_;
}
