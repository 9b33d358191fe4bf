#include <tenon/plugin.h>

#include <tenon/future.hpp>
#include <utility>

#include "distributed/patience.hpp"
#include "runtime/fail.hpp"
#include "runtime/log.hpp"

namespace tenon::detail {
namespace {

void call_and_log(const FutureState::Callback& callback,
                  const std::shared_ptr<FutureState>& state) {
  try {
    callback(state);
  } catch (const std::exception& error) {
    log_line(TENON_LOG_ERROR, fmt::format("a future's callback failed: {}", error.what()));
  } catch (...) {
    log_line(TENON_LOG_ERROR, "a future's callback failed");
  }
}

std::atomic<void (*)()> interrupt_check = nullptr;

}  // namespace

void set_interrupt_check(void (*check)()) { interrupt_check = check; }

void check_for_interrupt() {
  if (const auto check = interrupt_check.load()) {
    check();
  }
}

std::function<void(bool)>& Waiting::listener() {
  thread_local std::function<void(bool)> function;
  return function;
}

void FutureState::wait() {
  if (done_) {
    return;
  }
  const Waiting waiting;
  std::unique_lock lock(mutex_);
  while (!settled_.wait_for(lock, kLongWait, [this] { return done(); })) {
    lock.unlock();
    check_for_interrupt();
    lock.lock();
  }
}

bool FutureState::wait_for(Timeout timeout) {
  const Waiting waiting;
  std::unique_lock lock(mutex_);
  return settled_.wait_until(lock, moment_after(timeout), [this] { return done(); });
}

const std::any& FutureState::value() const {
  if (!done_) {
    fail("value: the future is not done. Use wait().");
  }
  if (exception_) {
    std::rethrow_exception(exception_);
  }
  return value_;
}

void FutureState::on_done(Callback callback) {
  std::unique_lock lock(mutex_);
  if (!done_) {
    callbacks_.push_back(std::move(callback));
    return;
  }
  lock.unlock();
  call_and_log(callback, shared_from_this());
}

void FutureState::settle(std::any value, std::exception_ptr exception) {
  if (!value.has_value() && !exception) {
    fail<ValueError>("set_exception: the exception is null");
  }
  const std::scoped_lock lock(mutex_);
  if (done_) {
    fail("the future is done already: it can be completed only once");
  }
  value_ = std::move(value);
  exception_ = std::move(exception);
  done_ = true;
  settled_.notify_all();
}

bool FutureState::has_callbacks() {
  const std::scoped_lock lock(mutex_);
  return !callbacks_.empty();
}

void FutureState::run_callbacks() {
  std::unique_lock lock(mutex_);
  const std::vector<Callback> callbacks = std::exchange(callbacks_, {});
  lock.unlock();
  for (const Callback& callback : callbacks) {
    call_and_log(callback, shared_from_this());
  }
}

}  // namespace tenon::detail
