/* The kernels. Tenon has checked the shapes, broadcast the inputs and allocated the outputs.
 * `tenon ops --describe OP --lang c` prints an op's contract, and a skeleton to paste here. */
#include "kernels.h"

#include <math.h>

/* Element i in row-major order, wherever the strides put it. They may be negative or zero. */
static float* at(const TenonTensor* tensor, int64_t i) {
  int64_t offset = 0;
  for (int32_t d = tensor->dl.ndim - 1; d >= 0; --d) {
    offset += i % tensor->dl.shape[d] * tensor->dl.strides[d];
    i /= tensor->dl.shape[d];
  }
  return (float*)tenon_data(tensor) + offset;
}

/* With `copy` for any strides, Tenon can adapt every call to a kernel that takes fewer layouts. */
static TenonStatus copy_kernel(const TenonCall* call) {
  for (int64_t i = 0, count = tenon_numel(call->outputs[0]); i < count; ++i) {
    *at(call->outputs[0], i) = *at(call->inputs[0], i);
  }
  return TENON_OK;
}

static TenonStatus fill_kernel(const TenonCall* call) {
  const float value = (float)call->attrs[TENON_FILL_VALUE].as.f;
  for (int64_t i = 0, count = tenon_numel(call->outputs[0]); i < count; ++i) {
    *at(call->outputs[0], i) = value;
  }
  return TENON_OK;
}

static TenonStatus add_kernel(const TenonCall* call) {
  for (int64_t i = 0, count = tenon_numel(call->outputs[0]); i < count; ++i) {
    *at(call->outputs[0], i) = *at(call->inputs[0], i) + *at(call->inputs[1], i);
  }
  return TENON_OK;
}

/* Its entry declares no layout, so its operands are contiguous. */
static TenonStatus mul_kernel(const TenonCall* call) {
  const float* a = tenon_data(call->inputs[0]);
  const float* b = tenon_data(call->inputs[1]);
  float* out = tenon_data(call->outputs[0]);
  for (int64_t i = 0, count = tenon_numel(call->outputs[0]); i < count; ++i) {
    out[i] = a[i] * b[i];
  }
  return TENON_OK;
}

/* New kernels go here. */

/* Tenon gives a kernel only what its entry declares, and conformance tries all of that. */
const TenonKernel kernels[] = {
    {TENON_KERNEL(TENON_OP_COPY, TENON_DTYPE(TENON_FLOAT32), copy_kernel),
     .layout = TENON_LAYOUT_STRIDED},
    {TENON_KERNEL(TENON_OP_FILL, TENON_DTYPE(TENON_FLOAT32), fill_kernel),
     .layout = TENON_LAYOUT_STRIDED},
    {TENON_KERNEL(TENON_OP_ADD, TENON_DTYPE(TENON_FLOAT32), add_kernel),
     .layout = TENON_LAYOUT_STRIDED, .flags = TENON_KERNEL_IN_PLACE | TENON_KERNEL_SCALARS},
    {TENON_KERNEL(TENON_OP_MUL, TENON_DTYPE(TENON_FLOAT32), mul_kernel)},
    /* New entries go here. */
};

const uint32_t kernel_count = sizeof kernels / sizeof kernels[0];
