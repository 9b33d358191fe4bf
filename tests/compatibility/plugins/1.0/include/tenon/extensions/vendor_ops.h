/* The extension "tenon.vendor_ops": ops of a plugin's own, which programs call as PLUGIN.NAME.
 *
 * The table only declares them. Their kernels are ordinary entries of TenonPlugin.kernels, with the
 * op's number, and all that <tenon/plugin.h> says of kernels and calls holds for them.
 *
 *   enum { SOFTCAP = TENON_FIRST_VENDOR_OP, SOFTCAP_BACKWARD };
 *   static const TenonVendorOp ops[] = {
 *       {TENON_VENDOR_OP(SOFTCAP, "softcap(x; cap: float = 30) -> out", TENON_DTYPES_FLOAT),
 *        .flags = TENON_VENDOR_OP_ELEMENTWISE, .backward = SOFTCAP_BACKWARD},
 *       {TENON_VENDOR_OP(SOFTCAP_BACKWARD, "softcap_backward(grad_out, out; cap: float) -> grad_x",
 *                        TENON_DTYPES_FLOAT),
 *        .flags = TENON_VENDOR_OP_ELEMENTWISE},
 *   };
 *   static const TenonVendorOpTable table = {TENON_VENDOR_OP_TABLE(ops)};
 *   static const TenonExtension* const extensions[] = {&table.header, NULL};
 *
 * VENDOR-1  A signature is `name(inputs; attributes) -> outputs`, as in <tenon/ops.h>: 1 to 7
 *           inputs, up to 8 attributes, and 1 to 4 outputs, all with different names. A name has
 *           lower-case letters, digits and `_`, a letter first. An operand has the call's dtype T,
 *           unless it is followed by `: DTYPE` or `: wide`. `name?` is an optional input. At least
 *           one input has T and is not optional. An attribute is `name: int`, `ints`, `bool` or
 *           `float`, perhaps with a default: `= 2`, `= [1, 2]`, `= true`, `= 1e-5`.
 * VENDOR-2  A shape rule depends on nothing but its arguments, and needs no open device.
 * VENDOR-3  A backward op's names say what it gets and gives. Each of its inputs is an operand of
 *           the forward op, or `grad_` and one of that op's outputs. Each attribute is one of that
 *           op's. Each output is `grad_` and one of that op's inputs, and has that input's shape,
 *           or one that it broadcasts to.
 * VENDOR-4  A host that is older than the plugin passes over each op that it does not understand.
 */
#ifndef TENON_EXTENSIONS_VENDOR_OPS_H
#define TENON_EXTENSIONS_VENDOR_OPS_H

#include <tenon/plugin.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TENON_VENDOR_OPS_NAME "tenon.vendor_ops"
#define TENON_VENDOR_OPS_VERSION 1

/* Each plugin has the numbers from here on to itself. */
#define TENON_FIRST_VENDOR_OP 65536

/* This struct never grows. A rank or a size may be 0 here, though no kernel sees one. */
typedef struct TenonShape {
  int64_t rank;
  int64_t sizes[TENON_MAX_RANK];
} TenonShape;

/* What a shape rule is asked. The host has checked the dtypes and the kinds of the attributes. */
typedef struct TenonShapeCall {
  uint32_t struct_size;
  uint32_t op;
  uint32_t dtype; /* T */
  uint32_t input_count;
  uint32_t output_count;
  uint32_t attr_count;
  const TenonShape* const* inputs; /* NULL for an optional input that is absent */
  TenonShape* const* outputs;      /* each starts as the shape that it would have without a rule */
  const TenonAttr* attrs;
  const TenonHost* host;
  void* user_data; /* the op's own */
} TenonShapeCall;

/* TenonVendorOp.flags */
enum {
  /* Element i of each output depends on element i of the inputs alone. The host broadcasts and
   * promotes the inputs, and may merge dimensions. No input is optional or `wide`. */
  TENON_VENDOR_OP_ELEMENTWISE = 1 << 0,
  /* If an input has no elements, the outputs are zeros. Otherwise that is an error, unless they
   * have no elements either. */
  TENON_VENDOR_OP_ZERO_IF_EMPTY = 1 << 1
};

typedef struct TenonVendorOp {
  uint32_t struct_size;
  /* Required. TENON_FIRST_VENDOR_OP or more. */
  uint32_t op;
  /* Required (VENDOR-1). */
  const char* signature;
  /* Required. What T can be. The host widens a dtype that no entry has to another of these, as for
   * its own ops, so an integer result wraps around on its way back. */
  TenonDTypes dtypes;

  /* What it computes, for people to read. */
  const char* doc;
  uint32_t flags;
  /* The number of the op in this table that gives its gradients (VENDOR-3). */
  uint32_t backward;
  /* Sets the outputs' shapes, or refuses the call with a message (ABI-3). Without it, each output
   * has the shape of the first input that is present, or of all inputs broadcast if the op is
   * elementwise. An elementwise op's rule can only refuse. */
  TenonStatus (*shape)(const TenonShapeCall* call);
  void* user_data;
} TenonVendorOp;

typedef struct TenonVendorOpTable {
  TenonExtension header;
  uint32_t op_stride; /* sizeof(TenonVendorOp) */
  uint32_t op_count;
  const TenonVendorOp* ops;
} TenonVendorOpTable;

#define TENON_VENDOR_OP(op_id, op_signature, dtype_set)                             \
  .struct_size = sizeof(TenonVendorOp), .op = (op_id), .signature = (op_signature), \
  .dtypes = (dtype_set)
/* `array` is an array, not a pointer. */
#define TENON_VENDOR_OP_TABLE(array)                                                       \
  .header = {sizeof(TenonVendorOpTable), TENON_VENDOR_OPS_VERSION, TENON_VENDOR_OPS_NAME}, \
  .op_stride = sizeof(TenonVendorOp), .op_count = sizeof(array) / sizeof(TenonVendorOp),   \
  .ops = (array)

#ifdef __cplusplus
}
#endif

#endif /* TENON_EXTENSIONS_VENDOR_OPS_H */
