// How the workers learn that no call is left.
#include "distributed/bytes.hpp"
#include "rpc/agent.hpp"

namespace tenon::detail {

bool Agent::is_idle() {
  const std::scoped_lock lock(mutex_);
  return pending_.empty() && servers_.is_idle() && finishers_.is_idle();
}

/// A server may wait here for days, so the others only have to show that they are alive.
void Agent::await_arrivals(const Deadline& deadline) {
  const std::string channel = channel_ + " arrivals";
  std::vector<int> awaited = wire.all_ranks();
  for (const int to : awaited) {
    wire.post(to, channel, {});
  }
  const Moment start = moment_now();
  Moment next_ping = start;
  for (const Backoff backoff;; backoff.pause()) {
    std::erase_if(awaited, [&](int from) { return wire.take(channel, from).has_value(); });
    if (awaited.empty()) {
      return;
    }
    wire.check_on(awaited, "rpc's shutdown", deadline);
    if (moment_now() < next_ping) {
      continue;
    }
    next_ping = moment_after(std::min(options.rpc_timeout / 8, Timeout(5)));
    for (const int other : awaited) {
      notify(other, Purpose::ping, 0);
      const std::scoped_lock lock(mutex_);
      if (moment_now() - std::max(start, last_heard_[other]) > options.rpc_timeout) {
        wire.suspect(other);
        fail<distributed::DistTimeoutError>("rpc's shutdown timed out: {} has been silent for {} s",
                                            names[other], options.rpc_timeout.count());
      }
    }
  }
}

/// All is over when the workers, each while idle, twice in a row count as many messages received
/// as sent, and the same number.
void Agent::await_quiet(const Deadline& limit) {
  // Each of this worker's own calls has a time-out.
  for (const Backoff backoff;; backoff.pause()) {
    check_for_interrupt();
    const std::scoped_lock lock(mutex_);
    if (pending_.empty()) {
      break;
    }
    if (limit.has_passed()) {
      const Pending& call = pending_.begin()->second;
      fail<distributed::DistTimeoutError>(
          "rpc's shutdown timed out after {} s, waiting for {} on {}", limit.timeout.count(),
          call.what, names[call.to]);
    }
  }
  await_arrivals(limit);
  std::vector<int> everyone = wire.all_ranks();
  const std::string channel = channel_ + " counts";
  const Deadline deadline =
      std::ranges::min(Deadline(options.rpc_timeout), limit, {}, &Deadline::end);
  for (int64_t last_total = -1;;) {
    ByteWriter counts;
    for (const Backoff backoff;; backoff.pause()) {
      const int64_t received = received_;
      if (is_idle()) {
        counts.put<int64_t>(sent_).put(received);
        break;
      }
      if (deadline.has_passed()) {
        fail<distributed::DistTimeoutError>(
            "rpc's shutdown timed out: {} still serves a call after {} s", names[wire.rank()],
            deadline.timeout.count());
      }
    }
    int64_t sent = 0;
    int64_t received = 0;
    for (const std::string& said :
         wire.share(channel, everyone, counts.bytes, "rpc's shutdown", deadline)) {
      ByteReader reader(said);
      sent += reader.get<int64_t>();
      received += reader.get<int64_t>();
    }
    if (sent == received && sent == last_total) {
      return;
    }
    last_total = sent == received ? sent : -1;
    wire.check_on(everyone, "rpc's shutdown", deadline);
  }
}

void Agent::stop() {
  std::unique_lock lock(mutex_);
  stopped_ = true;
  lock.unlock();
  end_thread(listener_);
  lock.lock();
  const auto calls = std::exchange(pending_, {});
  const auto spans = std::exchange(spans_, {});
  lock.unlock();
  for (const auto& [number, call] : calls) {
    call.future.set_exception(
        std::make_exception_ptr(distributed::DistError(call.what + ": RPC was shut down")));
  }
  constexpr std::chrono::seconds kForRunningCalls{1};
  servers_.close(kForRunningCalls);
  // Those that are queued complete futures, which someone may be waiting for.
  const Deadline deadline(kForRunningCalls);
  for (const Backoff backoff; !finishers_.is_idle() && !deadline.has_passed();) {
    backoff.pause();
  }
  finishers_.close(kForRunningCalls);
  references->forget_loans();
}

}  // namespace tenon::detail
