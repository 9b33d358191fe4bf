#pragma once

#include "autograd/checkpoint.hpp"
#include "autograd/history.hpp"

namespace tenon::detail {

/// A value that a node needs for backward. It holds the memory but not the tensor, whose history
/// may come to include the node.
class SavedTensor {
 public:
  /// Throws for an inference tensor. Inside a checkpoint it may hold only a slot() of it, and then
  /// sets `checkpoint`, which all of a node's values share.
  void save(std::string_view op, const Tensor& tensor, CheckpointRef& checkpoint) {
    if (tensor.is_inference()) {
      fail(
          "{}: an inference tensor cannot be saved for backward. Use a clone() of it that was made "
          "outside inference mode.",
          op);
    }
    if (current_checkpoint != nullptr) [[unlikely]] {
      slot_ = defer_to_checkpoint(tensor, checkpoint);
      if (slot_ != 0) {
        value_ = {};
        return;
      }
    }
    hold(tensor);
  }

  void hold(const Tensor& tensor) {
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
  /// Not 0 if the value has to be recomputed.
  uint32_t slot() const { return slot_; }

 private:
  uint32_t current_version() const {
    return is_number(value_) ? 0 : impl(value_).storage->version.load(std::memory_order_relaxed);
  }

  Tensor value_;
  uint32_t version_ = 0;
  uint32_t slot_ = 0;
};

[[noreturn]] inline void throw_freed_graph(std::string_view node) {
  fail(
      "backward of {}: an earlier backward has freed what this graph saved. Pass retain_graph to "
      "that one to go through the graph again.",
      node);
}

/// A saved value as the output that `edge` names, for a backward pass that is itself recorded.
inline Tensor with_history(const Tensor& value, Edge edge) {
  if (!value.defined() || !edge.node) {
    return value;
  }
  Tensor alias = make_alias(value);
  set_history(alias, std::move(edge));
  return alias;
}

}  // namespace tenon::detail
