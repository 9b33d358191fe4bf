#include "autograd/checkpoint.hpp"

#include <mutex>

#include "autograd/saved_tensor.hpp"

namespace tenon::detail {

[[gnu::tls_model("initial-exec")]] constinit thread_local Checkpoint* current_checkpoint = nullptr;

constinit thread_local int checkpoint_suspensions = 0;

class Checkpoint : public std::enable_shared_from_this<Checkpoint> {
 public:
  Checkpoint(std::function<void()> replay, TensorList inputs) : replay_(std::move(replay)) {
    for (const Tensor& input : inputs) {
      if (input.defined()) {
        inputs_.emplace_back().hold(input);
      }
    }
  }

  void run(const std::function<void()>& forward) {
    const ScopedValue inside(current_checkpoint, this);
    forward();
    is_complete_ = true;
    // A backward pass inside `forward` may have left some.
    values_.clear();
  }

  uint32_t note(const Tensor& value) {
    if (is_replaying_) {
      values_.emplace_back().hold(value);
      return 0;
    }
    expected_.push_back({all_exposed(value).sizes(), value.dtype(), impl(value).batch});
    return static_cast<uint32_t>(expected_.size());
  }

  Tensor take(size_t index, std::string_view op) {
    const std::scoped_lock lock(mutex_);
    if (index >= values_.size() || !values_[index].value().defined()) {
      replay();
    }
    const SavedTensor taken = std::exchange(values_[index], {});
    taken.check(op, "saved tensor");
    // A vmap inside the function had another level when it ran again.
    Tensor value = all_exposed(taken.value());
    for (const BatchDim& dim : dims_of(expected_[index].batch)) {
      value = hidden(value, dim.level);
    }
    return value;
  }

 private:
  struct Description {
    Dims shape;
    DType dtype;
    BatchRef batch;
  };

  void replay() {
    for (const SavedTensor& input : inputs_) {
      input.check("checkpoint", "input");
    }
    const ScopedValue inside(current_checkpoint, this);
    const ScopedValue replaying(is_replaying_, true);
    const ScopedValue recording(thread_state.layers, thread_state.layers | kAutogradLayer);
    const ScopedValue as_at_first(checkpoint_suspensions, 0);
    const OutsideVmaps outside;
    values_.clear();
    try {
      replay_();
      check_values();
    } catch (...) {
      values_.clear();
      throw;
    }
  }

  void check_values() const {
    constexpr std::string_view kAdvice = "It has to run the same ops both times.";
    if (values_.size() < expected_.size() || (is_complete_ && values_.size() > expected_.size())) {
      fail("checkpoint: the function saved {} tensors for backward, and {} when it ran again. {}",
           expected_.size(), values_.size(), kAdvice);
    }
    for (size_t i = 0; i < expected_.size(); ++i) {
      const Tensor value = all_exposed(values_[i].value());
      if (value.sizes() != expected_[i].shape || value.dtype() != expected_[i].dtype) {
        fail("checkpoint: the function saved {} {} for backward, and {} {} when it ran again. {}",
             expected_[i].dtype, IntArrayRef(expected_[i].shape), value.dtype(), value.sizes(),
             kAdvice);
      }
    }
  }

  std::function<void()> replay_;
  std::vector<SavedTensor> inputs_;
  std::vector<Description> expected_;
  bool is_complete_ = false;
  /// Guards the rest, as several threads may run backward through one graph.
  std::mutex mutex_;
  bool is_replaying_ = false;
  std::vector<SavedTensor> values_;
};

uint32_t defer_to_checkpoint(const Tensor& value, CheckpointRef& checkpoint) {
  // Holding a parameter costs nothing, and lets its node notice a change before backward.
  const Tensor& root = impl(value).base.defined() ? impl(value).base : value;
  if (is_number(value) || (root.requires_grad() && root.is_leaf())) {
    return 0;
  }
  const uint32_t slot = current_checkpoint->note(value);
  if (slot != 0) {
    checkpoint = current_checkpoint->shared_from_this();
  }
  return slot;
}

Tensor recomputed(Checkpoint& checkpoint, uint32_t slot, std::string_view op) {
  return checkpoint.take(slot - 1, op);
}

void run_in_checkpoint(const std::function<void()>& forward, std::function<void()> replay,
                       TensorList inputs) {
  std::make_shared<Checkpoint>(std::move(replay), inputs)->run(forward);
}

}  // namespace tenon::detail
