/* A plugin in C: a synchronous float32 device with shaped buffers. It has kernels with and without
 * plans, options, ops of its own, fused kernels and subgraphs. */
#ifndef PLAIN_H
#define PLAIN_H

#include <stdlib.h>
#include <string.h>
#include <tenon/extensions/compile.h>
#include <tenon/extensions/graph.h>
#include <tenon/extensions/vendor_ops.h>

enum { KERNEL_COUNT = 9 };

extern const TenonHost* host;
extern int64_t gain;
extern const TenonKernel kernels[KERNEL_COUNT];
extern const TenonVendorOpTable vendor_op_table;
extern const TenonCompileTable compile_table;
extern const TenonGraphTable graph_table;

/* A copy of an operand's descriptor, without its buffer. */
typedef struct {
  int32_t rank;
  int64_t offset;
  int64_t shape[TENON_MAX_RANK];
  int64_t strides[TENON_MAX_RANK];
} Layout;

Layout layout_of(const TenonTensor* tensor);
/* Where element i in row-major order lies in the buffer. */
int64_t place(const Layout* layout, int64_t i);
/* copy, add, mul or relu of single elements. */
float apply(uint32_t op, float a, float b);

#endif /* PLAIN_H */
