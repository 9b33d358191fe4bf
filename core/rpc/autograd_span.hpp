// One worker's part of a distributed autograd context.
#pragma once

#include <set>

#include "autograd/node.hpp"
#include "rpc/functions.hpp"

namespace tenon::detail {

/// The tensors that require grad in one message.
struct Crossing {
  int sender = 0;
  uint64_t id = 0;
  /// Above that of every crossing which its tensors can depend on. 0: there is none.
  int64_t level = 0;
};

/// A gradient on its way back to one of those.
struct Returning {
  Crossing crossing;
  int64_t index;
  Tensor gradient;
};

class AutogradSpan {
 public:
  explicit AutogradSpan(int64_t number) : id(number) {}

  /// Before tensors leave, and after they have arrived.
  Crossing record_sending(int own_rank, TensorList tensors);
  void record_arrival(const Crossing& crossing, TensorList tensors);

  /// Runs this worker's graph backwards. It keeps its leaves' gradients, and returns those of the
  /// tensors that came from elsewhere.
  std::vector<Returning> propagate(std::span<const Edge> roots, std::vector<Tensor> seeds);
  std::vector<Returning> propagate(std::vector<Returning> returned);
  Tensor gradient_of(const Tensor& leaf);

  /// Runs `tell`, which sends the context to `worker`, unless it has ended. end() waits for that.
  bool share_with(int worker, const std::function<void()>& tell);
  /// Returns the workers that it was shared with.
  std::set<int> end();

  const int64_t id;

 private:
  struct Total {
    NodeRef leaf;
    Tensor gradient;
  };

  std::mutex mutex_;
  bool ended_ = false;
  int64_t level_ = 0;
  std::set<int> workers_;
  std::map<uint64_t, std::vector<Edge>> sent_;
  std::map<const Node*, Total> totals_;
};

/// The one that this thread's calls are recorded in, or null.
std::shared_ptr<AutogradSpan>& current_span();

/// Makes it another for a scope.
class InSpan {
 public:
  explicit InSpan(const std::shared_ptr<AutogradSpan>& span)
      : outer_(std::exchange(current_span(), span)) {}
  ~InSpan() { current_span() = std::move(outer_); }
  InSpan(const InSpan&) = delete;
  InSpan& operator=(const InSpan&) = delete;

 private:
  std::shared_ptr<AutogradSpan> outer_;
};

/// Throws ValueError unless this worker knows the context.
void check_context(const std::string& caller, int64_t context_id);

/// Runs `step` with the context's gradients as the parameters' own, one at a time in the process.
/// If the context has not come to this worker, they have none.
void step_in_context(int64_t context_id, TensorList parameters, const std::function<void()>& step);

}  // namespace tenon::detail
