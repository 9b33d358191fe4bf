// Process groups and collectives, over MPI: see docs/distributed.md.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <tenon/error.hpp>
#include <tenon/future.hpp>
#include <tenon/tensor.hpp>
#include <vector>

namespace tenon {
namespace detail {
class Group;
}

namespace distributed {

/// Ranks that disagree, have left, or cannot be reached.
class DistError : public Error {
 public:
  using Error::Error;
};

/// Another rank has not done its part in time.
class DistTimeoutError : public DistError {
 public:
  using DistError::DistError;
};

enum class ReduceOp : uint8_t { SUM, PRODUCT, MIN, MAX, AVG, BAND, BOR, BXOR };

struct Options {
  /// For each operation, from the moment when its turn comes.
  Timeout timeout = std::chrono::minutes(30);
  /// Whether to leave a plugin's own collectives unused.
  bool stage_through_host = false;
  /// The options that plugins add, as in {"sim.slot_bytes", "4096"}.
  std::map<std::string, std::string> backend_options;
};

/// How many collectives with operands a group has finished, by their route.
struct RouteCounts {
  int64_t plugin = 0;
  int64_t host = 0;
};

/// An operation that may still be under way. Until it is done, its tensors are not the program's
/// to change, nor its outputs to read. Afterwards every stream sees the outputs.
class Work {
 public:
  /// Blocks, and throws what it has failed with.
  void wait() const;
  bool is_completed() const { return future_.done(); }
  /// Of the outputs. Callbacks run on a thread of the group's, and may communicate and wait.
  Future<std::vector<Tensor>> get_future() const { return future_; }
  /// For a receive that is done: the rank in the group that sent. Otherwise -1.
  int source_rank() const { return source_ && is_completed() ? *source_ : -1; }

 private:
  friend class detail::Group;
  Work() = default;

  Future<std::vector<Tensor>> future_;
  std::shared_ptr<detail::Group> group_;
  std::shared_ptr<int> source_;
};

/// A handle to some of a job's ranks. Ranks in its arguments count within the group.
///
/// All members start the same collectives in the same order. Each comes after the work on the
/// caller's current stream, takes any strides, and is not recorded by autograd. It blocks unless
/// `async_op`. An input that overlaps an output counts as copied first.
class ProcessGroup {
 public:
  /// Internal.
  explicit ProcessGroup(std::shared_ptr<detail::Group> group) : group_(std::move(group)) {}

  int rank() const;
  int size() const;
  /// Each member's rank in the job.
  const std::vector<int>& ranks() const;
  const Options& options() const;
  RouteCounts route_counts() const;

  /// Every member calls it, with the same `ranks`. Those that are not among them get nothing.
  /// Without `options`, it has this group's.
  std::optional<ProcessGroup> new_group(const std::vector<int>& ranks,
                                        const std::optional<Options>& options = {}) const;

  Work all_reduce(const Tensor& tensor, ReduceOp op = ReduceOp::SUM, bool async_op = false) const;
  Work broadcast(const Tensor& tensor, int src, bool async_op = false) const;
  Work all_gather(TensorList outputs, const Tensor& input, bool async_op = false) const;
  /// `output` has the ranks' inputs along its first dimension, joined or stacked.
  Work all_gather_into_tensor(const Tensor& output, const Tensor& input,
                              bool async_op = false) const;
  Work reduce_scatter(const Tensor& output, TensorList inputs, ReduceOp op = ReduceOp::SUM,
                      bool async_op = false) const;
  Work reduce_scatter_tensor(const Tensor& output, const Tensor& input, ReduceOp op = ReduceOp::SUM,
                             bool async_op = false) const;
  Work all_to_all(TensorList outputs, TensorList inputs, bool async_op = false) const;
  /// Splits both along their first dimension: without sizes, equally.
  Work all_to_all_single(const Tensor& output, const Tensor& input,
                         IntArrayRef output_split_sizes = {}, IntArrayRef input_split_sizes = {},
                         bool async_op = false) const;
  /// Of the processes. It does not wait for their devices.
  Work barrier(bool async_op = false) const;

  /// Sends and receives are independent of collectives. Those of one pair and tag match in order,
  /// and a send is done only once it is received. Without `src`, any rank may send.
  Work isend(const Tensor& tensor, int dst, int tag = 0) const;
  Work irecv(const Tensor& tensor, std::optional<int> src = {}, int tag = 0) const;
  void send(const Tensor& tensor, int dst, int tag = 0) const { isend(tensor, dst, tag).wait(); }
  /// Returns the sender.
  int recv(const Tensor& tensor, std::optional<int> src = {}, int tag = 0) const;

  bool operator==(const ProcessGroup&) const = default;
  /// Internal.
  detail::Group& state() const { return *group_; }

 private:
  std::shared_ptr<detail::Group> group_;
};

/// Joins the job that a launcher has started, and returns the group of all its ranks. Without a
/// launcher that is this process alone, and MPI is not needed. Throws SetupError if MPI is missing.
ProcessGroup init_process_group(const Options& options = {});
bool is_initialized();
/// The group of all ranks. Throws unless it is initialized.
ProcessGroup world();
/// This process's number among the job's on its machine, by which to choose a device. Nothing if
/// a launcher does not say.
std::optional<int> get_node_local_rank();
/// Waits for the group's operations, and ends it on this rank. Ending the world ends every group,
/// after which init_process_group may be called again.
void destroy_process_group(const std::optional<ProcessGroup>& group = {});

}  // namespace distributed
}  // namespace tenon
