#pragma once

#include <mutex>

#include "autograd/node.hpp"

namespace tenon::detail {

/// The end of the graph at a leaf. It holds the leaf's grad(), laid out as the leaf is.
class Accumulator final : public Node {
 public:
  explicit Accumulator(const Tensor& leaf);

  std::string name() const override { return "AccumulateGrad"; }
  void apply(const BackwardStep& step) override { add(std::move(step.gradients[0])); }
  void add(Tensor gradient);
  /// Whether it was made for a tensor of this shape, layout, dtype and device.
  bool suits(const Tensor& leaf) const;
  Tensor total();
  void set_total(Tensor gradient);
  /// The leaf's grad_sample().
  Tensor samples();
  void set_samples(Tensor gradients);

  /// Off while the leaf does not require grad.
  std::atomic<bool> enabled = true;
  /// They see the total after each addition. Set it while no backward pass is running.
  std::shared_ptr<Hooks> after_adding;

 private:
  OutputInfo output_;
  Dims strides_;
  /// Held through the ops of `add`, and so not by `total`, which a callback on them may call.
  std::mutex adding_;
  std::mutex mutex_;
  Tensor total_;
  Tensor samples_;
};

/// A leaf's own accumulator, or the one that retain_grad() adds. Makes it if there is none.
Accumulator& ensure_accumulator(const Tensor& tensor);

}  // namespace tenon::detail
