// Backward passes and optimizer steps across RPC: see docs/rpc.md.
#pragma once

#include <tenon/optim.hpp>
#include <tenon/rpc.hpp>

namespace tenon {
namespace detail {
class AutogradSpan;
}

namespace distributed {
namespace autograd {

/// While it lives, the calls that this thread makes, and those that they make, are recorded under
/// its id. Its graph and gradients go with it, on every worker.
class Context {
 public:
  Context();
  ~Context();
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  int64_t id() const;

 private:
  std::shared_ptr<detail::AutogradSpan> span_;
};

/// Adds the gradients of `roots`, which have one element each, to the context's on every worker
/// that took part. No grad() changes. An id that this worker does not know throws ValueError.
void backward(int64_t context_id, TensorList roots);

/// The context's gradient for each of this worker's `leaves`, or an undefined tensor.
std::vector<Tensor> get_gradients(int64_t context_id, TensorList leaves);

}  // namespace autograd

/// An optimizer on each worker that owns some of the parameters.
class DistributedOptimizer {
 public:
  /// `options` are those of SGD, Adam or AdamW.
  DistributedOptimizer(const std::vector<rpc::RRef>& parameters,
                       const optim::OptimizerOptions& options);

  /// Steps with the context's gradients. A worker takes one step at a time.
  void step(int64_t context_id) const;

 private:
  std::vector<rpc::RRef> optimizers_;
};

}  // namespace distributed
}  // namespace tenon
