/* "tenon.graph": it claims add, mul and relu, and keeps the values between them in a workspace. */
#include "plain.h"

typedef struct {
  int32_t value; /* -1 for a scalar */
  float scalar;
  Layout layout;
} Operand;

typedef struct {
  uint32_t op;
  int64_t length;
  Operand a, b, out;
  int64_t start; /* of its result in the workspace, unless that is an output */
} Node;

typedef struct {
  uint32_t node_count, value_count;
  int64_t workspace_length;
  Node nodes[];
} Executable;

static TenonStatus claim(TenonDevice* device, const TenonGraph* graph, int32_t* answers) {
  for (uint32_t i = 0; i < graph->node_count; ++i) {
    const TenonCall* call = graph->nodes[i]->call;
    if (call->op == TENON_OP_MATMUL_BIAS) {
      answers[i] = TENON_CLAIM_PIECES;
    } else if (call->dtype == TENON_FLOAT32) {
      answers[i] =
          call->op == TENON_OP_ADD || call->op == TENON_OP_MUL || call->op == TENON_OP_RELU;
    }
  }
  return TENON_OK;
}

static Operand operand_of(const TenonTensor* tensor, int32_t value) {
  Operand operand = {.value = value, .layout = layout_of(tensor)};
  if (value < 0) {
    operand.scalar = *(const float*)tenon_data(tensor);
  }
  return operand;
}

/* Whether the values and the nodes say the same of each other. */
static int is_consistent(const TenonGraph* graph) {
  int agree = 1;
  for (int32_t v = 0; v < (int32_t)graph->value_count; ++v) {
    const TenonValue* value = graph->values[v];
    agree &= (value->writer < 0) == (v < (int32_t)graph->input_count);
    agree &= (value->elements != NULL) == ((value->flags & TENON_VALUE_CONSTANT) != 0);
    agree &= value->dtype == TENON_FLOAT32 && value->shape[value->rank - 1] > 0;
    for (uint32_t i = 0; i < value->reader_count; ++i) {
      const TenonNode* reader = graph->nodes[value->readers[i]];
      agree &= reader->values[0] == v || reader->values[reader->call->input_count - 1] == v;
    }
  }
  return agree;
}

static TenonStatus compile(TenonDevice* device, const TenonGraph* graph, void** made) {
  if (!is_consistent(graph)) {
    return host->fail(TENON_FAILED, "the subgraph contradicts itself");
  }
  Executable* executable = calloc(1, sizeof *executable + graph->node_count * sizeof(Node));
  if (executable == NULL) {
    return host->fail(TENON_OUT_OF_MEMORY, "calloc failed");
  }
  executable->node_count = graph->node_count;
  executable->value_count = graph->value_count;
  for (uint32_t i = 0; i < graph->node_count; ++i) {
    const TenonCall* call = graph->nodes[i]->call;
    const int32_t* values = graph->nodes[i]->values;
    const uint32_t last = call->input_count - 1;
    executable->nodes[i] = (Node){.op = call->op,
                                  .length = tenon_numel(call->outputs[0]),
                                  .a = operand_of(call->inputs[0], values[0]),
                                  .b = operand_of(call->inputs[last], values[last]),
                                  .out = operand_of(call->outputs[0], values[last + 1]),
                                  .start = executable->workspace_length};
    executable->workspace_length += executable->nodes[i].length;
  }
  *made = executable;
  return TENON_OK;
}

static float read_element(const Operand* operand, float* const* homes, int64_t i) {
  return operand->value < 0 ? operand->scalar : homes[operand->value][place(&operand->layout, i)];
}

static TenonStatus run(const TenonCall* call) {
  const Executable* executable = call->plan;
  const uint64_t list_bytes = executable->value_count * sizeof(float*);
  void* buffer;
  uint64_t offset;
  const TenonStatus status =
      call->workspace(call, list_bytes + executable->workspace_length * 4, &buffer, &offset);
  if (status != TENON_OK) {
    return status;
  }
  float** homes = (float**)((char*)buffer + offset);
  float* between = (float*)(homes + executable->value_count);
  const uint32_t outer = call->input_count + call->output_count;
  for (uint32_t i = 0; i < outer; ++i) {
    homes[i] =
        tenon_data(i < call->input_count ? call->inputs[i] : call->outputs[i - call->input_count]);
  }
  for (const Node* node = executable->nodes; node < executable->nodes + executable->node_count;
       ++node) {
    if (node->out.value >= (int32_t)outer) {
      homes[node->out.value] = between + node->start;
    }
    for (int64_t i = 0; i < node->length; ++i) {
      homes[node->out.value][place(&node->out.layout, i)] =
          apply(node->op, read_element(&node->a, homes, i), read_element(&node->b, homes, i));
    }
  }
  return TENON_OK;
}

static void release(TenonDevice* device, void* executable) { free(executable); }

const TenonGraphTable graph_table = {TENON_GRAPH_TABLE_HEADER, .claim = claim, .compile = compile,
                                     .run = run, .release = release};
