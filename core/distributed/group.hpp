// A process group on one of its ranks: the queue of its collectives, and their way through it.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <thread>

#include "distributed/plugin_route.hpp"
#include "distributed/point_to_point.hpp"
#include "distributed/thread_pool.hpp"

namespace tenon::detail {

class Group : public std::enable_shared_from_this<Group> {
 public:
  /// `channel` is the same on all members, and no other group's.
  Group(Wire& connection, std::string channel, std::vector<int> members,
        distributed::Options settings);

  distributed::Work start(Collective collective, bool async_op);
  /// Without `peer`, from any.
  distributed::Work start_message(const Tensor& tensor, bool sends, std::optional<int> peer,
                                  int tag);
  /// Throws unless all members have the same claim.
  void agree(std::string_view name, std::string claim);

  /// Runs collectives until the future is done, unless another thread is at it.
  void work_until(const FutureState& future);
  /// Waits for what was started. All that is started later fails.
  void close();

  Wire& wire;
  const std::string name;
  const std::vector<int> ranks;
  const int rank;
  const distributed::Options options;
  std::atomic<int> subgroups_made = 0;
  std::atomic<int> models_wrapped = 0;
  std::atomic<int64_t> plugin_count = 0;
  std::atomic<int64_t> host_count = 0;

 private:
  struct Task {
    Collective collective;
    Event ready;
    Future<std::vector<Tensor>> future;
  };

  void serve(const std::function<bool()>& is_over, std::optional<Moment> wakes = {});
  /// Returns what it has failed with.
  std::exception_ptr attempt(const Task& task);
  /// Returns why the members disagree, if they do.
  std::optional<std::string> execute(const Task& task);
  void move_elements(const Task& task, bool by_plugin, std::span<const int> tags,
                     Transfers& transfers, const Deadline& deadline);
  void await_device(const Event& event, std::string_view what, std::string_view whom,
                    const Deadline& deadline);

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Task> queue_;
  bool running_ = false;
  bool closed_ = false;
  /// Started by the first collective that does not block.
  std::thread thread_;
  /// Apart from the threads that do the work and keep the time, so that a callback may wait for it.
  ThreadPool callbacks_{1};
  PointToPoint messages_;

  // These belong to the thread that is running a collective.
  std::string broken_by_;
  PluginRoute plugin_;
  std::map<const DeviceState*, Stream> streams_;
};

}  // namespace tenon::detail
