// Training one model on many ranks, each with its own share of the data.
#pragma once

#include <tenon/distributed.hpp>
#include <tenon/nn/module.hpp>

namespace tenon {
namespace distributed {

struct DataParallelOptions {
  /// By default, the world.
  std::optional<ProcessGroup> process_group;
  /// Whether a forward pass that follows a training step starts from rank 0's buffers.
  bool broadcast_buffers = true;
  /// Whether a parameter may get no gradient on some ranks. If it gets none on any, it keeps the
  /// one that it had.
  bool find_unused_parameters = false;
  double bucket_cap_mb = 25;
};

/// The indices of a data set that one rank visits. The ranks' shares are equally long: the last
/// ones repeat the first indices, or with `drop_last` some are left out.
struct DistributedSampler {
  int64_t dataset_size;
  int num_replicas = world().size();
  int rank = world().rank();
  bool shuffle = true;
  uint64_t seed = 0;
  bool drop_last = false;

  int64_t size() const;
  /// Each epoch has another order, which is the same on all ranks.
  std::vector<int64_t> indices(uint64_t epoch = 0) const;
};

}  // namespace distributed

namespace detail {

class Reducer;

/// What DistributedDataParallel does, for a model of any kind. While it lives, backward() after a
/// forward pass averages the parameters' gradients over the ranks.
class GradientAverager {
 public:
  /// Checks that all ranks have the same tensors, and gives them rank 0's values.
  GradientAverager(const nn::Named<Tensor>& parameters, TensorList buffers,
                   const distributed::DataParallelOptions& options = {});

  void before_forward(TensorList buffers) const;
  void after_forward(TensorList outputs) const;

  /// While it is off, the gradients of forward passes only add up on their own rank.
  bool syncs() const;
  void set_syncs(bool on) const;

 private:
  std::shared_ptr<Reducer> reducer_;
};

}  // namespace detail

namespace nn {

/// Wraps a module that is already on its device, and gives it rank 0's values. backward() then
/// averages its gradients over the ranks. Its state dict has the prefix `module.`.
template <class Impl>
class DistributedDataParallel : public Module {
 public:
  explicit DistributedDataParallel(const ModuleHolder<Impl>& wrapped,
                                   const distributed::DataParallelOptions& options = {})
      : module(register_module("module", wrapped)),
        averager_(wrapped->named_parameters(), wrapped->buffers(), options) {}

  template <class... Args>
  auto forward(Args&&... args) {
    averager_.before_forward(module->buffers());
    auto result = module(std::forward<Args>(args)...);
    if constexpr (std::is_same_v<decltype(result), Tensor>) {
      averager_.after_forward({result});
    }
    return result;
  }
  template <class... Args>
  auto operator()(Args&&... args) {
    return Module::call(*this, std::forward<Args>(args)...);
  }

  /// Until the result goes, forward passes lead to no averaging.
  [[nodiscard]] std::shared_ptr<void> no_sync() const {
    const bool before = averager_.syncs();
    averager_.set_syncs(false);
    return {nullptr, [averager = averager_, before](void*) { averager.set_syncs(before); }};
  }

  const ModuleHolder<Impl> module;

 private:
  detail::GradientAverager averager_;
};

}  // namespace nn
}  // namespace tenon
