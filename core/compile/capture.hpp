// Recording one run of a function. The run is real: it gives eager's results whatever comes of the
// recording, so nothing ever has to be run twice.
#pragma once

#include <memory>
#include <string>
#include <tenon/error.hpp>

#include "graph/graph.hpp"

namespace tenon::detail {

/// Its message is the reason, as in "it calls backward()".
class NotCapturable : public Error {
 public:
  using Error::Error;
};

/// What is guarded of a tensor.
struct TensorFacts {
  DeviceState* device = nullptr;  ///< null for an undefined tensor, of which the rest means nothing
  DType dtype = kFloat32;
  Dims sizes;
  Dims strides;
  bool requires_grad = false;
  bool inference = false;
  /// Set if the graph depends on where in its storage the tensor lies.
  std::optional<int64_t> offset;
};

/// A tensor from outside that the function was given or has reached.
struct Source {
  TensorFacts facts;
  /// Not null for one that the caller does not pass: the function has reached it by itself.
  std::shared_ptr<const Tensor> held;
  /// Not -1 for the grad() of an earlier source.
  int32_t grad_of = -1;
  /// Among the inputs of `finish`, an earlier one that is the same handle, or -1.
  int32_t same_as = -1;
  /// An earlier source whose gradient goes to the same place, or -1.
  int32_t shares_history_with = -1;
  /// Whether the function itself asks autograd.grad for its gradient. It must then have no hook,
  /// and no history outside the graph may lead to it, so the others must be leaves.
  bool is_target = false;
  bool must_be_leaf = false;
  /// Its place in Graph::inputs, unless it is undefined.
  int32_t input = -1;
};

/// What a result of the function is.
struct Returned {
  int32_t source = -1;  ///< that very tensor, or else
  int32_t output = -1;  ///< one of Graph::outputs, or else an undefined tensor
  bool requires_grad = false;
  bool inference = false;
  /// Set if it is only a view of that, which autograd follows. The offset is from that one's.
  std::optional<View> part;
};

struct Captured {
  /// The inputs of `finish` in order, and then those that the function reached by itself.
  std::vector<Source> sources;
  std::vector<Returned> results;
  /// If a result requires grad, it goes on into the backward pass: its last inputs are then the
  /// gradients of such outputs, and its last outputs those of the `differentiated` sources.
  Graph graph;
  size_t forward_nodes = 0;
  size_t forward_inputs = 0;
  size_t forward_outputs = 0;
  std::vector<int32_t> differentiated;
  /// For each output that requires grad, whether another was computed from it.
  std::vector<bool> is_used;
};

/// Records this thread's ops from its construction to `finish`, or to its end.
class Capture {
 public:
  /// Throws NotCapturable if there is an `obstacle`.
  Capture();
  ~Capture();
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;

  /// Why this thread can neither capture nor run a graph now, as in "it is called inside vmap".
  /// Empty if it can.
  static std::string_view obstacle();
  /// Whether this thread is recording. A compiled function then just calls its own, and so becomes
  /// part of the outer graph.
  static bool is_running();
  /// Makes the `finish` of this thread's capture throw, if it has one.
  static void give_up(std::string_view reason);

  /// `inputs` are the tensors that later calls will pass, which need not be known before the run.
  /// Throws NotCapturable.
  Captured finish(TensorList inputs, TensorList results);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tenon::detail
