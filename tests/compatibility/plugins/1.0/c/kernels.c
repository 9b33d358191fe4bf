#include "plain.h"

#define FLOAT32 TENON_DTYPE(TENON_FLOAT32)

Layout layout_of(const TenonTensor* tensor) {
  Layout layout = {.rank = tensor->dl.ndim, .offset = (int64_t)(tensor->dl.byte_offset / 4)};
  memcpy(layout.shape, tensor->dl.shape, layout.rank * sizeof(int64_t));
  memcpy(layout.strides, tensor->dl.strides, layout.rank * sizeof(int64_t));
  return layout;
}

int64_t place(const Layout* layout, int64_t i) {
  int64_t offset = layout->offset;
  for (int32_t d = layout->rank - 1; d >= 0; --d) {
    offset += i % layout->shape[d] * layout->strides[d];
    i /= layout->shape[d];
  }
  return offset;
}

float apply(uint32_t op, float a, float b) {
  switch (op) {
    case TENON_OP_ADD:
      return a + b;
    case TENON_OP_MUL:
      return a * b;
    case TENON_OP_RELU:
      return a <= 0 ? 0 : a;
    default:
      return a;
  }
}

static TenonStatus elementwise(const TenonCall* call) {
  const TenonTensor* operands[] = {call->inputs[0], call->inputs[call->input_count - 1],
                                   call->outputs[0]};
  const Layout a = layout_of(operands[0]), b = layout_of(operands[1]), out = layout_of(operands[2]);
  for (int64_t i = 0, n = tenon_numel(operands[2]); i < n; ++i) {
    ((float*)operands[2]->dl.data)[place(&out, i)] =
        apply(call->op, ((const float*)operands[0]->dl.data)[place(&a, i)],
              ((const float*)operands[1]->dl.data)[place(&b, i)]);
  }
  return TENON_OK;
}

static TenonStatus fill(const TenonCall* call) {
  float* out = tenon_data(call->outputs[0]);
  for (int64_t i = 0; i < call->outputs[0]->dl.shape[0]; ++i) {
    out[i] = (float)call->attrs[TENON_FILL_VALUE].as.f;
  }
  return TENON_OK;
}

typedef struct {
  int64_t batches, m, k, n;
} Product;

static TenonStatus prepare_product(const TenonCall* call, void** plan) {
  const DLTensor* a = &call->inputs[0]->dl;
  Product* product = malloc(sizeof *product);
  if (product == NULL) {
    return host->fail(TENON_OUT_OF_MEMORY, "malloc failed");
  }
  product->m = a->shape[a->ndim - 2];
  product->k = a->shape[a->ndim - 1];
  product->n = call->inputs[1]->dl.shape[a->ndim - 1];
  product->batches = tenon_numel(call->outputs[0]) / (product->m * product->n);
  *plan = product;
  return TENON_OK;
}

static void release_product(TenonDevice* device, void* plan) { free(plan); }

/* It sums each row of the result in the workspace, in double. */
static TenonStatus matmul(const TenonCall* call) {
  const Product p = *(const Product*)call->plan;
  const float* a = tenon_data(call->inputs[0]);
  const float* b = tenon_data(call->inputs[1]);
  float* out = tenon_data(call->outputs[0]);
  void* buffer;
  uint64_t offset;
  const TenonStatus status = call->workspace(call, p.n * sizeof(double), &buffer, &offset);
  if (status != TENON_OK) {
    return status;
  }
  double* sums = (double*)((char*)buffer + offset);
  for (int64_t row = 0; row < p.batches * p.m; ++row) {
    memset(sums, 0, p.n * sizeof(double));
    for (int64_t i = 0; i < p.k; ++i) {
      for (int64_t j = 0; j < p.n; ++j) {
        sums[j] += (double)a[row * p.k + i] * b[(row / p.m * p.k + i) * p.n + j];
      }
    }
    for (int64_t j = 0; j < p.n; ++j) {
      out[row * p.n + j] = (float)sums[j];
    }
  }
  return TENON_OK;
}

enum { SCALE = TENON_FIRST_VENDOR_OP, SCALE_BACKWARD, TOTAL };

static TenonStatus scale(const TenonCall* call) {
  const float* x = tenon_data(call->inputs[0]);
  float* out = tenon_data(call->outputs[0]);
  for (int64_t i = 0, n = tenon_numel(call->outputs[0]); i < n; ++i) {
    out[i] = x[i] * (float)call->attrs[0].as.f;
  }
  return TENON_OK;
}

static TenonStatus total_shape(const TenonShapeCall* call) {
  if (call->inputs[0]->rank != 1) {
    return call->host->fail(TENON_FAILED, call->user_data);
  }
  call->outputs[0]->sizes[0] = call->attrs[0].count;
  return TENON_OK;
}

static TenonStatus total(const TenonCall* call) {
  const float* x = tenon_data(call->inputs[0]);
  float sum = 0;
  for (int64_t i = 0; i < call->inputs[0]->dl.shape[0]; ++i) {
    sum += x[i];
  }
  for (int32_t i = 0; i < call->attrs[0].count; ++i) {
    ((float*)tenon_data(call->outputs[0]))[i] = sum * (float)(gain * call->attrs[0].as.ints[i]);
  }
  return TENON_OK;
}

static const TenonVendorOp ops[] = {
    {TENON_VENDOR_OP(SCALE, "scale(x; factor: float = 2) -> out", FLOAT32), .doc = "x * factor",
     .flags = TENON_VENDOR_OP_ELEMENTWISE, .backward = SCALE_BACKWARD},
    {TENON_VENDOR_OP(SCALE_BACKWARD, "scale_backward(grad_out; factor: float) -> grad_x", FLOAT32),
     .flags = TENON_VENDOR_OP_ELEMENTWISE},
    {TENON_VENDOR_OP(TOTAL, "total(x; weights: ints = [1]) -> out", FLOAT32),
     .flags = TENON_VENDOR_OP_ZERO_IF_EMPTY, .shape = total_shape,
     .user_data = "x must have one dimension"},
};
const TenonVendorOpTable vendor_op_table = {TENON_VENDOR_OP_TABLE(ops)};

#define ANY_OPERANDS \
  .layout = TENON_LAYOUT_STRIDED, .flags = TENON_KERNEL_IN_PLACE | TENON_KERNEL_SCALARS

const TenonKernel kernels[KERNEL_COUNT] = {
    {TENON_KERNEL(TENON_OP_COPY, FLOAT32, elementwise), .layout = TENON_LAYOUT_STRIDED},
    {TENON_KERNEL(TENON_OP_FILL, FLOAT32, fill), .max_rank = 1, .alignment = 16},
    {TENON_KERNEL(TENON_OP_ADD, FLOAT32, elementwise), ANY_OPERANDS},
    {TENON_KERNEL(TENON_OP_MUL, FLOAT32, elementwise), ANY_OPERANDS},
    {TENON_KERNEL(TENON_OP_RELU, FLOAT32, elementwise), .layout = TENON_LAYOUT_WHOLE},
    {TENON_KERNEL(TENON_OP_MATMUL, FLOAT32, matmul), .prepare = prepare_product,
     .release_plan = release_product},
    {TENON_KERNEL(SCALE, FLOAT32, scale)},
    {TENON_KERNEL(SCALE_BACKWARD, FLOAT32, scale)},
    {TENON_KERNEL(TOTAL, FLOAT32, total)},
};
