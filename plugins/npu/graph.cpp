// The extension "tenon.graph": which nodes the chip takes, and how they become steps.
#include <optional>

#include "device.hpp"
#include "executable.hpp"

namespace tenon::npu {
namespace {

/// Moving a value is all that a copy, or an activation by itself, needs of a plan.
constexpr Operation kMove{simulation::copy};

/// What prepares the op's step, or null if the chip has nothing for it.
const Operation* operation_for(const TenonGraph& graph, uint32_t op, uint32_t dtype) {
  if (op == TENON_OP_COPY || is_activation(op, dtype)) {
    return &kMove;
  }
  const uint32_t ruled_out = TENON_KERNEL_REDUCED_PRECISION & ~graph.allowed;
  for (const TenonKernel& kernel : kernels()) {
    if (kernel.op == op && (kernel.dtypes & TENON_DTYPE(dtype)) != 0 &&
        (kernel.flags & ruled_out) == 0) {
      return static_cast<const Operation*>(kernel.user_data);
    }
  }
  return nullptr;
}

/// The fused ops whose pieces are a few elementwise steps.
bool is_worth_breaking_up(uint32_t op) {
  return op == TENON_OP_NEG || op == TENON_OP_ABS || op == TENON_OP_MINIMUM ||
         op == TENON_OP_RELU || op == TENON_OP_RELU_BACKWARD || op == TENON_OP_GELU_BACKWARD ||
         op == TENON_OP_GELU_TANH_BACKWARD || op == TENON_OP_SILU_BACKWARD;
}

/// An update in place of what comes from outside, which a kernel does without the host's copy.
bool is_lone_update(const TenonGraph& graph, const TenonNode& node) {
  const std::span inputs(node.values, node.call->input_count);
  return (graph.values[node.values[inputs.size()]]->flags & TENON_VALUE_COPIED) != 0 &&
         std::ranges::all_of(
             inputs, [&](int32_t value) { return value < 0 || graph.values[value]->writer < 0; });
}

void claim(TenonDevice*, const TenonGraph* graph, int32_t* answers) {
  for (uint32_t i = 0; i < graph->node_count; ++i) {
    const TenonNode& node = *graph->nodes[i];
    const uint32_t op = node.call->op;
    // Sorting stands for the work that such chips leave to a control processor.
    if (op == TENON_OP_SORT || is_lone_update(*graph, node)) {
      continue;
    }
    if (operation_for(*graph, op, node.call->dtype) != nullptr) {
      answers[i] = 1;
    } else if (is_worth_breaking_up(op)) {
      answers[i] = TENON_CLAIM_PIECES;
    }
  }
}

/// `values` has the call's inputs, then its outputs.
Step step_for(const TenonGraph& graph, TenonCall call, const int32_t* values) {
  const auto operand = [&](const TenonTensor* tensor) -> Step::Operand {
    const int32_t value = *values++;
    if (tensor == nullptr) {
      return {};
    }
    return {value, View::of(*tensor), is_scalar(*tensor) ? scalar_bytes(*tensor) : 0};
  };
  Step step{.name = call.op_name, .activation = is_activation(call.op, call.dtype) ? call.op : 0};
  for (const TenonTensor* input : std::span(call.inputs, call.input_count)) {
    step.inputs.push_back(operand(input));
  }
  for (const TenonTensor* output : std::span(call.outputs, call.output_count)) {
    step.outputs.push_back(operand(output));
  }
  call.user_data = const_cast<Operation*>(operation_for(graph, call.op, call.dtype));
  void* plan = nullptr;
  prepare(&call, &plan);
  step.plan.reset(static_cast<Plan*>(plan));
  return step;
}

/// An elementwise node that is all that reads a result, and takes its elements in order.
struct Follower {
  uint32_t index;
  const TenonNode& node;
  uint32_t input;  ///< the one that is the result

