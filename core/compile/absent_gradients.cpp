#include "compile/absent_gradients.hpp"

namespace tenon::detail {
namespace {

/// What a buffer's values come from, as bits. With none, or kFromAbsent alone, they are zeros.
using Origins = uint8_t;
constexpr Origins kFromGiven = 1;
constexpr Origins kFromAbsent = 2;
/// Anything else that need not be zero.
constexpr Origins kFromOthers = 4;

GraphCall zeroing(const View& view) {
  return {.op = find_op(TENON_OP_FILL), .dtype = view.dtype, .attrs = {0.0}, .outputs = {view}};
}

bool is_zeroing(const GraphCall& node) {
  return node.op->id == TENON_OP_FILL && borrowed(node.attrs)[0].scalar().to<double>() == 0;
}

/// Whether the node gives zeros if its operands from absent gradients are. A built-in derivative is
/// linear, but a custom one with several results may add something to a gradient, say.
bool keeps_zeros(const GraphCall& node, const std::vector<Origins>& origins) {
  const auto is_zero = [&](size_t slot) {
    const auto* view = std::get_if<View>(&node.inputs[slot]);
    return view != nullptr ? (origins[view->buffer] & ~kFromAbsent) == 0
                           : std::get<Scalar>(node.inputs[slot]).to<double>() == 0;
  };
  const Op& op = *node.op;
  if (op.family != Family::elementwise || !op.has_kernels() ||
      std::string_view(op.name).ends_with("_backward")) {
    return true;
  }
  switch (op.id) {
    case TENON_OP_COPY:
    case TENON_OP_NEG:
    case TENON_OP_MUL:
      return true;
    case TENON_OP_DIV:
      return is_zero(0);
    case TENON_OP_ADD:
    case TENON_OP_SUB:
      return is_zero(0) && is_zero(1);
    case TENON_OP_WHERE:
      return is_zero(1) && is_zero(2);
    default:
      return false;
  }
}

}  // namespace

std::vector<bool> drop_absent_gradients(Graph& backward, const std::vector<bool>& is_given) {
  std::vector<Origins> origins;
  for (const Buffer& buffer : backward.buffers) {
    origins.push_back(buffer.role == Buffer::Role::temporary ? 0 : kFromOthers);
  }
  std::vector<GraphCall> nodes;
  const size_t saved = backward.inputs.size() - is_given.size();
  for (size_t i = is_given.size(); i-- > 0;) {
    const BufferId id = backward.inputs[saved + i].buffer;
    origins[id] = is_given[i] ? kFromGiven : kFromAbsent;
    if (!is_given[i]) {
      Buffer& buffer = backward.buffers[id];
      buffer.role = Buffer::Role::temporary;
      backward.inputs.erase(backward.inputs.begin() + static_cast<ptrdiff_t>(saved + i));
      if (buffer.bytes() != 0) {
        nodes.push_back(
            zeroing({id, buffer.dtype, buffer.shape, contiguous_strides(buffer.shape)}));
      }
    }
  }
  for (const GraphCall& node : backward.nodes) {
    Origins from = 0;
    bool reads_zeros = false;
    for_each_read(node, [&](const View& view) {
      from |= origins[view.buffer];
      reads_zeros = reads_zeros || origins[view.buffer] == kFromAbsent;
    });
    if (reads_zeros && (from & kFromGiven) == 0 && keeps_zeros(node, origins)) {
      from = kFromAbsent;
    } else {
      from |= is_zeroing(node) ? 0 : kFromOthers;
      nodes.push_back(node);
    }
    for (const View& view : node.outputs) {
      origins[view.buffer] |= from;
      if (from == kFromAbsent && product(view.sizes) != 0) {
        nodes.push_back(zeroing(view));
      }
    }
  }
  backward.nodes = std::move(nodes);
  const auto is_absent = [&](const View& view) {
    return (origins[view.buffer] & (kFromAbsent | kFromGiven)) == kFromAbsent;
  };
  std::vector<bool> stays;
  for (const View& view : backward.outputs) {
    stays.push_back(!is_absent(view));
  }
  std::erase_if(backward.outputs, is_absent);
  return stays;
}

}  // namespace tenon::detail
