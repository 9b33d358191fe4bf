// A captured function: calls of ops on strided views of buffers, in order.
//
// It lies below autograd, autocast, vmap and the composites. Views are no nodes, only the strides
// of operands, and each call is as a kernel would get it (see Job): promoted by explicit copies,
// broadcast by strides of 0, never empty, and on real dtypes.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <tenon/generator.hpp>
#include <variant>
#include <vector>

#include "dispatch/op.hpp"
#include "tensor/tensor_impl.hpp"

namespace tenon::detail {

using BufferId = uint32_t;

struct Buffer {
  enum class Role : uint8_t {
    temporary,  ///< starts with nothing in particular. An output may keep it alive.
    input,      ///< the caller's memory, from the lowest element of the inputs that lie in it
    constant,   ///< holds `value`. No node writes it, and no output lies in it.
  };

  Role role = Role::temporary;
  DeviceState* device = nullptr;
  /// The array that it is, in row-major order. That of an input with gaps is a line.
  DType dtype = kFloat32;
  Dims shape;
  /// Contiguous from the start of its storage, with that dtype and shape.
  Tensor value;

  int64_t bytes() const { return product(shape) * element_size(dtype); }
};

/// Its dtype is its buffer's, unless one of them carries the other or the program has viewed the
/// bytes as another. Only a graph's inputs and outputs can be empty, complex or float8.
struct View {
  BufferId buffer = 0;
  DType dtype = kFloat32;
  Dims sizes;
  Dims strides;
  int64_t offset = 0;
};

/// The same elements at the same indices.
bool operator==(const View& a, const View& b);

/// An absent input, a number, or a tensor.
using Argument = std::variant<std::monostate, Scalar, View>;
using Attribute = std::variant<std::monostate, int64_t, double, std::vector<int64_t>>;

/// What a node that is no op does: a fused kernel, a plugin's executable, or a check of a value.
class Task {
 public:
  virtual ~Task() = default;
  virtual std::string name() const = 0;
  /// The node's inputs and then its outputs, of which it may read any and write a part.
  virtual void run(std::span<const Tensor> operands) const = 0;
};

struct GraphCall {
  /// An op with kernels, or `transfer`. Null for a task, which has only views as inputs.
  const Op* op = nullptr;
  DType dtype = kFloat32;  ///< T
  std::vector<Argument> inputs;
  std::vector<Attribute> attrs;
  /// Each overlaps no other operand, or is exactly an input that the op lets it be.
  std::vector<View> outputs;
  /// See ThreadState::blamed.
  const char* blamed = nullptr;
  /// For random_bits: which of the graph's draws gives its seed and offset.
  int32_t draw = -1;
  std::shared_ptr<const Task> task;
};

/// Each run takes `count` counters from the generator.
struct Draw {
  Generator generator;
  uint64_t count = 0;
};

struct Graph {
  std::vector<Buffer> buffers;
  /// Several share a buffer if they overlap. Each input buffer has at least one.
  std::vector<View> inputs;
  std::vector<GraphCall> nodes;
  std::vector<View> outputs;
  std::vector<Draw> draws;
  /// The first op that had a complex operand before it became calls on pairs, if any.
  std::string_view complex_op;

  /// A new temporary, as a view of all of it with these dense strides.
  View add_temporary(DeviceState& device, DType dtype, IntArrayRef sizes, IntArrayRef strides);
  DeviceState& device_of(const GraphCall& node) const;
};

/// Calls `visit` with each input of a GraphCall that is a view.
template <class Node, class Visit>
void for_each_read(Node& node, Visit visit) {
  for (auto& input : node.inputs) {
    if (auto* view = std::get_if<View>(&input)) {
      visit(*view);
    }
  }
}

/// The same, and then with each output.
template <class Node, class Visit>
void for_each_view(Node& node, Visit visit) {
  for_each_read(node, visit);
  for (auto& output : node.outputs) {
    visit(output);
  }
}

/// Whether the view is every byte of its buffer, once.
bool covers_buffer(const Graph& graph, const View& view);

/// Whether the two may have a byte in common.
bool may_overlap(const View& a, const View& b);

/// The array that a dense layout's memory is.
Dims shape_in_memory_order(IntArrayRef sizes, IntArrayRef strides);

/// Whether an output is one of the inputs.
bool works_in_place(const GraphCall& node);

/// Whether it must run even if nothing reads its outputs: it is a task without any, or reports a
/// bad index or a division by zero.
bool can_fail(const GraphCall& node);

/// For each node, the earlier ones that it must follow, in rising order.
std::vector<std::vector<uint32_t>> dependences(const Graph& graph);

/// Attributes that borrow from `attrs`.
std::vector<Attr> borrowed(const std::vector<Attribute>& attrs);

/// One line for each node.
std::string to_string(const Graph& graph);

}  // namespace tenon::detail
