// Follows the examples of a batch through a call for per-sample gradients, to refuse an op that
// makes one depend on another. It knows how far apart they lie in each storage, and so sees through
// views. Where it cannot tell, it forgets them and refuses nothing.
#pragma once

#include <unordered_map>

#include "dispatch/op.hpp"
#include "tensor/tensor_impl.hpp"

namespace tenon::detail {

class ExampleTracker {
 public:
  /// A layer with a rule has taken `inputs`, and given `result` the examples in dimension 0.
  void note_layer(std::string_view name, TensorList inputs, const Tensor& result);
  /// Any other call has been made.
  void note(const Call& call);

 private:
  struct Mark {
    StorageRef storage;
    /// From one example to the next, in elements.
    int64_t stride = 0;
    /// If not empty: the op that has combined all examples into these values, as a loss does.
    std::string_view combined_by;
  };

  /// The dimension of a tensor that runs through the examples, and the indices that each one has.
  struct Place {
    int64_t dim;
    int64_t indices;
  };

  const Mark* mark_of(const Tensor& tensor) const;
  std::optional<Place> place_in(const Tensor& tensor) const;
  void mark(const Tensor& tensor, int64_t stride, std::string_view combined_by = {});

  std::unordered_map<const Storage*, Mark> marks_;
  size_t next_pruning_ = 16;
};

}  // namespace tenon::detail
