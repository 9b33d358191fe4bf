#pragma once

#include <memory>
#include <optional>
#include <string>
#include <tenon/tensor.hpp>
#include <vector>

namespace tenon {

/// Whether ops on this thread are recorded for backward.
bool is_grad_enabled();
bool is_inference_mode_enabled();

/// Turns recording on or off, on this thread, for a scope. In inference mode it stays off.
class AutoGradMode {
 public:
  explicit AutoGradMode(bool enabled);
  ~AutoGradMode();
  AutoGradMode(const AutoGradMode&) = delete;
  AutoGradMode& operator=(const AutoGradMode&) = delete;

 private:
  bool was_enabled_;
};

struct NoGradGuard : AutoGradMode {
  NoGradGuard() : AutoGradMode(false) {}
};

/// Inference mode, on this thread, for a scope. Nothing is recorded, and:
///  1. Tensors made in it are inference tensors, except that a view keeps its input's kind.
///  2. Every op is allowed in it.
///  3. An inference tensor cannot be saved for backward, nor changed in place outside the mode.
class InferenceMode {
 public:
  explicit InferenceMode(bool enabled = true);
  ~InferenceMode();
  InferenceMode(const InferenceMode&) = delete;
  InferenceMode& operator=(const InferenceMode&) = delete;

 private:
  bool was_enabled_;
  bool grad_was_enabled_;
};

namespace autograd {

/// A node of the graph, for inspection. It keeps the graph below it alive.
class GradFn {
 public:
  virtual ~GradFn() = default;
  /// "MulBackward", after the op or custom function that was recorded, or "AccumulateGrad".
  virtual std::string name() const = 0;
  /// For each input: the node that its gradient goes to, or null, and which output of it.
  virtual std::vector<std::pair<std::shared_ptr<GradFn>, int64_t>> next_functions() const = 0;
  /// The same for all handles to one node.
  virtual const void* identity() const = 0;
};

/// Adds the gradients of `tensors` to the grad() of the leaves that they were computed from.
/// `grad_tensors` weights them; an entry may be left out for a tensor of one element. The graph
/// frees what it saved unless `retain_graph`, which defaults to `create_graph`. With
/// `create_graph` the gradients can be differentiated in turn. With `inputs`, only those get a
/// gradient, leaves or not.
void backward(TensorList tensors, TensorList grad_tensors = {},
              std::optional<bool> retain_graph = {}, bool create_graph = false,
              TensorList inputs = {});

/// Returns the gradients with respect to `inputs`, and changes no grad(). An input that the
/// outputs do not depend on is an error, or with `allow_unused` gets an undefined tensor.
std::vector<Tensor> grad(TensorList outputs, TensorList inputs, TensorList grad_outputs = {},
                         std::optional<bool> retain_graph = {}, bool create_graph = false,
                         bool allow_unused = false);

}  // namespace autograd
}  // namespace tenon
