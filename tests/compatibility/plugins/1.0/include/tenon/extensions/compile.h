/* The extension "tenon.compile": the host fuses chains of ops into loops, and the plugin turns
 * those into code. Without it, a compiled function calls the plugin's kernels one by one.
 *
 * A fused kernel is a list of steps, which mean what they do when they run in order. The host has
 * already chosen the loops, so a plugin can print one line of C for each step. Rows of a softmax:
 *
 *    0  LOOP 64, PARALLEL                    7    LOOP 10, VECTOR
 *    1    LOOP 10, VECTOR                    8      RECALL 2
 *    2      LOAD operand 0, strides [10, 1]  9      APPLY sub 8, 3
 *    3      REDUCE max 2, over loop 1       10      APPLY exp 9
 *    4    END                                       ...
 *
 * COMPILE-1  A fused kernel gives what its steps give when they run in order, with each APPLY as
 *            <tenon/ops.h> states it and rounded by itself: a product and a sum are not contracted.
 *            A REDUCE may combine in any order. KERNEL-3 to KERNEL-5 hold for it.
 * COMPILE-2  `compile` takes any kernel within the device's limits whose ops it `supports`. It may
 *            decline one by leaving its handle NULL, or all by returning TENON_DECLINED with a
 *            reason, as when there is no compiler. The host then calls the ops' own kernels.
 * COMPILE-3  A handle serves any operands of its dtypes and lengths on its device: whatever the
 *            buffers, offsets and thread count, on any stream, and on several threads at once.
 *
 * The host promises:
 *   - The PARALLEL loops are the first steps, and their ENDs the last. There may be none.
 *   - No VECTOR loop lies in another. One that is also PARALLEL is the last of those, and may hold
 *     plain loops. Any other holds no loop.
 *   - A value is used only after its step and before the END of the loop that holds that step. But
 *     see REDUCE and RECALL.
 *   - Every position lies inside its operand. No two STOREs, and no two iterations of one, write
 *     the same element.
 *   - A LOAD reads an output only at elements that no step writes, or that a later step writes in
 *     the same iteration of each PARALLEL or VECTOR loop around either, counting VECTOR loops of
 *     one length as the same.
 *   - An output overlaps no other operand. Inputs may overlap each other.
 *   - Only LOAD, STORE and the op copy have 16-bit floats, and the other side of such a copy is
 *     float32. No step can fail: integers are never divided.
 *   - An operand in a shaped buffer counts its elements in row-major order (ALLOC-7).
 */
#ifndef TENON_EXTENSIONS_COMPILE_H
#define TENON_EXTENSIONS_COMPILE_H

#include <tenon/plugin.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TENON_COMPILE_NAME "tenon.compile"
#define TENON_COMPILE_VERSION 1

/* TenonStep.kind. A kind or flag that is added later goes only to a plugin that asks for it. */
enum {
  /* Runs the steps up to its END `count` times, which is at least once. */
  TENON_STEP_LOOP = 1,
  TENON_STEP_END = 2,
  /* `value`: a TENON_ATTR_FLOAT if the dtype is a float, and otherwise a TENON_ATTR_INT. The dtype
   * holds it exactly. */
  TENON_STEP_CONSTANT = 3,
  /* The position itself, as an int32 or an int64. */
  TENON_STEP_POSITION = 4,
  /* The element of `operand` at the position. A bool is true for any byte but 0. */
  TENON_STEP_LOAD = 5,
  /* Writes `args[0]`, which has the operand's dtype, at the position. It has no value. */
  TENON_STEP_STORE = 6,
  /* The elementwise `op` of `args`. The dtype is the result's. T is that of the last argument,
   * or for copy the result's. */
  TENON_STEP_APPLY = 7,
  /* `args[0]`, combined by `op`, a TENON_COMBINE_*, over all iterations of the loop at the step
   * `args[1]` and of those inside it. That loop holds this step and is not PARALLEL. The value
   * counts as made right after its END. */
  TENON_STEP_REDUCE = 8,
  /* The value that `args[0]` had in the same iteration of an earlier loop. Both loops are VECTOR
   * and of one length, and only PARALLEL loops hold them. */
  TENON_STEP_RECALL = 9
};

