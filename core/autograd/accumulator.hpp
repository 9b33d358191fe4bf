#pragma once

#include <mutex>

#include "autograd/node.hpp"

namespace tenon::detail {

/// The end of the graph at a leaf. It holds the leaf's grad(), laid out as the leaf is.
class Accumulator final : public Node {
 public:
  explicit Accumulator(const Tensor& leaf);

  void apply(const BackwardStep& step) override { add(std::move(step.gradients[0])); }
  void add(Tensor gradient);
  Tensor total();
  void set_total(Tensor gradient);

  /// Off while the leaf does not require grad.
  std::atomic<bool> enabled = true;

 private:
  OutputInfo output_;
  Dims strides_;
  std::mutex mutex_;
  Tensor total_;
};

}  // namespace tenon::detail