  int32_t result() const { return node.values[node.call->input_count]; }
};

bool is_in_order(const TenonTensor& tensor) {
  return (tensor.flags & TENON_TENSOR_CONTIGUOUS) != 0 && !is_scalar(tensor);
}

std::optional<Follower> follower_of(const TenonGraph& graph, int32_t value, int64_t numel) {
  const TenonValue& read = *graph.values[value];
  if (static_cast<uint32_t>(value) < graph.input_count + graph.output_count ||
      read.reader_count != 1) {
    return std::nullopt;
  }
  const TenonNode& node = *graph.nodes[read.readers[0]];
  const std::span inputs(node.values, node.call->input_count);
  const auto input = static_cast<uint32_t>(std::ranges::find(inputs, value) - inputs.begin());
  const TenonTensor& tensor = *node.call->inputs[input];
  if (std::ranges::count(inputs, value) != 1 || !is_in_order(tensor) ||
      tenon_numel(&tensor) != numel || !is_in_order(*node.call->outputs[0])) {
    return std::nullopt;
  }
  return Follower{read.readers[0], node, input};
}

/// The other operand of a sum, as one dimension, if it adds the same to each row of `columns`.
std::optional<TenonTensor> bias_of(const Follower& sum, int64_t columns) {
  if (sum.node.call->op != TENON_OP_ADD) {
    return std::nullopt;
  }
  TenonTensor bias = *sum.node.call->inputs[1 - sum.input];
  for (; bias.dl.ndim > 1; --bias.dl.ndim, ++bias.dl.shape, ++bias.dl.strides) {
    if (*bias.dl.shape > 1 && *bias.dl.strides != 0) {
      return std::nullopt;
    }
  }
  return !is_scalar(bias) && *bias.dl.shape == columns ? std::optional(bias) : std::nullopt;
}

/// The step of a product, with what it can take in of the nodes after it, which it adds to `nodes`.
Step fused_step(const TenonGraph& graph, std::vector<uint32_t>& nodes) {
  const TenonNode& product = *graph.nodes[nodes[0]];
  TenonCall call = *product.call;
  std::vector<const TenonTensor*> inputs(call.inputs, call.inputs + call.input_count);
  std::vector<int32_t> values(product.values, product.values + call.input_count + 1);
  const TenonTensor& out = *call.outputs[0];
  const auto next = [&] { return follower_of(graph, values.back(), tenon_numel(&out)); };

  std::optional<TenonTensor> bias;
  if (const std::optional<Follower> sum = next();
      sum && call.op == TENON_OP_MATMUL && out.dl.ndim == 2) {
    bias = bias_of(*sum, out.dl.shape[1]);
    if (bias) {
      inputs.push_back(&*bias);
      values = {values[0], values[1], sum->node.values[1 - sum->input], sum->result()};
      call.op = TENON_OP_MATMUL_BIAS;
      call.input_count = 3;
      call.inputs = inputs.data();
      nodes.push_back(sum->index);
    }
  }
  uint32_t activation = 0;
  if (const std::optional<Follower> last = next();
      last && is_activation(last->node.call->op, call.dtype)) {
    activation = last->node.call->op;
    values.back() = last->result();
    nodes.push_back(last->index);
  }
  Step step = step_for(graph, call, values.data());
  step.activation = activation;
  return step;
}

void compile(TenonDevice*, const TenonGraph* graph, void** executable) {
  // A step runs in the turn of its last node, when all that it reads is there.
  std::vector<Step> steps(graph->node_count);
  std::vector<bool> is_taken(graph->node_count);
  for (uint32_t i = 0; i < graph->node_count; ++i) {
    if (is_taken[i]) {
      continue;
    }
    const TenonCall& call = *graph->nodes[i]->call;
    const bool is_product = (call.op == TENON_OP_MATMUL || call.op == TENON_OP_MATMUL_BIAS ||
                             call.op == TENON_OP_CONVOLUTION) &&
                            sdk::is_float(call.dtype) && is_in_order(*call.outputs[0]);
    std::vector<uint32_t> nodes = {i};
    Step step =
        is_product ? fused_step(*graph, nodes) : step_for(*graph, call, graph->nodes[i]->values);
    // The sum of two products is the follower of both.
    if (std::ranges::any_of(nodes, [&](uint32_t node) { return is_taken[node]; })) {
      nodes = {i};
      step = step_for(*graph, call, graph->nodes[i]->values);
    }
    for (const uint32_t node : nodes) {
      is_taken[node] = true;
    }
    steps[nodes.back()] = std::move(step);
  }
  const size_t fused = std::erase_if(steps, [](const Step& step) { return !step.plan; });
  *executable = new Executable(*graph, std::move(steps));
  ops_fused += fused;
  ++executables_compiled;
}

void submit(const TenonCall* call) {
  std::vector<Buffer*> buffers;
  for (const auto operands :
       {std::span(call->inputs, call->input_count), std::span(call->outputs, call->output_count)}) {
    for (const TenonTensor* operand : operands) {
      if (!buffers.emplace_back(static_cast<Buffer*>(operand->dl.data))
               ->is_whole(View::of(*operand))) {
        throw Failure(TENON_FAILED, "an operand is not a whole buffer");
      }
    }
  }
  call->device->queue.defer(*call->stream, call->op_name,
                            [device = call->device, bound = std::move(buffers),
                             executable = static_cast<const Executable*>(call->plan)] {
                              executable->execute(*device, bound);
                            });
}

void release(TenonDevice*, void* executable) {
  delete static_cast<Executable*>(executable);
  ++executables_released;
}

}  // namespace

constinit const TenonGraphTable kGraphTable = {
    TENON_GRAPH_TABLE_HEADER,    .claim = sdk::guarded<claim>, .compile = sdk::guarded<compile>,
    .run = sdk::guarded<submit>, .release = release,
};

}  // namespace tenon::npu
