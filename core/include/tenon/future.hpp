// Results that come later.
#pragma once

#include <any>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <variant>
#include <vector>

namespace tenon {

/// Any std::chrono duration converts to it.
using Timeout = std::chrono::duration<double>;

namespace detail {

class FutureState : public std::enable_shared_from_this<FutureState> {
 public:
  using Callback = std::function<void(const std::shared_ptr<FutureState>&)>;

  bool done() const { return done_; }
  void wait();
  bool wait_for(Timeout timeout);
  const std::any& value() const;
  std::exception_ptr exception() const { return done_ ? exception_ : nullptr; }
  void on_done(Callback callback);

  /// The two halves of completing it: waking those who wait, and running the callbacks.
  void settle(std::any value, std::exception_ptr exception);
  void run_callbacks();
  bool has_callbacks();

 private:
  std::mutex mutex_;
  std::condition_variable settled_;
  std::atomic<bool> done_ = false;
  std::any value_;
  std::exception_ptr exception_;
  std::vector<Callback> callbacks_;
};

}  // namespace detail

/// A handle to a value or an exception that is set once. Copies are the same future, and any thread
/// may use them.
template <class T>
class Future {
 public:
  Future() : state_(std::make_shared<detail::FutureState>()) {}
  /// Internal.
  explicit Future(std::shared_ptr<detail::FutureState> state) : state_(std::move(state)) {}

  bool done() const { return state_->done(); }
  /// Blocks, and returns the value or throws the exception.
  T wait() const {
    state_->wait();
    return value();
  }
  /// Whether it was done in time.
  bool wait_for(Timeout timeout) const { return state_->wait_for(timeout); }
  /// As wait(), but it throws an Error where that would block.
  T value() const { return std::any_cast<T>(state_->value()); }
  /// Null unless it has failed.
  std::exception_ptr exception() const { return state_->exception(); }

  /// Each throws if the future is done already, and otherwise runs the callbacks.
  void set_result(T result) const {
    state_->settle(std::make_any<T>(std::move(result)), nullptr);
    state_->run_callbacks();
  }
  void set_exception(std::exception_ptr error) const {
    state_->settle({}, std::move(error));
    state_->run_callbacks();
  }

  /// Calls `callback(future)` on the thread that completes it, or at once if it is done. What the
  /// callback throws is logged.
  void add_done_callback(std::function<void(const Future&)> callback) const {
    state_->on_done([call = std::move(callback)](const auto& state) { call(Future(state)); });
  }

  /// The same, with a future of what the callback returns or throws. Nothing becomes a monostate.
  template <class Callback>
  auto then(Callback callback) const {
    using Result = std::decay_t<std::invoke_result_t<Callback&, const Future&>>;
    Future<std::conditional_t<std::is_void_v<Result>, std::monostate, Result>> next;
    add_done_callback([next, call = std::move(callback)](const Future& finished) mutable {
      try {
        if constexpr (std::is_void_v<Result>) {
          call(finished);
          next.set_result({});
        } else {
          next.set_result(call(finished));
        }
      } catch (...) {
        next.set_exception(std::current_exception());
      }
    });
    return next;
  }

  /// Internal.
  detail::FutureState& state() const { return *state_; }

 private:
  std::shared_ptr<detail::FutureState> state_;
};

/// Done, with the same futures, once each of them has a value or an exception.
template <class T>
Future<std::vector<Future<T>>> collect_all(const std::vector<Future<T>>& futures) {
  Future<std::vector<Future<T>>> all;
  const auto left = std::make_shared<std::atomic<size_t>>(futures.size() + 1);
  const auto count = [all, left, kept = std::make_shared<std::vector<Future<T>>>(futures)] {
    if (--*left == 0) {
      all.set_result(std::move(*kept));
    }
  };
  for (const Future<T>& future : futures) {
    future.add_done_callback([count](const Future<T>&) { count(); });
  }
  count();
  return all;
}

/// Their values. It throws the first exception as soon as there is one, whatever the others do.
template <class T>
std::vector<T> wait_all(const std::vector<Future<T>>& futures) {
  const Future<bool> over;
  const auto left = std::make_shared<std::atomic<int64_t>>(std::ssize(futures));
  for (const Future<T>& future : futures) {
    future.add_done_callback([over, left](const Future<T>& finished) {
      if (!finished.exception()) {
        if (--*left == 0) {
          over.set_result(true);
        }
      } else if (left->exchange(-1) > 0) {
        over.set_exception(finished.exception());
      }
    });
  }
  std::vector<T> values;
  for (const Future<T>& future : futures) {
    over.wait();
    values.push_back(future.value());
  }
  return values;
}

}  // namespace tenon
