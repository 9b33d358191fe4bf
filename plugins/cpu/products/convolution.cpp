#include "products/convolution.hpp"

#include <string_view>
#include <utility>

#include "base/isa.hpp"
#include "kernels.hpp"
#include "products/onednn.hpp"

namespace tenon_cpu {
namespace {

using dnnl::memory;

// Along an axis with one tap and no padding, a stride only skips pixels, and a view of x can do
// that. oneDNN's own way overruns its scratchpad in weight gradients with few channels.
void skip_unread_pixels(Convolution& p) {
  for (int d = 2; d < p.x.rank; ++d) {
    if (p.weight.dims[d].size == 1 && p.padding[d - 2] == 0) {
      p.x.dims[d] = {p.y.dims[d].size, p.x.dims[d].stride * std::exchange(p.stride[d - 2], 1)};
    }
  }
}

// The three ops have their attributes in the same places.
Convolution problem_of(const TenonCall& call, View (*view_of)(const TenonTensor&)) {
  const View first = view_of(*call.inputs[0]);
  const View second = view_of(*call.inputs[1]);
  const View out = view_of(*call.outputs[0]);
  const auto ints = [&](int index) {
    Convolution::PerAxis values{};
    std::copy_n(call.attrs[index].as.ints, call.attrs[index].count, values.begin());
    return values;
  };
  const bool forward = call.op == TENON_OP_CONVOLUTION;
  const bool to_weight = call.op == TENON_OP_CONVOLUTION_BACKWARD_WEIGHT;
  const bool has_bias = forward && call.input_count > 2 && call.inputs[2];
  Convolution problem{.x = forward ? first : (to_weight ? second : out),
                      .weight = to_weight ? out : second,
                      .y = forward ? out : first,
                      .bias = has_bias ? std::optional(view_of(*call.inputs[2])) : std::nullopt,
                      .stride = ints(TENON_CONVOLUTION_STRIDE),
                      .padding = ints(TENON_CONVOLUTION_PADDING),
                      .dilation = ints(TENON_CONVOLUTION_DILATION),
                      .groups = call.attrs[TENON_CONVOLUTION_GROUPS].as.i};
  if (to_weight) {
    skip_unread_pixels(problem);
  }
  return problem;
}

// oneDNN gives groups a dimension of their own.
View grouped_weight(const Convolution& problem) {
  return problem.groups == 1 ? problem.weight : problem.weight.split(0, problem.groups);
}

std::vector<Primitive::Operand> operands_of(uint32_t op, const Convolution& p) {
  const View weight = grouped_weight(p);
  if (op == TENON_OP_CONVOLUTION_BACKWARD_INPUT) {
    return {{DNNL_ARG_DIFF_DST, p.y}, {DNNL_ARG_WEIGHTS, weight}, {DNNL_ARG_DIFF_SRC, p.x}};
  }
  if (op == TENON_OP_CONVOLUTION_BACKWARD_WEIGHT) {
    return {{DNNL_ARG_DIFF_DST, p.y}, {DNNL_ARG_SRC, p.x}, {DNNL_ARG_DIFF_WEIGHTS, weight}};
  }
  if (p.bias) {
    return {{DNNL_ARG_SRC, p.x},
            {DNNL_ARG_WEIGHTS, weight},
            {DNNL_ARG_BIAS, *p.bias},
            {DNNL_ARG_DST, p.y}};
  }
  return {{DNNL_ARG_SRC, p.x}, {DNNL_ARG_WEIGHTS, weight}, {DNNL_ARG_DST, p.y}};
}

// An empty descriptor if oneDNN has no implementation.
dnnl::primitive_desc descriptor_for(uint32_t op, const Convolution& p, uint32_t dtype,
                                    memory::format_tag images) {
  const memory::desc x = describe(p.x, dtype, images);
  const memory::desc y = describe(p.y, dtype, images);
  const memory::desc weight = describe(grouped_weight(p), dtype, memory::format_tag::any);
  const memory::desc bias =
      p.bias ? describe(*p.bias, dtype, memory::format_tag::a) : memory::desc();
  const memory::dims stride(p.stride.begin(), p.stride.begin() + p.x.rank - 2);
  const memory::dims padding(p.padding.begin(), p.padding.begin() + p.x.rank - 2);
  memory::dims gaps;
  for (int d = 2; d < p.x.rank; ++d) {
    // A dilation means nothing to a single tap, but misleads some of oneDNN's kernels.
    gaps.push_back(p.weight.dims[d].size == 1 ? 0 : p.dilation[d - 2] - 1);
  }
  constexpr auto direct = dnnl::algorithm::convolution_direct;
  dnnl::convolution_forward::primitive_desc forward(engine(), dnnl::prop_kind::forward_training,
                                                    direct, x, weight, bias, y, stride, gaps,
                                                    padding, padding, attributes(), true);
  if (op == TENON_OP_CONVOLUTION || !forward) {
    return forward;
  }
  if (op == TENON_OP_CONVOLUTION_BACKWARD_INPUT) {
    return dnnl::convolution_backward_data::primitive_desc(engine(), direct, x, weight, y, stride,
                                                           gaps, padding, padding, forward,
                                                           attributes(), true);
  }
  return dnnl::convolution_backward_weights::primitive_desc(
      engine(), direct, x, weight, y, stride, gaps, padding, padding, forward, attributes(), true);
}

bool is_channels_last(const View& images) {
  return images.dims[1].stride == 1 && !images.is_contiguous();
}

bool uses(const dnnl::primitive_desc& descriptor, std::string_view method) {
  return is_optimised(descriptor) &&
         std::string_view(descriptor.impl_info_str()).find(method) != std::string_view::npos;
}

// Whether oneDNN's "brg" kernels, which take only channels-last images, beat its blocked ones.
// Backwards they work at every position of x, which wastes time where y has far fewer.
bool suits_brgemm(uint32_t op, const Convolution& p) {
  const auto positions = [](const View& images) { return images.numel() / images.dims[1].size; };
  if (op == TENON_OP_CONVOLUTION_BACKWARD_INPUT) {
    return isa == Isa::avx512 && 8 * positions(p.x) <= 9 * positions(p.y);
  }
  return op == TENON_OP_CONVOLUTION;
}

// Whether blocks of 16 channels would pad the weight by more than a quarter.
bool fills_blocks_badly(const Convolution& p) {
  const int64_t inputs = p.x.dims[1].size;
  const int64_t outputs = p.y.dims[1].size;
  return 4 * round_up(inputs, 16) * round_up(outputs, 16) > 5 * inputs * outputs;
}

// Left to choose, oneDNN wants blocked images, which always cost a copy, and pad a few channels to
// a whole vector. So ask first for a layout that does better.
dnnl::primitive_desc best_descriptor(uint32_t op, const Convolution& p, uint32_t dtype) {
  using Format = memory::format_tag;
  constexpr Format channels_first[] = {Format::ncw, Format::nchw, Format::ncdhw};
  constexpr Format channels_last[] = {Format::nwc, Format::nhwc, Format::ndhwc};
  const bool few_channels = p.x.dims[1].size <= 4;
  const bool arrives_last = is_channels_last(p.x) || is_channels_last(p.y);
  // With one tap, contiguous images are matrices already.
  if (!arrives_last && p.weight.numel() == p.weight.dims[0].size * p.weight.dims[1].size) {
    if (auto first = descriptor_for(op, p, dtype, channels_first[p.x.rank - 3]);
        uses(first, "brg_matmul")) {
      return first;
    }
  }
  if (arrives_last || (!few_channels && p.groups == 1 && suits_brgemm(op, p))) {
    auto last = descriptor_for(op, p, dtype, channels_last[p.x.rank - 3]);
    if (arrives_last ? is_optimised(last) : uses(last, "brg")) {
      return last;
    }
  }
  if (op == TENON_OP_CONVOLUTION_BACKWARD_WEIGHT && !few_channels && p.groups == 1 &&
      fills_blocks_badly(p)) {
    if (auto last = descriptor_for(op, p, dtype, channels_last[p.x.rank - 3]); uses(last, "jit")) {
      return last;
    }
  }
  auto chosen = descriptor_for(op, p, dtype, Format::any);
  if (few_channels && op != TENON_OP_CONVOLUTION && is_optimised(chosen)) {
    const bool to_input = op == TENON_OP_CONVOLUTION_BACKWARD_INPUT;
    const memory::desc x = to_input ? chosen.diff_src_desc() : chosen.src_desc();
    if (to_input || x.get_padded_dims() != x.get_dims()) {
      const auto first = descriptor_for(op, p, dtype, channels_first[p.x.rank - 3]);
      return uses(first, "gemm:") ? first : chosen;
    }
  }
  return chosen;
}

// oneDNN 3.13's bfloat16 kernels give wrong sums, or go out of bounds, where an axis of the image
// is too short for two whole windows, and in weight gradients with a stride or a dilation. Its
// float32 kernels take those.
bool needs_float32(uint32_t op, const Convolution& p) {
  for (int d = 2; d < p.x.rank; ++d) {
    const int64_t taps = p.weight.dims[d].size;
    const int64_t extent = (taps - 1) * p.dilation[d - 2] + 1;
    const int64_t stride = p.stride[d - 2];
    if (p.x.dims[d].size < extent + stride ||
        (op == TENON_OP_CONVOLUTION_BACKWARD_WEIGHT && (stride > 1 || extent > taps))) {
      return true;
    }
  }
  return false;
}

std::optional<Primitive> make_primitive(const TenonCall& call) {
  const Convolution problem = problem_of(call, View::layout_of);
  for (const uint32_t dtype : compute_dtypes(call.dtype)) {
    if (dtype != TENON_FLOAT32 && needs_float32(call.op, problem)) {
      continue;
    }
    const dnnl::primitive_desc descriptor = best_descriptor(call.op, problem, dtype);
    if (is_optimised(descriptor)) {
      return Primitive(descriptor, dtype, operands_of(call.op, problem));
    }
  }
  return std::nullopt;
}

Plan make_plan(const TenonCall& call) {
  const Convolution problem = problem_of(call, View::layout_of);
  const int64_t terms = problem.weight.numel() / problem.weight.dims[0].size;
  return Plan(call, make_primitive, problem.y.numel() * terms);
}

void run_convolution(const TenonCall& call) {
  const Convolution problem = problem_of(call, [](const TenonTensor& t) { return View(t); });
  if (!static_cast<const Plan*>(call.plan)->run(call, operands_of(call.op, problem))) {
    convolve_by_columns(call, problem);
  }
}

}  // namespace

void add_convolution_kernels(KernelList& kernels) {
  for (const uint32_t op : {TENON_OP_CONVOLUTION, TENON_OP_CONVOLUTION_BACKWARD_INPUT,
                            TENON_OP_CONVOLUTION_BACKWARD_WEIGHT}) {
    add_planned_kernel<make_plan>(kernels, op, floats, guarded<run_convolution>);
  }
}

}  // namespace tenon_cpu
