// Matmul and the three convolutions, as tiled products.
#include "products/tiled_product.hpp"

namespace tenon::gpu {
namespace {

void matmul(const TenonCall& call) {
  const TenonTensor* bias = call.op == TENON_OP_MATMUL_BIAS ? call.inputs[2] : nullptr;
  TiledProduct product{call.inputs[0], call.inputs[1], bias, call.outputs[0]};
  const DLTensor& a = product.a->dl;
  const DLTensor& b = product.b->dl;
  const DLTensor& out = product.out->dl;
  const int m = out.ndim - 2;
  const int n = out.ndim - 1;
  if (m == 1) {
    product.batch.add({out.shape[0], a.strides[0], b.strides[0], out.strides[0]});
  }
  product.row.add({.size = out.shape[m], .a = a.strides[m], .out = out.strides[m]});
  product.step.add({.size = a.shape[n], .a = a.strides[n], .b = b.strides[m]});
  product.column.add({.size = out.shape[n],
                      .b = b.strides[n],
                      .out = out.strides[n],
                      .bias = bias != nullptr ? bias->dl.strides[0] : 0});
  product.run(call);
}

/// A convolution's attributes. Spatial dimension s is dimension s + 2 of every operand.
struct Geometry {
  explicit Geometry(const TenonCall& call)
      : rank(call.outputs[0]->dl.ndim - 2),
        stride(call.attrs[TENON_CONVOLUTION_STRIDE].as.ints),
        padding(call.attrs[TENON_CONVOLUTION_PADDING].as.ints),
        dilation(call.attrs[TENON_CONVOLUTION_DILATION].as.ints),
        groups(call.attrs[TENON_CONVOLUTION_GROUPS].as.i) {}

  int rank;
  const int64_t* stride;
  const int64_t* padding;
  const int64_t* dilation;
  int64_t groups;
};

/// Rows are the output's positions, steps a filter's taps and channels, columns the filters.
void convolution(const TenonCall& call) {
  const Geometry g(call);
  TiledProduct product{call.inputs[0], call.inputs[1], call.inputs[2], call.outputs[0]};
  const DLTensor& x = product.a->dl;
  const DLTensor& weight = product.b->dl;
  const DLTensor& out = product.out->dl;
  const int64_t channels = weight.shape[1];
  const int64_t filters = weight.shape[0] / g.groups;
  const int64_t bias = product.bias != nullptr ? product.bias->dl.strides[0] : 0;
  product.has_windows = true;
  for (int s = g.rank - 1; s >= 0; --s) {
    const int d = s + 2;
    product.windows[s] = {-g.padding[s], 1, x.shape[d], x.strides[d]};
    product.row.add(
        {.size = out.shape[d], .out = out.strides[d], .along = s, .position = g.stride[s]});
    product.step.add(
        {.size = weight.shape[d], .b = weight.strides[d], .along = s, .position = g.dilation[s]});
  }
  product.row.add({.size = out.shape[0], .a = x.strides[0], .out = out.strides[0]});
  product.step.add({.size = channels, .a = x.strides[1], .b = weight.strides[1]});
  product.column.add(
      {.size = filters, .b = weight.strides[0], .out = out.strides[1], .bias = bias});
  product.batch.add({g.groups, channels * x.strides[1], filters * weight.strides[0],
                     filters * out.strides[1], filters * bias});
  product.run(call);
}

/// Rows are x's positions, steps the taps and the filters, columns x's channels.
void convolution_backward_input(const TenonCall& call) {
  const Geometry g(call);
  TiledProduct product{call.inputs[0], call.inputs[1], nullptr, call.outputs[0]};
  const DLTensor& grad = product.a->dl;
  const DLTensor& weight = product.b->dl;
  const DLTensor& out = product.out->dl;
  const int64_t channels = weight.shape[1];
  const int64_t filters = weight.shape[0] / g.groups;
  product.has_windows = true;
  for (int s = g.rank - 1; s >= 0; --s) {
    const int d = s + 2;
    product.windows[s] = {g.padding[s], g.stride[s], grad.shape[d], grad.strides[d]};
    product.row.add({.size = out.shape[d], .out = out.strides[d], .along = s, .position = 1});
    product.step.add(
        {.size = weight.shape[d], .b = weight.strides[d], .along = s, .position = -g.dilation[s]});
  }
  product.row.add({.size = out.shape[0], .a = grad.strides[0], .out = out.strides[0]});
  product.step.add({.size = filters, .a = grad.strides[1], .b = weight.strides[0]});
  product.column.add({.size = channels, .b = weight.strides[1], .out = out.strides[1]});
  product.batch.add({g.groups, filters * grad.strides[1], filters * weight.strides[0],
                     channels * out.strides[1]});
  product.run(call);
}

/// Rows are a filter's taps and channels, steps the gradient's positions, columns the filters.
void convolution_backward_weight(const TenonCall& call) {
  const Geometry g(call);
  TiledProduct product{call.inputs[1], call.inputs[0], nullptr, call.outputs[0]};
  const DLTensor& x = product.a->dl;
  const DLTensor& grad = product.b->dl;
  const DLTensor& out = product.out->dl;
  const int64_t channels = out.shape[1];
  const int64_t filters = out.shape[0] / g.groups;
  product.has_windows = true;
  for (int s = g.rank - 1; s >= 0; --s) {
    const int d = s + 2;
    product.windows[s] = {-g.padding[s], 1, x.shape[d], x.strides[d]};
    product.row.add(
        {.size = out.shape[d], .out = out.strides[d], .along = s, .position = g.dilation[s]});
    product.step.add(
        {.size = grad.shape[d], .b = grad.strides[d], .along = s, .position = g.stride[s]});
  }
  product.row.add({.size = channels, .a = x.strides[1], .out = out.strides[1]});
  product.step.add({.size = x.shape[0], .a = x.strides[0], .b = grad.strides[0]});
  product.column.add({.size = filters, .b = grad.strides[1], .out = out.strides[0]});
  product.batch.add(
      {g.groups, channels * x.strides[1], filters * grad.strides[1], filters * out.strides[0]});
  product.run(call);
}

const Registration entries = {
    {TENON_KERNEL(TENON_OP_MATMUL, kNumbers, run_entry<matmul>), .layout = TENON_LAYOUT_STRIDED,
     .max_rank = 3},
    strided<matmul>(TENON_OP_MATMUL_BIAS, kFloats),
    strided<convolution>(TENON_OP_CONVOLUTION, kFloats),
    strided<convolution_backward_input>(TENON_OP_CONVOLUTION_BACKWARD_INPUT, kFloats),
    strided<convolution_backward_weight>(TENON_OP_CONVOLUTION_BACKWARD_WEIGHT, kFloats),
};

}  // namespace
}  // namespace tenon::gpu
