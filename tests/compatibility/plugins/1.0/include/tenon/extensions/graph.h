/* The extension "tenon.graph": the plugin claims parts of a compiled function, and runs each as an
 * executable of its own. The host runs the rest.
 *
 * The plugin sees the ops of <tenon/ops.h>, and its own, before any is decomposed or fused. They
 * are nodes, which read and write values. A value is an array that is written once. Views are no
 * nodes: an operand is a strided view of a value. `relu(x @ w.T + b)`:
 *
 *   0  matmul  value 0, value 1 with strides [1, 8]  -> value 4
 *   1  add     value 4, value 2 with strides [0, 1]  -> value 5
 *   2  relu    value 5                               -> value 3
 *
 * The host keeps all that does not fit this form: writes to part of an array or to an input, random
 * numbers, copies between devices, and memory that is read as another dtype.
 *
 * GRAPH-1  An executable gives what its nodes give when they run in order, each as <tenon/ops.h>
 *          states it. A value that is no output may have more precision than its dtype, or never
 *          exist. KERNEL-7 holds, with the `op_name` of the node that fails.
 * GRAPH-2  `claim` gives each node one of the answers below, and claims no op that it does not
 *          know: a later host has more. `compile` makes an executable of any nodes that were
 *          claimed under one number. Either may return TENON_DECLINED with a reason, and the host
 *          then runs those nodes. From `run`, that is a failure.
 * GRAPH-3  An executable writes every element of its outputs, and nothing else of the host's: it
 *          leaves its inputs unchanged.
 * GRAPH-4  An executable serves any buffers, and any contents of the inputs that are not constant:
 *          on any stream of its device, and on several threads at once. The same inputs give the
 *          same bits, unless the graph allows TENON_KERNEL_NONDETERMINISTIC.
 */
#ifndef TENON_EXTENSIONS_GRAPH_H
#define TENON_EXTENSIONS_GRAPH_H

#include <tenon/plugin.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TENON_GRAPH_NAME "tenon.graph"
#define TENON_GRAPH_VERSION 1

/* TenonValue.flags */
enum {
  /* An input that is the same in every run. It is still passed to each. */
  TENON_VALUE_CONSTANT = 1 << 0,
  /* An output that the program wants in place, or in part of an array. The host copies it there,
   * which a kernel would have saved. */
  TENON_VALUE_COPIED = 1 << 1
};

/* An array in row-major order, with at least one dimension and one element. */
typedef struct TenonValue {
  uint32_t struct_size;
  uint32_t flags;
  uint32_t dtype;
  uint32_t rank;
  const int64_t* shape;
  /* The node that writes it, or -1 for an input. */
  int32_t writer;
  /* The nodes of this graph that read it, each once, in rising order. */
  uint32_t reader_count;
  const uint32_t* readers;
  /* In `compile`, a constant's elements in host memory. Otherwise NULL. */
  const void* elements;
} TenonValue;

typedef struct TenonNode {
  uint32_t struct_size;
  uint32_t reserved;
  /* The value of each input and then of each output, or -1 for one that is absent or a scalar. A
   * contiguous operand with its value's shape is simply that value. */
  const int32_t* values;
  /* The op as a kernel would get it that declared TENON_LAYOUT_STRIDED and TENON_KERNEL_SCALARS,
   * with all of its attributes, but with no stream and no workspace. Only a scalar has `dl.data`,
   * and `dl.byte_offset` counts from the start of the value. An output is every element of its
   * value once, though perhaps in another shape or order. */
  const TenonCall* call;
} TenonNode;

typedef struct TenonGraph {
  uint32_t struct_size;
  /* What the program allows of TENON_KERNEL_NONDETERMINISTIC and TENON_KERNEL_REDUCED_PRECISION,
   * which mean here what they mean for a kernel. */
  uint32_t allowed;
  uint32_t node_count;
  uint32_t value_count;
  /* The values start with the inputs. Next come the outputs, which something outside this graph
   * uses. The others are the plugin's to place. A subgraph has at least one output. */
  uint32_t input_count;
  uint32_t output_count;
  /* Each comes after those whose values it reads. */
  const TenonNode* const* nodes;
  const TenonValue* const* values;
} TenonGraph;

/* What `claim` says of a node. A number above 0 claims it. The nodes that have one number become
 * one subgraph, or several where the host must run something else between them. So 1 for all gives
 * few and large subgraphs, and a number for each match of a pattern keeps the matches apart. */
enum {
  /* The host runs it. */
  TENON_CLAIM_NONE = 0,
  /* The host puts the op's decomposition in its place, and then asks about all nodes again. For an
   * op that has none, this is TENON_CLAIM_NONE. */
  TENON_CLAIM_PIECES = -1
};

typedef struct TenonGraphTable {
  TenonExtension header;

  /* Required. Sets `answers[i]`, which starts as TENON_CLAIM_NONE, for node i. The graph has all
   * that can be claimed on this device in a function's forward pass, or in its backward pass. */
  TenonStatus (*claim)(TenonDevice* device, const TenonGraph* graph, int32_t* answers);
  /* Required. Sets `*executable`, to anything but NULL, for a subgraph. It copies what it keeps of
   * the subgraph (ABI-5). */
  TenonStatus (*compile)(TenonDevice* device, const TenonGraph* subgraph, void** executable);
  /* Required. Runs or queues the executable in `call->plan`. The operands are the subgraph's inputs
   * and outputs: contiguous, at the device's alignment, and all of their buffers if those are
   * shaped. Inputs may overlap each other. `call->op` and `call->dtype` are 0, and there are no
   * attributes. */
  TenonStatus (*run)(const TenonCall* call);
  /* Called once for each executable, after all work that uses it has finished, unless the program
   * still holds it at exit. */
  void (*release)(TenonDevice* device, void* executable);
} TenonGraphTable;

#define TENON_GRAPH_TABLE_HEADER \
  .header = {sizeof(TenonGraphTable), TENON_GRAPH_VERSION, TENON_GRAPH_NAME}

#ifdef __cplusplus
}
#endif

#endif /* TENON_EXTENSIONS_GRAPH_H */
