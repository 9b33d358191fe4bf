#include "autograd/accumulator.hpp"

#include <tenon/operators.hpp>

#include "autograd/hooks.hpp"

namespace tenon::detail {

Accumulator::Accumulator(const Tensor& leaf)
    : strides_(dense_strides(leaf.sizes(), memory_order(leaf.sizes(), leaf.strides()))) {
  output_.describe(leaf);
  outputs = {&output_, 1};
  is_accumulator = true;
}

void Accumulator::add(Tensor gradient) {
  if (!enabled.load(std::memory_order_relaxed)) {
    return;
  }
  const bool records = is_on(kAutogradLayer);
  std::unique_lock lock(adding_);
  const Tensor sum = total();
  if (sum.defined() && records) {
    set_total(sum + gradient);
  } else if (sum.defined()) {
    sum.add_(gradient);
  } else if (!records && !gradient.requires_grad() && !gradient.is_inference() &&
             same_strides(gradient.sizes(), gradient.strides(), strides_) &&
             take_sole_ownership(gradient)) {
    set_total(std::move(gradient));
  } else {
    // Someone else can see this memory, and later passes add to the total in place.
    set_total(allocate(*output_.device, output_.dtype, output_.shape, strides_).copy_(gradient));
  }
  lock.unlock();
  if (after_adding) [[unlikely]] {
    Tensor seen = total();
    after_adding->run(seen);
  }
}

bool Accumulator::suits(const Tensor& leaf) const {
  return leaf.sizes() == output_.shape && leaf.dtype() == output_.dtype &&
         impl(leaf).device == output_.device &&
         same_strides(leaf.sizes(), leaf.strides(), strides_);
}

Tensor Accumulator::total() {
  const std::scoped_lock lock(mutex_);
  return total_;
}

void Accumulator::set_total(Tensor gradient) {
  const std::scoped_lock lock(mutex_);
  std::swap(total_, gradient);
}

Tensor Accumulator::samples() {
  const std::scoped_lock lock(mutex_);
  return samples_;
}

void Accumulator::set_samples(Tensor gradients) {
  const std::scoped_lock lock(mutex_);
  std::swap(samples_, gradients);
}

}  // namespace tenon::detail
