// Turns what this thread's ops do into nodes of a graph.
#pragma once

#include <map>
#include <set>
#include <string>
#include <tenon/error.hpp>
#include <unordered_map>
#include <unordered_set>

#include "graph/graph.hpp"

namespace tenon::detail {

/// What a run throws if a tensor does not hold the value that the function once read from it.
/// Nothing has been changed or drawn by then.
class ValueChanged : public Error {
 public:
  using Error::Error;
};

/// Records from its construction to its end. Each storage is a buffer. One from outside is an input
/// buffer as a whole, and no entry of Graph::inputs is made for it.
class Recording final : public Recorder {
 public:
  /// A tensor that is older than the recording.
  struct Reached {
    Tensor tensor;
    /// Defined if the function got it, or an undefined one, as this tensor's grad().
    Tensor owner;
  };

  /// It adds buffers and draws to the graph, but keeps the nodes apart.
  explicit Recording(Graph& graph);
  ~Recording();
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;

  /// From now on no op runs, so new tensors hold nothing, and giving up throws.
  void run_dry() { is_dry_ = true; }
  /// A tensor over a new storage that stands for a buffer which the graph already has.
  Tensor stand_in(const View& view);
  /// Gives up if the tensor's memory is unknown.
  View view_of(const Tensor& tensor);
  /// Gives up if the program has used streams or events since the recording began.
  void check_streams();

  void route(const Job& job) override;
  void transfer(const Call& call) override;
  void meet(const Tensor& tensor) override;
  void allocated(const Tensor& tensor) override;
  void uploaded(const Tensor& target, const void* values) override;
  void read(const Tensor& tensor) override;
  void pin_offset(const Tensor& tensor) override;
  void read_grad(const Tensor& owner, const Tensor& gradient) override;
  void drew(const Generator& generator, uint64_t count, uint64_t seed, uint64_t offset) override;
  void met_complex(std::string_view op) override;
  void give_up(std::string_view reason) override;

  std::vector<GraphCall> nodes;
  std::vector<Reached> reached;
  /// The buffers whose tensors must lie at the same offsets in every run.
  std::set<BufferId> pinned;
  /// Empty unless it has given up.
  std::string failure;

 private:
  struct Known {
    /// Held, so that no other storage can take its address.
    StorageRef storage;
    BufferId buffer = 0;
  };

  BufferId add_buffer(const Tensor& tensor, Buffer buffer);
  void add_node(const Call& call, DType dtype);
  void forget_dead_storages();
  bool is_outside(BufferId buffer) const;

  Graph& graph_;
  const ScopedValue<uint32_t> number_;
  const ScopedValue<Recorder*> installed_;
  const uint64_t earlier_stream_calls_;
  bool is_dry_ = false;
  std::unordered_map<const Storage*, Known> storages_;
  std::unordered_set<const TensorImpl*> met_;
  std::unordered_set<const TensorImpl*> owners_;
  std::map<std::pair<int64_t, int64_t>, int32_t> draws_;
  /// The buffers whose values can differ from run to run, and the inputs that have been written.
  std::unordered_set<BufferId> varying_;
  std::unordered_set<BufferId> changed_;
  int64_t bytes_since_sweep_ = 0;
};

}  // namespace tenon::detail
