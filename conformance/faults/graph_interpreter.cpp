// The extension "tenon.graph" for `reference`, whose buffers are addresses: it claims every op that
// has a kernel, and calls those in order.
#include <tenon/extensions/graph.h>

#include <algorithm>
#include <cstring>
#include <span>
#include <tenon/sdk/kernel.hpp>

#include "faults/fault.hpp"

namespace tenon::faults {
namespace {

const TenonKernel* kernel_for(const TenonCall& call) {
  const auto found = std::ranges::find_if(good().kernels, [&](const TenonKernel& kernel) {
    return kernel.op == call.op && (kernel.dtypes & TENON_DTYPE(call.dtype)) != 0;
  });
  return found != good().kernels.end() ? &*found : nullptr;
}

/// A copy of a node, which has no pointers into itself.
class KeptNode {
 public:
  explicit KeptNode(const TenonNode& node)
      : call_(*node.call),
        arguments_(call_),
        attrs_(call_.attrs, call_.attrs + call_.attr_count),
        values_(node.values, node.values + call_.input_count + call_.output_count) {
    for (uint32_t i = 0; i < values_.size(); ++i) {
      const TenonTensor* tensor =
          i < call_.input_count ? call_.inputs[i] : call_.outputs[i - call_.input_count];
      tensors_.push_back(tensor != nullptr ? *tensor : TenonTensor());
      views_.push_back(tensor != nullptr ? sdk::View::of(*tensor) : sdk::View());
    }
  }

  TenonStatus run(const std::vector<void*>& addresses) const {
    std::vector<TenonTensor> tensors = tensors_;
    std::vector<const TenonTensor*> operands;
    for (size_t i = 0; i < tensors.size(); ++i) {
      DLTensor& dl = tensors[i].dl;
      dl.shape = const_cast<int64_t*>(views_[i].shape.data());
      dl.strides = const_cast<int64_t*>(views_[i].strides.data());
      if (dl.ndim > 0) {
        dl.data = values_[i] >= 0 ? addresses[values_[i]] : arguments_.input_view(i).buffer;
      }
      operands.push_back(dl.ndim > 0 ? &tensors[i] : nullptr);
    }
    std::vector<TenonAttr> attrs = attrs_;
    for (size_t i = 0; i < attrs.size(); ++i) {
      if (attrs[i].kind == TENON_ATTR_INTS) {
        attrs[i].as.ints = arguments_.list(i).data();
      }
    }
    TenonCall call = call_;
    call.inputs = operands.data();
    call.outputs = operands.data() + call.input_count;
    call.attrs = attrs.data();
    const TenonStatus status = kernel_for(call)->run(&call);
    return status == TENON_OK ? status : host().fail(status, call.op_name);
  }

 private:
  TenonCall call_;
  sdk::Arguments arguments_;
  std::vector<TenonAttr> attrs_;
  std::vector<int32_t> values_;
  std::vector<TenonTensor> tensors_;
  std::vector<sdk::View> views_;
};

struct Interpreted {
  std::vector<KeptNode> nodes;
  std::vector<int64_t> intermediate_bytes;
};

template <uint32_t kLastOp>
TenonStatus claim_every_kernel(TenonDevice*, const TenonGraph* graph, int32_t* answers) {
  for (uint32_t i = 0; i < graph->node_count; ++i) {
    const TenonCall& call = *graph->nodes[i]->call;
    answers[i] = call.op <= kLastOp && kernel_for(call) != nullptr ? 1 : TENON_CLAIM_PIECES;
  }
  return TENON_OK;
}

TenonStatus keep_nodes(TenonDevice*, const TenonGraph* graph, void** executable) {
  auto* const made = new Interpreted;
  for (const TenonNode* node : std::span(graph->nodes, graph->node_count)) {
    made->nodes.emplace_back(*node);
  }
  for (uint32_t i = graph->input_count + graph->output_count; i < graph->value_count; ++i) {
    const TenonValue& value = *graph->values[i];
    int64_t& bytes = made->intermediate_bytes.emplace_back(sdk::element_size(value.dtype));
    std::for_each_n(value.shape, value.rank, [&](int64_t size) { bytes *= size; });
  }
  *executable = made;
  return TENON_OK;
}

TenonStatus interpret_nodes(const TenonCall* call) {
  const auto& executable = *static_cast<const Interpreted*>(call->plan);
  std::vector<void*> addresses;
  for (const auto operands :
       {std::span(call->inputs, call->input_count), std::span(call->outputs, call->output_count)}) {
    for (const TenonTensor* operand : operands) {
      if (reinterpret_cast<uintptr_t>(addresses.emplace_back(tenon_data(operand))) % 64 != 0) {
        return host().fail(TENON_FAILED, "the host gave an operand that is not aligned");
      }
    }
  }
  for (const int64_t bytes : executable.intermediate_bytes) {
    void* buffer = nullptr;
    uint64_t offset = 0;
    if (const TenonStatus status = call->workspace(call, bytes, &buffer, &offset)) {
      return status;
    }
    addresses.push_back(static_cast<char*>(buffer) + offset);
  }
  for (const KeptNode& node : executable.nodes) {
    if (const TenonStatus status = node.run(addresses)) {
      return status;
    }
  }
  return TENON_OK;
}

TenonStatus interpret_and_overrun(const TenonCall* call) {
  const TenonTensor& output = *call->outputs[0];
  const int64_t bytes = tenon_numel(&output) * sdk::element_size(output.dtype);
  if (bytes % 64 != 0) {
    static_cast<char*>(tenon_data(&output))[bytes] = 0;
  }
  return interpret_nodes(call);
}

template <TenonStatus (*kRun)(const TenonCall*), uint32_t kLastOp = UINT32_MAX>
void add_interpreter() {
  static constexpr TenonGraphTable kTable = {
      TENON_GRAPH_TABLE_HEADER, .claim = claim_every_kernel<kLastOp>, .compile = keep_nodes,
      .run = kRun,
      .release = [](TenonDevice*, void* made) { delete static_cast<Interpreted*>(made); }};
  replace_extension(&kTable.header);
}

const Registration interpreter_faults = {
    {.name = "graph_is_interpreted",
     .flags = "--op subgraphs",
     .kind = Kind::correct,
     .install = add_interpreter<interpret_nodes>},
    {.name = "graph_has_only_primitives",
     .flags = "--op subgraphs",
     .kind = Kind::correct,
     .install = add_interpreter<interpret_nodes, TENON_OP_MATMUL>},
    {.name = "graph_writes_past_an_output",
     .flags = "--op subgraphs --dtype float32",
     .message = "wrote outside its output 0",
     .install = add_interpreter<interpret_and_overrun>,
     .control = "graph_is_interpreted"},
};

}  // namespace
}  // namespace tenon::faults
