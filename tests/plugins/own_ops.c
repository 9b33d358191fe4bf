/* A float32 device with no `copy`, and ops of its own that use every part of a declaration. */
#include <tenon/extensions/vendor_ops.h>

#include "tiny_device.h"

enum { PRODUCT = TENON_FIRST_VENDOR_OP, PRODUCT_BACKWARD, MOMENTS, PICK, RESIZE };

static const float* in(const TenonCall* call, int i) { return tenon_data(call->inputs[i]); }
static float* out(const TenonCall* call, int i) { return tenon_data(call->outputs[i]); }

static TenonStatus product(const TenonCall* call) {
  for (int64_t i = 0; i < call->outputs[0]->dl.shape[0]; ++i) {
    out(call, 0)[i] = in(call, 0)[i] * in(call, 1)[i] * (float)call->attrs[0].as.f;
  }
  return TENON_OK;
}

static TenonStatus product_backward(const TenonCall* call) {
  for (int64_t i = 0; i < call->outputs[0]->dl.shape[0]; ++i) {
    const float gradient = in(call, 0)[i] * (float)call->attrs[0].as.f;
    out(call, 0)[i] = gradient * in(call, 2)[i];
    out(call, 1)[i] = gradient * in(call, 1)[i];
  }
  return TENON_OK;
}

static TenonStatus product_shape(const TenonShapeCall* call) {
  return call->attrs[0].as.f == 0 ? call->host->fail(TENON_FAILED, "scale must not be 0")
                                  : TENON_OK;
}

static TenonStatus moments_shape(const TenonShapeCall* call) {
  call->outputs[0]->rank = call->outputs[1]->rank = call->outputs[2]->rank = 0;
  if (call->inputs[1] && (call->inputs[1]->rank != 0)) {
    return call->host->fail(TENON_FAILED, "centre must have no dimensions");
  }
  return TENON_OK;
}

static int64_t plans;

static TenonStatus count_elements(const TenonCall* call, void** plan) {
  int64_t* size = malloc(sizeof *size);
  *size = tenon_numel(call->inputs[0]);
  *plan = size;
  ++plans;
  return TENON_OK;
}

static TenonStatus moments(const TenonCall* call) {
  *out(call, 0) = *out(call, 1) = 0;
  for (int64_t i = 0; i < *(const int64_t*)call->plan; ++i) {
    const float x = in(call, 0)[i] - (call->inputs[1] ? *in(call, 1) : 0);
    *out(call, 0) += x;
    *out(call, 1) += x * x;
  }
  *(int64_t*)tenon_data(call->outputs[2]) = plans;
  return TENON_OK;
}

static TenonStatus pick_shape(const TenonShapeCall* call) {
  call->outputs[0]->rank = 1;
  call->outputs[0]->sizes[0] = call->attrs[0].count;
  return TENON_OK;
}

static TenonStatus pick(const TenonCall* call) {
  if (call->attrs[1].as.i) {
    return host->fail(TENON_DECLINED, "it cannot wrap around yet");
  }
  for (int32_t i = 0; i < call->attrs[0].count; ++i) {
    const int64_t place = call->attrs[0].as.ints[i];
    if (place < 0 || place >= tenon_numel(call->inputs[0])) {
      return host->fail(TENON_BAD_INDEX, "a place is outside x");
    }
    out(call, 0)[i] = in(call, 0)[place];
  }
  return TENON_OK;
}

/* It trusts its attributes, as a shape rule should not. */
static TenonStatus resize_shape(const TenonShapeCall* call) {
  call->outputs[0]->rank = call->attrs[0].as.i;
  call->outputs[0]->sizes[0] = call->attrs[1].as.i;
  return TENON_OK;
}

#define FLOAT32 TENON_DTYPE(TENON_FLOAT32)

static const TenonVendorOp ops[] = {
    {TENON_VENDOR_OP(PRODUCT, "product(a, b; scale: float = 1) -> out", TENON_DTYPES_FLOAT),
     .flags = TENON_VENDOR_OP_ELEMENTWISE, .backward = PRODUCT_BACKWARD, .shape = product_shape},
    {TENON_VENDOR_OP(PRODUCT_BACKWARD,
                     "product_backward(grad_out, b, a; scale: float) -> grad_b, grad_a", FLOAT32),
     .flags = TENON_VENDOR_OP_ELEMENTWISE},
    {TENON_VENDOR_OP(MOMENTS, "moments(x, centre?) -> first, second, plans: int64", FLOAT32),
     .flags = TENON_VENDOR_OP_ZERO_IF_EMPTY, .shape = moments_shape},
    {TENON_VENDOR_OP(PICK, "pick(x; places: ints = [0, 2], wrap: bool = false) -> out", FLOAT32),
     .shape = pick_shape},
    {TENON_VENDOR_OP(RESIZE, "resize(x; rank: int, size: int) -> out", FLOAT32),
     .shape = resize_shape},
};

static void release_plan(TenonDevice* device, void* plan) { free(plan); }

static const TenonKernel kernels[] = {
    {TENON_KERNEL(PRODUCT, FLOAT32, product), .max_rank = 1},
    {TENON_KERNEL(PRODUCT_BACKWARD, FLOAT32, product_backward), .max_rank = 1},
    {TENON_KERNEL(MOMENTS, FLOAT32, moments), .prepare = count_elements,
     .release_plan = release_plan},
    {TENON_KERNEL(PICK, FLOAT32, pick)},
};

static TenonStatus describe_with_float16(int32_t index, TenonDeviceInfo* info) {
  describe(index, info);
  info->dtypes |= TENON_DTYPE(TENON_FLOAT16);
  return TENON_OK;
}

TenonStatus tenon_plugin_init(const TenonHost* services, const TenonPlugin** plugin) {
  static const TenonVendorOpTable table = {TENON_VENDOR_OP_TABLE(ops)};
  static const TenonExtension* const extensions[] = {&table.header, NULL};
  host = services;
  tiny_device.describe = describe_with_float16;
  tiny_plugin.kernels = kernels;
  tiny_plugin.kernel_count = sizeof kernels / sizeof *kernels;
  tiny_plugin.extensions = extensions;
  *plugin = &tiny_plugin;
  return TENON_OK;
}
