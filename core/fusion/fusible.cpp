#include "fusion/fusible.hpp"

#include "schedule/compiler.hpp"

namespace tenon::detail {
namespace {

bool is_among(uint32_t id, std::initializer_list<uint32_t> ids) {
  return std::ranges::count(ids, id) != 0;
}

const TenonCompileTable* table_for(const Graph& graph, const GraphCall& node) {
  return node.op == nullptr || !node.op->has_kernels() || can_fail(node)
             ? nullptr
             : compile_table(graph.device_of(node).source);
}

}  // namespace

bool is_fusible(const Graph& graph, const GraphCall& node) {
  const TenonCompileTable* table = table_for(graph, node);
  if (table == nullptr) {
    return false;
  }
  const auto supports = [&](uint32_t op, DType dtype) {
    return table->supports(op, static_cast<uint32_t>(dtype)) != 0;
  };
  bool takes_operands = true;
  for_each_view(node, [&](const View& view) {
    takes_operands = takes_operands && view.dtype == graph.buffers[view.buffer].dtype &&
                     supports(TENON_OP_COPY, view.dtype) &&
                     supports(TENON_OP_COPY, widened(view.dtype));
  });
  const Op& op = *node.op;
  if (is_among(op.id, {TENON_OP_COPY, TENON_OP_FILL, TENON_OP_IOTA, TENON_OP_REDUCE})) {
    return takes_operands;
  }
  return takes_operands && op.family == Family::elementwise && op.attrs.empty() &&
         op.outputs.size() == 1 && supports(TENON_OP_COPY, widened(node.dtype)) &&
         supports(op.id, widened(node.dtype));
}

bool may_dissolve(const Graph& graph, const GraphCall& node) {
  // The backward ops of norms sum rows and columns in one pass, which a formula cannot.
  return table_for(graph, node) != nullptr && node.op->kind == OpKind::fused &&
         (node.op->family == Family::elementwise || node.op->family == Family::along_dim ||
          is_among(node.op->id,
                   {TENON_OP_LAYER_NORM, TENON_OP_RMS_NORM, TENON_OP_BATCH_NORM_INFERENCE}));
}

bool is_costly(const GraphCall& node) {
  if (node.op->id == TENON_OP_POW) {
    const auto* exponent = std::get_if<Scalar>(&node.inputs[1]);
    return exponent == nullptr || (exponent->to<double>() != 2 && exponent->to<double>() != 3);
  }
  return is_among(node.op->id, {TENON_OP_FMOD, TENON_OP_ATAN2, TENON_OP_SIN, TENON_OP_COS});
}

}  // namespace tenon::detail
