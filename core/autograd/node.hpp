// The graph that backward walks. Nodes point at the nodes of their inputs, and never at tensors
// that point back, so a graph goes when its last result does.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "tensor/tensor_impl.hpp"

namespace tenon::detail {

class Hooks;
class Node;

/// Shared ownership of a Node.
class NodeRef {
 public:
  NodeRef() = default;
  /// Takes over one reference.
  explicit NodeRef(GraphNode* node) : node_(node) {}
  static NodeRef share(GraphNode* node) {
    if (node != nullptr) {
      node->references.fetch_add(1, std::memory_order_relaxed);
    }
    return NodeRef(node);
  }
  NodeRef(const NodeRef& other) : NodeRef(share(other.node_)) {}
  NodeRef(NodeRef&& other) noexcept : node_(other.leak()) {}
  NodeRef& operator=(NodeRef other) noexcept {
    std::swap(node_, other.node_);
    return *this;
  }
  ~NodeRef() {
    if (node_ != nullptr) {
      release(node_);
    }
  }

  explicit operator bool() const { return node_ != nullptr; }
  Node* get() const;
  Node* operator->() const { return get(); }
  /// Hands the reference to the caller.
  GraphNode* leak() { return std::exchange(node_, nullptr); }

 private:
  GraphNode* node_ = nullptr;
};

/// Where a gradient goes. Without a node, nowhere.
struct Edge {
  NodeRef node;
  uint32_t output = 0;
};

/// How a value changes in one call of jvp.
struct Tangent {
  int64_t level;
  Tensor value;
};

/// One output of a node. Its gradient is brought to this shape, batch, dtype and device.
struct OutputInfo {
  Dims shape;
  BatchRef batch;
  DType dtype = kFloat32;
  DeviceState* device = nullptr;
  /// The stream that made it. Null on a synchronous device.
  StreamState* stream = nullptr;
  /// After retain_grad(): the accumulator that gets the gradient too.
  NodeRef retained;
  /// After register_hook(). They stay with this value when the tensor is changed in place.
  std::shared_ptr<Hooks> hooks;
  std::vector<Tangent> tangents;
  /// Whether other outputs of the node were computed from it, and their gradients pass it by.
  bool is_bypassed = false;

  void describe(const Tensor& tensor) {
    shape = tensor.sizes();
    batch = impl(tensor).batch;
    dtype = tensor.dtype();
    device = impl(tensor).device;
    stream = device->asynchronous ? &device->current_stream() : nullptr;
  }
};

/// One node's turn in a backward pass.
struct BackwardStep {
  /// One for each output. At least one is defined, and the node may take them.
  std::span<Tensor> gradients;
  /// One for each edge: whether its gradient is asked for, and the place for it.
  std::span<const uint8_t> wanted;
  std::span<Tensor> results;
  bool keeps_graph;
};

class Node : public GraphNode {
 public:
  virtual std::string name() const = 0;
  /// Throws if `apply` is bound to fail, so that backward can refuse before it changes anything.
  virtual void check() {}
  virtual void apply(const BackwardStep& step) = 0;

  /// These point into the derived class, and do not change once the node is shared.
  std::span<const Edge> edges;
  std::span<OutputInfo> outputs;
  bool is_accumulator = false;
  /// Whether it keeps a parameter's per-sample gradients.
  bool is_sink = false;
  /// Whether it stands for an argument of a transform whose function is still running.
  bool is_argument = false;
  /// Whether it is there for its tangents alone, and leads to nothing that takes a gradient.
  bool forward_only = false;
};

inline Node* NodeRef::get() const { return static_cast<Node*>(node_); }

}  // namespace tenon::detail
