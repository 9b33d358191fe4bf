// This process as a worker. One thread listens, in the order of arrival and without running a
// program's code; one pool serves calls, and another finishes those that this worker has made.
#pragma once

#include "distributed/thread_pool.hpp"
#include "rpc/message.hpp"
#include "rpc/references.hpp"

namespace tenon::detail {

class Agent : public std::enable_shared_from_this<Agent> {
 public:
  /// Throws ValueError unless init_rpc has been called.
  static std::shared_ptr<Agent> current();

  Agent(Wire& connection, std::string channel, std::vector<std::string> workers,
        const rpc::RpcBackendOptions& settings);
  /// `publish` makes it the current one, before the first call is served.
  void start(const std::function<void()>& publish);
  /// Returns once all workers have called it, and no call is left anywhere.
  void await_quiet(const Deadline& limit);
  void stop();

  /// For a call or a fetch. `what` names it in an error.
  Future<rpc::Value> request(int to, Purpose purpose, const rpc::Value& value, std::string what,
                             std::optional<Timeout> timeout);
  std::shared_ptr<Reference> create(int to, const rpc::Value& call);

  std::shared_ptr<AutogradSpan> open_span(int64_t id);
  /// Null if this worker does not know it.
  std::shared_ptr<AutogradSpan> find_span(int64_t id);
  void end_span(int64_t id);
  int64_t span_count();

  Wire& wire;
  const std::vector<std::string> names;
  const rpc::RpcBackendOptions options;
  std::shared_ptr<References> references;

 private:
  struct Pending {
    int to;
    std::string what;
    Deadline deadline;
    Future<rpc::Value> future;
    std::shared_ptr<AutogradSpan> span;
  };

  struct Received {
    Letter letter;
    Envelope envelope;
    std::shared_ptr<AutogradSpan> span;
  };

  void send(int to, Purpose purpose, uint64_t number, const rpc::Value& value,
            const std::shared_ptr<AutogradSpan>& span);
  /// For those without a value. It never throws.
  void notify(int to, Purpose purpose, uint64_t number) noexcept;
  rpc::Value unpack(const Received& received);

  void listen();
  void dispatch(Letter letter);
  void give_up_on_late_calls();
  /// Runs the function. The future has its result, or a RemoteError.
  void invoke(const Received& received, const Future<rpc::Value>& outcome);
  void answer(const Received& received);
  void finish(const Received& received, const std::optional<Pending>& call);

  bool is_idle();
  void await_arrivals(const Deadline& deadline);

  const std::string channel_;
  ThreadPool servers_;
  ThreadPool finishers_;
  std::thread listener_;
  std::atomic<bool> stopped_ = false;
  /// Of the messages with values.
  std::atomic<int64_t> sent_ = 0;
  std::atomic<int64_t> received_ = 0;

  std::mutex mutex_;
  /// Wakes the listener, since an answer is about to come.
  std::condition_variable has_sent_;
  std::map<uint64_t, Pending> pending_;
  std::map<int64_t, std::shared_ptr<AutogradSpan>> spans_;
  std::vector<Moment> last_heard_;
};

}  // namespace tenon::detail
