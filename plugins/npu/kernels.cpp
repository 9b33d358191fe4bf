// The kernel table, and the two kernels that are this chip's own.
#include "device.hpp"
#include "plan.hpp"
#include "tiles.hpp"

namespace tenon::npu {
namespace {

/// The only kernel that takes strides, and so the host's only way to change a buffer's format.
void copy(const TenonCall* call) {
  const std::array views{View::of(*call->outputs[0]), View::of(*call->inputs[0])};
  if (!std::ranges::all_of(views, [](const View& view) {
        return static_cast<Buffer*>(view.buffer)->is_whole(view);
      })) {
    ++format_conversions;
  }
  call->device->queue.defer(*call->stream, call->op_name, [views] {
    ++launches;
    int64_t loaded[512];
    int64_t converted[512];
    sdk::for_each_run(views, std::ssize(loaded), [&](const std::array<Line, 2>& lines) {
      const auto& [to, from] = lines;
      load(from, loaded);
      simulation::copy_line({converted, to.dtype, 0, 1, to.size},
                            {loaded, from.dtype, 0, 1, from.size});
      store(to, converted);
    });
  });
}

/// The finaliser of SplitMix64.
uint64_t mixed(uint64_t x) {
  x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
  x = (x ^ x >> 27) * 0x94d049bb133111eb;
  return x ^ x >> 31;
}

/// Cheaper than Philox, and like it a function of the seed and the element's number alone.
void random_bits(const Launch& launch) {
  constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
  const Line out = launch.outputs[0].flat();
  const uint64_t key = mixed(kGoldenRatio + launch.attrs[TENON_RANDOM_BITS_SEED].as.i);
  const uint64_t offset = launch.attrs[TENON_RANDOM_BITS_OFFSET].as.i;
  for (int64_t i = 0; i < out.size; ++i) {
    const uint64_t block = mixed(key + (offset + i / 4) * kGoldenRatio) ^ key;
    out.at<uint32_t>(i) = mixed(block + i % 4 * kGoldenRatio) >> 32;
  }
}

void compile_sort(const TenonCall& call, Plan& plan) {
  plan.workspace_bytes =
      call.inputs[0]->dl.shape[call.attrs[TENON_SORT_DIM].as.i] * simulation::kSortBytes;
}

constexpr uint32_t kMaxRank = 5;

constexpr TenonDTypes all = kDTypes;
constexpr TenonDTypes floats = TENON_DTYPES_FLOAT & all;
constexpr TenonDTypes integers = TENON_DTYPES_INTEGER;
constexpr TenonDTypes numbers = integers | floats;
constexpr TenonDTypes bits = integers | TENON_DTYPE(TENON_BOOL);
constexpr TenonDTypes int32 = TENON_DTYPE(TENON_INT32);
constexpr TenonDTypes float32 = TENON_DTYPE(TENON_FLOAT32);

template <Operation operation>
constexpr TenonKernel whole(uint32_t op, TenonDTypes dtypes, uint32_t flags = 0) {
  return {TENON_KERNEL(op, dtypes, sdk::guarded<run>),
          .layout = TENON_LAYOUT_WHOLE,
          .flags = flags,
          .max_rank = kMaxRank,
          .user_data = const_cast<Operation*>(&operation),
          .prepare = sdk::guarded<prepare>,
          .release_plan = release_plan};
}

template <Numerics numerics, simulation::Compute compute = simulation::arithmetic>
constexpr TenonKernel elementwise(uint32_t op, TenonDTypes dtypes) {
  return whole<Operation{compute, numerics}>(op, dtypes,
                                             TENON_KERNEL_IN_PLACE | TENON_KERNEL_SCALARS);
}

using enum Numerics;

constexpr Operation kProduct{simulation::matmul, product};
constexpr Operation kQuickProduct{simulation::matmul, quick_product};
constexpr Operation kConvolution{.numerics = product, .compile = compile_convolution};

constexpr TenonKernel kKernels[] = {
    {TENON_KERNEL(TENON_OP_COPY, all, sdk::guarded<copy>), .layout = TENON_LAYOUT_STRIDED,
     .flags = TENON_KERNEL_IN_PLACE, .max_rank = kMaxRank},
    whole<Operation{simulation::fill}>(TENON_OP_FILL, all),
    whole<Operation{simulation::iota}>(TENON_OP_IOTA, int32 | TENON_DTYPE(TENON_INT64)),
    whole<Operation{random_bits}>(TENON_OP_RANDOM_BITS, int32),

    elementwise<flushed>(TENON_OP_ADD, all),
    elementwise<flushed>(TENON_OP_SUB, numbers),
    elementwise<flushed>(TENON_OP_MUL, all),
    elementwise<approximate>(TENON_OP_DIV, numbers),
    elementwise<flushed>(TENON_OP_FMOD, numbers),
    elementwise<approximate>(TENON_OP_POW, numbers),
    elementwise<approximate>(TENON_OP_ATAN2, floats),
    elementwise<exact>(TENON_OP_MAXIMUM, all),
    elementwise<exact>(TENON_OP_EQ, all),
    elementwise<exact>(TENON_OP_LT, all),
    elementwise<exact, simulation::where>(TENON_OP_WHERE, all),
    elementwise<exact>(TENON_OP_BITWISE_AND, bits),
    elementwise<exact>(TENON_OP_BITWISE_OR, bits),
    elementwise<exact>(TENON_OP_BITWISE_XOR, bits),
    elementwise<exact>(TENON_OP_SHIFT_LEFT, integers),
    elementwise<exact>(TENON_OP_SHIFT_RIGHT, integers),
    elementwise<flushed>(TENON_OP_FLOOR, floats),
    elementwise<flushed>(TENON_OP_ROUND, floats),
    elementwise<approximate>(TENON_OP_SQRT, floats),
    elementwise<approximate>(TENON_OP_EXP, floats),
    elementwise<approximate>(TENON_OP_EXPM1, floats),
    elementwise<approximate>(TENON_OP_LOG, floats),
    elementwise<approximate>(TENON_OP_LOG1P, floats),
    elementwise<approximate>(TENON_OP_SIN, floats),
    elementwise<approximate>(TENON_OP_COS, floats),
    elementwise<approximate>(TENON_OP_TANH, floats),
    elementwise<approximate>(TENON_OP_ERF, floats),
    elementwise<approximate>(TENON_OP_ERFC, floats),

    whole<Operation{simulation::reduce}>(TENON_OP_REDUCE, all),
    whole<Operation{simulation::scan}>(TENON_OP_SCAN, all),
    whole<Operation{simulation::scatter}>(TENON_OP_SCATTER, all, TENON_KERNEL_IN_PLACE),
    whole<Operation{simulation::argmax}>(TENON_OP_ARGMAX, all),
    whole<Operation{simulation::gather}>(TENON_OP_GATHER, all),
    whole<Operation{simulation::sort, exact, compile_sort}>(TENON_OP_SORT, all),
    // The host passes over the first of each pair unless the program allows less precision.
    whole<kQuickProduct>(TENON_OP_MATMUL, float32, TENON_KERNEL_REDUCED_PRECISION),
    whole<kProduct>(TENON_OP_MATMUL, numbers),

    whole<kQuickProduct>(TENON_OP_MATMUL_BIAS, float32, TENON_KERNEL_REDUCED_PRECISION),
    whole<kProduct>(TENON_OP_MATMUL_BIAS, floats),
    whole<kConvolution>(TENON_OP_CONVOLUTION, floats),
    whole<kConvolution>(TENON_OP_CONVOLUTION_BACKWARD_INPUT, floats),
    whole<kConvolution>(TENON_OP_CONVOLUTION_BACKWARD_WEIGHT, floats),
    whole<Operation{softmax, flushed}>(TENON_OP_SOFTMAX, floats),
    whole<Operation{softmax, flushed}>(TENON_OP_LOG_SOFTMAX, floats),
    whole<Operation{softmax_backward, flushed}>(TENON_OP_SOFTMAX_BACKWARD, floats),
    whole<Operation{softmax_backward, flushed}>(TENON_OP_LOG_SOFTMAX_BACKWARD, floats),
    whole<Operation{layer_norm, flushed}>(TENON_OP_LAYER_NORM, floats),
    whole<Operation{layer_norm_backward, flushed}>(TENON_OP_LAYER_NORM_BACKWARD, floats),
};

}  // namespace

std::span<const TenonKernel> kernels() { return kKernels; }

}  // namespace tenon::npu
