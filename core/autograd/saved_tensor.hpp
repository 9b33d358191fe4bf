#pragma once

#include "autograd/history.hpp"

namespace tenon::detail {

/// A value that a node needs for backward. It holds the memory but not the tensor, whose history
/// may come to include the node.
class SavedTensor {
 public:
  /// Throws for an inference tensor.
  void save(std::string_view op, const Tensor& tensor) {
    if (tensor.is_inference()) {
      fail(
          "{}: an inference tensor cannot be saved for backward. Use a clone() of it that was made "
          "outside inference mode.",
          op);
    }
    value_ = is_number(tensor) ? tensor : make_alias(tensor);
    version_ = current_version();
  }

  /// Throws if the memory was written since. `name` is the op's name for the value.
  void check(std::string_view op, std::string_view name) const {
    if (value_.defined() && current_version() != version_) {
      fail(
          "backward of {}: its {} ({} {}) was changed in place after it was saved. Change a "
          "clone() of it, or use the op that does not work in place.",
          op, name, value_.dtype(), value_.sizes());
    }
  }

  const Tensor& value() const { return value_; }

  /// The value as the output that `edge` names, for a backward pass that is itself recorded.
  Tensor with_history(Edge edge) const {
    if (!value_.defined() || !edge.node) {
      return value_;
    }
    Tensor alias = make_alias(value_);
    set_history(alias, std::move(edge));
    return alias;
  }

 private:
  uint32_t current_version() const {
    return is_number(value_) ? 0 : impl(value_).storage->version.load(std::memory_order_relaxed);
  }

  Tensor value_;
  uint32_t version_ = 0;
};

}  // namespace tenon::detail
