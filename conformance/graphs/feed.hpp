// The inputs of a program, which asks for each as it needs it.
#pragma once

#include <tenon/tensor.hpp>
#include <vector>

#include "cases/case.hpp"

namespace tenon::conformance {

struct InputSpec {
  DType dtype = kFloat32;
  Shape shape;
  /// Its values are uniform from `low` to `high`, and multiples of `step` unless that is 0.
  double low = 0;
  double high = 0;
  double step = 0;
  bool requires_grad = false;
};

/// An input has the same layout in every round, and other values.
class Feed {
 public:
  /// Makes the inputs that `specs` has. It adds those that the program asks for beyond them.
  Feed(std::vector<InputSpec>& specs, uint64_t seed, int round);

  Tensor next(const InputSpec& spec);
  const std::vector<Tensor>& tensors() const { return tensors_; }
  /// All of each one's memory, with the gaps between its elements.
  const std::vector<Tensor>& memories() const { return memories_; }

 private:
  void add(const InputSpec& spec);

  std::vector<InputSpec>& specs_;
  uint64_t seed_;
  int round_;
  size_t given_ = 0;
  std::vector<Tensor> tensors_;
  std::vector<Tensor> memories_;
};

}  // namespace tenon::conformance
