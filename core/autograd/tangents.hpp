// Forward mode. A tangent is worked out as its op is recorded, and belongs to the node's output, so
// it follows writes, views and saved values just as a gradient's path does. A node that no backward
// pass can want keeps nothing else, and goes with its tensor.
#pragma once

#include <functional>
#include <vector>

#include "autograd/node.hpp"

namespace tenon::detail {

/// Whether this thread is inside a jvp.
[[gnu::tls_model("initial-exec")]] extern constinit thread_local bool in_forward_mode;

/// There, turning grad mode off sets this. Ops are still recorded, for their tangents alone.
extern constinit thread_local bool skips_history;

/// Turns grad mode on or off for this thread.
void set_grad_mode(bool enabled);

/// From a tangent for each input to one for each output. One that is zero is undefined.
using TangentRule = std::function<std::vector<Tensor>(const std::vector<Tensor>&)>;

/// A jvp whose function this thread is running.
class RunningJvp {
 public:
  RunningJvp();
  ~RunningJvp();
  RunningJvp(const RunningJvp&) = delete;
  RunningJvp& operator=(const RunningJvp&) = delete;

  Tensor tangent_of(const Edge& edge) const;
  void attach(const Edge& edge, Tensor tangent);

  /// A tensor with no history, perhaps one from outside, has had a tangent written into it. It
  /// loses its node when the outermost jvp ends.
  static void note_write(const Tensor& root);

  /// Whether the output has a tangent in any that is running.
  static bool follows(const OutputInfo& output);
  /// Gives the node its tangents in each. The rule's own ops are followed by the outer ones only.
  static void propagate(std::span<const Edge> inputs, const NodeRef& node, const TangentRule& rule);

 private:
  const int64_t level_;
  RunningJvp* const outer_;
  const ScopedValue<bool> mode_{in_forward_mode, true};
  /// Those whose tangent has a history, which may lead back to them.
  std::vector<Edge> to_clear_;
  std::vector<Tensor> written_;
};

/// Whether a backward pass could want the gradient of any of them.
bool needs_history(std::span<const Edge> edges);

/// A node for `tensor` that only holds its tangents.
NodeRef make_tangent_holder(const Tensor& tensor);

}  // namespace tenon::detail
