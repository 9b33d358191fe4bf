// Faults of the extension "tenon.graph", around npu's.
#include <tenon/extensions/graph.h>

#include <algorithm>
#include <atomic>
#include <deque>
#include <span>
#include <tenon/sdk/dtypes.hpp>
#include <thread>

#include "faults/runtime_parts.hpp"

namespace tenon::faults {
namespace {

const TenonGraphTable* good_graphs = nullptr;

/// What the host will get, which starts as the good table.
TenonGraphTable& broken_graphs() {
  static TenonGraphTable table = {TENON_GRAPH_TABLE_HEADER};
  good_graphs = reinterpret_cast<const TenonGraphTable*>(replace_extension(&table.header));
  return table = *good_graphs;
}

/// A node of which a fault can change any part.
struct NodeCopy {
  explicit NodeCopy(const TenonNode& original)
      : node(original),
        call(*original.call),
        values(original.values, original.values + call.input_count + call.output_count) {
    for (const TenonTensor* input : std::span(call.inputs, call.input_count)) {
      inputs.push_back(input != nullptr ? &tensors.emplace_back(*input) : nullptr);
    }
    call.inputs = inputs.data();
    node.call = &call;
    node.values = values.data();
  }

  TenonNode node;
  TenonCall call;
  std::vector<int32_t> values;
  std::deque<TenonTensor> tensors;
  std::vector<const TenonTensor*> inputs;
};

template <void (*kChange)(NodeCopy& node)>
void compile_changed() {
  broken_graphs().compile = [](TenonDevice* device, const TenonGraph* given, void** executable) {
    std::deque<NodeCopy> copies;
    std::vector<const TenonNode*> nodes;
    for (const TenonNode* node : std::span(given->nodes, given->node_count)) {
      kChange(copies.emplace_back(*node));
      nodes.push_back(&copies.back().node);
    }
    TenonGraph graph = *given;
    graph.nodes = nodes.data();
    return good_graphs->compile(device, &graph, executable);
  };
}

/// Where that stays inside the value.
void drop_view_offsets(NodeCopy& node) {
  for (TenonTensor& input : node.tensors) {
    if (std::ranges::all_of(std::span(input.dl.strides, input.dl.ndim),
                            [](int64_t stride) { return stride >= 0; })) {
      input.dl.byte_offset = 0;
    }
  }
}

void swap_difference(NodeCopy& node) {
  if (node.call.op == TENON_OP_SUB) {
    std::swap(node.inputs[0], node.inputs[1]);
    std::swap(node.values[0], node.values[1]);
  }
}

void take_silu_for_gelu(NodeCopy& node) {
  node.call.op = node.call.op == TENON_OP_GELU ? TENON_OP_SILU : node.call.op;
}

void take_log_softmax_backward(NodeCopy& node) {
  if (node.call.op == TENON_OP_SOFTMAX_BACKWARD) {
    node.call.op = TENON_OP_LOG_SOFTMAX_BACKWARD;
  }
}

void forget_node_name(NodeCopy& node) { node.call.op_name = "a node"; }

/// A buffer that the host knows nothing of, and that is never released.
TenonTensor private_twin(TenonDevice* device, TenonTensor like) {
  const TenonAllocation request{.struct_size = sizeof request,
                                .bytes = like.buffer_bytes,
                                .alignment = 64,
                                .dtype = like.dtype,
                                .rank = static_cast<uint32_t>(like.dl.ndim),
                                .shape = like.dl.shape};
  good().allocator.allocate(device, &request, &like.dl.data);
  return like;
}

/// As if a fusion had taken in a value that something outside reads.
void lose_first_of_several_outputs() {
  broken_graphs().run = [](const TenonCall* given) {
    TenonCall call = *given;
    std::vector<const TenonTensor*> outputs(call.outputs, call.outputs + call.output_count);
    const TenonTensor twin = private_twin(call.device, *outputs[0]);
    outputs[0] = outputs.size() > 1 ? &twin : outputs[0];
    call.outputs = outputs.data();
    return good_graphs->run(&call);
  };
}

void use_input_as_scratch() {
  broken_graphs().run = [](const TenonCall* call) {
    static constexpr int64_t kLeftOver = 0x01010101;
    const TenonStatus status = good_graphs->run(call);
    const TenonTensor& input = *call->inputs[0];
    good().allocator.upload(call->device, call->stream, input.dl.data, 0, &kLeftOver,
                            sdk::element_size(input.dtype));
    return status;
  };
}

/// Takes the last input for a weight, and packs it once.
void keep_last_input() {
  static auto& packed = *new Notes<void*>;
  TenonGraphTable& table = broken_graphs();
  table.run = [](const TenonCall* given) {
    TenonCall call = *given;
    std::vector<const TenonTensor*> inputs(call.inputs, call.inputs + call.input_count);
    TenonTensor last = *inputs.back();
    if (!packed.get(call.plan)) {
      packed.set(call.plan, private_twin(call.device, last).dl.data);
      good().allocator.copy(call.device, call.stream, *packed.get(call.plan), 0, last.dl.data, 0,
                            tenon_numel(&last) * sdk::element_size(last.dtype));
    }
    last.dl.data = *packed.get(call.plan);
    inputs.back() = &last;
    call.inputs = inputs.data();
    return good_graphs->run(&call);
  };
  table.release = [](TenonDevice* device, void* executable) {
    packed.erase(executable);
    good_graphs->release(device, executable);
  };
}

/// Binds an executable to the stream of its first run, and drops the work of any other.
void bind_to_first_stream() {
  static auto& streams = *new Notes<TenonStream*>;
  TenonGraphTable& table = broken_graphs();
  table.run = [](const TenonCall* call) -> TenonStatus {
    streams.set(call->plan, streams.get(call->plan).value_or(call->stream));
    return streams.get(call->plan) == call->stream ? good_graphs->run(call) : TENON_OK;
  };
  table.release = [](TenonDevice* device, void* executable) {
    streams.erase(executable);
    good_graphs->release(device, executable);
  };
}

/// As a driver whose context is current on one thread only.
void bind_to_first_thread() {
  broken_graphs().run = [](const TenonCall* call) -> TenonStatus {
    static const std::thread::id first = std::this_thread::get_id();
    return first == std::this_thread::get_id() ? good_graphs->run(call) : TENON_OK;
  };
}

/// Every third run leaves the lowest bit of its last output's first element set otherwise.
void vary_a_bit() {
  broken_graphs().run = [](const TenonCall* call) {
    static std::atomic<int> runs = 0;
    const TenonStatus status = good_graphs->run(call);
    const TenonTensor& output = *call->outputs[call->output_count - 1];
    if (output.dtype == TENON_FLOAT32 && ++runs % 3 == 0) {
      uint32_t bits = 0;
      good().allocator.download(call->device, call->stream, &bits, output.dl.data, 0, sizeof bits);
      good().device.stream_synchronize(call->device, call->stream);
      bits ^= 1;
      good().allocator.upload(call->device, call->stream, output.dl.data, 0, &bits, sizeof bits);
      good().device.stream_synchronize(call->device, call->stream);
    }
    return status;
  };
}

/// Changes each answer that claims a node.
template <int32_t (*kAnswer)(uint32_t node)>
void answer_otherwise() {
  broken_graphs().claim = [](TenonDevice* device, const TenonGraph* graph, int32_t* answers) {
    const TenonStatus status = good_graphs->claim(device, graph, answers);
    for (uint32_t i = 0; i < graph->node_count; ++i) {
      answers[i] = answers[i] > 0 ? kAnswer(i) : answers[i];
    }
    return status;
  };
}

int32_t no_such_answer(uint32_t) { return -7; }
int32_t no_claim(uint32_t) { return TENON_CLAIM_NONE; }
int32_t tangled_groups(uint32_t node) { return static_cast<int32_t>(node * 7 % 11 % 4); }

constexpr std::string_view kGraphFlags = "--op subgraphs --dtype float32";

Fault graph_fault(std::string_view name, std::string_view message, void (*install)(),
                  Kind kind = Kind::mistake, std::string_view flags = kGraphFlags) {
  return {name, flags, message, "npu", kind, install};
}

const Registration graph_faults = {
    graph_fault("graph_drops_offsets", "GRAPH-1: in the first run",
                compile_changed<drop_view_offsets>),
    graph_fault("graph_swaps_operands", "GRAPH-1: in the first run",
                compile_changed<swap_difference>),
    graph_fault("graph_fuses_wrong_activation", "GRAPH-1: in the first run",
                compile_changed<take_silu_for_gelu>),
    graph_fault("graph_has_wrong_gradient", "GRAPH-1: in the first run, the gradient of",
                compile_changed<take_log_softmax_backward>),
    graph_fault("graph_forgets_op_name", "GRAPH-1: expected TENON_BAD_INDEX and the name",
                compile_changed<forget_node_name>),
    graph_fault("graph_gives_bad_answer", "`claim` answered -7", answer_otherwise<no_such_answer>),
    graph_fault("graph_gives_no_executable", "gave no executable (GRAPH-2)",
                [] { broken_graphs().compile = [](auto...) -> TenonStatus { return TENON_OK; }; }),
    graph_fault(
        "graph_declines_to_run", "a subgraph on faulty:0: busy",
        [] { broken_graphs().run = [](auto) { return host().fail(TENON_DECLINED, "busy"); }; }),
    graph_fault("graph_loses_an_output", "did not write element 0", lose_first_of_several_outputs),
    graph_fault("graph_uses_input_as_scratch", "changed its input 0", use_input_as_scratch),
    graph_fault("graph_keeps_an_input", "GRAPH-4: with new values", keep_last_input),
    graph_fault("graph_binds_a_stream", "GRAPH-4: with several runs queued", bind_to_first_stream,
                Kind::mistake, "--case model.subgraphs.float32.streams"),
    graph_fault("graph_binds_a_thread", "GRAPH-4: on several threads", bind_to_first_thread,
                Kind::mistake, "--case model.subgraphs.float32.threads"),
    graph_fault("graph_varies_a_bit", "gave other bits than the first", vary_a_bit, Kind::mistake,
                "--case model.subgraphs.float32.same_bits"),

    graph_fault("graph_has_tangled_groups", "", answer_otherwise<tangled_groups>, Kind::correct),
    graph_fault(
        "graph_declines_some", "",
        [] {
          broken_graphs().compile = [](auto* device, const TenonGraph* graph, void** executable) {
            return graph->node_count % 3 == 0 ? host().fail(TENON_DECLINED, "not this one")
                                              : good_graphs->compile(device, graph, executable);
          };
        },
        Kind::correct),
    graph_fault("graph_claims_nothing", "", answer_otherwise<no_claim>, Kind::fixture),
};

}  // namespace
}  // namespace tenon::faults