/* TenonStep.flags, for a LOOP. They only allow: running every loop in order is correct. */
enum {
  /* Iterations share nothing, and may run on different threads. */
  TENON_LOOP_PARALLEL = 1 << 0,
  /* Iterations share nothing but REDUCE steps, and may run side by side, as the lanes of a vector
   * or the threads of a block. The host chooses the loop along which most operands are dense. */
  TENON_LOOP_VECTOR = 1 << 1
};

/* Fields that a kind does not name are zero, and such `args` are -1. */
typedef struct TenonStep {
  uint32_t struct_size;
  uint32_t kind;
  uint32_t dtype; /* of its value, or of what a STORE writes */
  uint32_t flags;
  uint32_t op;
  uint32_t operand; /* the inputs count first, then the outputs */
  int32_t args[3];  /* earlier steps */
  uint32_t depth;   /* the number of loops around it; a LOOP and its END do not count their own */
  int64_t count;
  /* The position, in elements, is `offset` plus the sum of `strides[d]` times the iteration of the
   * loop at depth d, for d below `depth`. A stride may be negative or 0. */
  int64_t offset;
  const int64_t* strides;
  TenonAttr value;
} TenonStep;

/* An operand: a line of elements without gaps, which starts at any multiple of their size. */
typedef struct TenonFusedOperand {
  uint32_t struct_size;
  uint32_t dtype;
  int64_t length;
} TenonFusedOperand;

typedef struct TenonFusedKernel {
  uint32_t struct_size;
  uint32_t input_count;
  uint32_t output_count;
  uint32_t step_count;
  const TenonFusedOperand* const* operands;
  const TenonStep* const* steps;
} TenonFusedKernel;

/* What the host schedules a device's kernels for. The host zeroes this and sets `struct_size`. */
typedef struct TenonCompileLimits {
  uint32_t struct_size;
  uint32_t reserved;
  /* The most operands of a kernel: at least 4. 0: 32. */
  uint32_t max_operands;
  /* The most bytes that the recalled values of one iteration of the PARALLEL loops may take, for
   * all iterations of their own loops. 0: no kernel has a RECALL, as the host computes again. */
  uint32_t max_recalled_bytes;
  /* How many iterations of PARALLEL loops keep the device busy, where 64 of one that is also VECTOR
   * count as one. The host splits a long reduction into several kernels to come near that. 0: 1. */
  uint64_t parallelism;
} TenonCompileLimits;

typedef struct TenonCompileTable {
  TenonExtension header;

  /* Required. Whether APPLY may have this elementwise op with T = `dtype`. Fused ops without
   * attributes are offered too: the host decomposes those that are refused, and leaves a refused
   * primitive to its own kernel. Taking copy for a dtype means every other kind of step for it, and
   * conversions between it and the others that are taken. The answer is 0 for a number that the
   * plugin does not know. Like the kernel table it holds for all devices, within their own dtypes,
   * and it needs none open. */
  int32_t (*supports)(uint32_t op, uint32_t dtype);
  /* Required. Sets `handles[i]`, which starts as NULL, for `kernels[i]` (COMPILE-2). The kernels of
   * a graph come together, so that one run of a compiler can serve them all. After a failure the
   * host ignores the handles, and releases none. */
  TenonStatus (*compile)(TenonDevice* device, uint32_t count,
                         const TenonFusedKernel* const* kernels, void** handles);
  /* Required. Runs or queues the kernel whose handle is `call->plan`. Each operand has one
   * dimension. `call->op` and `call->dtype` are 0, and there are no attributes. It may ask for a
   * workspace. TENON_DECLINED is a failure here. */
  TenonStatus (*run)(const TenonCall* call);
  /* Optional. Called once for each handle, after all work that uses it has finished, unless the
   * process exits first. */
  void (*release)(TenonDevice* device, void* handle);
  /* Optional. Gives the same answer every time for a device. */
  void (*limits)(TenonDevice* device, TenonCompileLimits* limits);
} TenonCompileTable;

#define TENON_COMPILE_TABLE_HEADER \
  .header = {sizeof(TenonCompileTable), TENON_COMPILE_VERSION, TENON_COMPILE_NAME}

#ifdef __cplusplus
}
#endif

#endif /* TENON_EXTENSIONS_COMPILE_H */
