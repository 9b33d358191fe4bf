#include "bench/stopwatch.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <memory>
#include <tenon/stream.hpp>
#include <thread>

#include "dispatch/dispatch.hpp"
#include "runtime/device_state.hpp"

namespace tenon::cli {
namespace {

using Clock = std::chrono::steady_clock;

/// Far longer than reading a clock, and short enough that most batches are not interrupted.
constexpr double kBatchSeconds = 2e-3;
/// A call that takes this long gains nothing from being repeated before it is timed.
constexpr double kSlowCall = 0.05;
/// Drivers' queues hold about a thousand launches, and a decomposed call makes several.
constexpr int64_t kMostHeldCalls = 64;

/// Holds a stream back while a batch is queued, so that the device does not wait for the host
/// between two calls.
class Hold {
 public:
  explicit Hold(detail::DeviceState& device) {
    auto argument = std::make_unique<Shared>(state_);
    device.check(device.plugin.device.stream_callback(device.handle, device.current_stream().handle,
                                                      wait, argument.get()),
                 "holding the stream back");
    std::ignore = argument.release();
  }
  ~Hold() { release(); }
  Hold(const Hold&) = delete;
  Hold& operator=(const Hold&) = delete;

  /// False if the stream had to go on before, because queueing waited for it (STREAM-4).
  bool release() { return state_->exchange(State::released) != State::given_up; }

 private:
  enum class State : uint8_t { held, released, given_up };
  using Shared = std::shared_ptr<std::atomic<State>>;

  static void wait(void* argument) {
    const std::unique_ptr<Shared> state(static_cast<Shared*>(argument));
    const Clock::time_point deadline = Clock::now() + std::chrono::seconds(2);
    while (**state == State::held && Clock::now() < deadline) {
      std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
    State expected = State::held;
    (*state)->compare_exchange_strong(expected, State::given_up);
  }

  Shared state_ = std::make_shared<std::atomic<State>>(State::held);
};

}  // namespace

Stopwatch::Stopwatch(Workload& workload) : workload_(workload) {
  const Device device = workload.device();
  const detail::RouteProbe probe;
  wait_ = by_wall(1);
  route_ = workload.copies_bytes() ? "allocator" : to_string(probe.route());

  // The first call may have compiled a kernel, or waited for memory.
  const int64_t waits_before = device.synchronization_count();
  wait_ = by_wall(1);
  const bool call_waits = device.synchronization_count() > waits_before + 1;
  for (int attempt = 0; attempt < 3 && wait_ < kBatchSeconds; ++attempt) {
    batch_ = static_cast<int64_t>(std::clamp(kBatchSeconds / wait_, 1.0, 1e5));
    wait_ = std::min(wait_, by_wall(batch_));
  }

  const detail::DeviceState& state = device.state();
  has_events_ = state.asynchronous && state.plugin.device.event_elapsed != nullptr &&
                probe.route() != detail::Route::host;
  holds_stream_ = has_events_ && state.plugin.device.stream_callback != nullptr && !call_waits;
}

double Stopwatch::time() {
  if (wait_ < kSlowCall) {
    // The other side has had the caches and the processors since the last batch.
    by_wall(1);
  }
  return has_events_ ? by_events(holds_stream_ ? std::min(batch_, kMostHeldCalls) : batch_)
                     : by_wall(batch_);
}

std::string_view Stopwatch::clock() const {
  return holds_stream_ ? "device" : has_events_ ? "events" : "wall";
}

double Stopwatch::by_wall(int64_t calls) {
  const Stream stream = current_stream(workload_.device());
  const Clock::time_point start = Clock::now();
  for (int64_t i = 0; i < calls; ++i) {
    workload_.call();
  }
  stream.synchronize();
  return std::chrono::duration<double>(Clock::now() - start).count() / static_cast<double>(calls);
}

double Stopwatch::by_events(int64_t calls) {
  const Stream stream = current_stream(workload_.device());
  Event start;
  Event end;
  // This creates them, which may wait for the stream.
  start.record(stream);
  end.record(stream);
  std::optional<Hold> hold;
  if (holds_stream_) {
    hold.emplace(workload_.device().state());
  }
  start.record(stream);
  for (int64_t i = 0; i < calls; ++i) {
    workload_.call();
  }
  end.record(stream);
  const bool spoiled = hold && !hold->release();
  stream.synchronize();
  if (spoiled) {
    holds_stream_ = false;
    return by_events(calls);
  }
  return start.elapsed_time(end) / 1000 / static_cast<double>(calls);
}

}  // namespace tenon::cli
