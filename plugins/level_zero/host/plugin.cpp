// The entry point, and the kernel table.
#include <iterator>

#include "ops/ops.hpp"

namespace tenon::level_zero {
namespace {

template <void (*op)(const Call&)>
void run_on(Device& /*device*/, const TenonCall* call) {
  op(Call(*call));
}

template <void (*op)(const Call&)>
TenonStatus run(const TenonCall* call) {
  return on_device<run_on<op>>(call->device, call);
}

constexpr TenonDTypes kAll = TENON_DTYPES_ALL;
constexpr TenonDTypes kFloats = TENON_DTYPES_FLOAT;
constexpr TenonDTypes kIntegers = TENON_DTYPES_INTEGER;
constexpr TenonDTypes kNumbers = kIntegers | kFloats;
constexpr TenonDTypes kBits = kIntegers | TENON_DTYPE(TENON_BOOL);

template <void (*op)(const Call&)>
constexpr TenonKernel entry(uint32_t id, TenonDTypes dtypes, uint32_t flags = 0) {
  return {TENON_KERNEL(id, dtypes, run<op>), .layout = TENON_LAYOUT_STRIDED, .flags = flags,
          .max_rank = kMaxRank};
}

template <void (*op)(const Call&)>
constexpr TenonKernel elementwise(uint32_t id, TenonDTypes dtypes) {
  return entry<op>(id, dtypes, TENON_KERNEL_IN_PLACE | TENON_KERNEL_SCALARS);
}

constexpr TenonKernel kKernels[] = {
    elementwise<copy>(TENON_OP_COPY, kAll),
    elementwise<where>(TENON_OP_WHERE, kAll),
    entry<fill>(TENON_OP_FILL, kAll),
    entry<generate>(TENON_OP_IOTA, TENON_DTYPE(TENON_INT32) | TENON_DTYPE(TENON_INT64)),
    entry<generate>(TENON_OP_RANDOM_BITS, TENON_DTYPE(TENON_INT32)),

    elementwise<arithmetic>(TENON_OP_ADD, kAll),
    elementwise<arithmetic>(TENON_OP_SUB, kNumbers),
    elementwise<arithmetic>(TENON_OP_MUL, kAll),
    elementwise<arithmetic>(TENON_OP_DIV, kNumbers),
    elementwise<arithmetic>(TENON_OP_FMOD, kIntegers),
    elementwise<arithmetic>(TENON_OP_POW, kIntegers),
    elementwise<arithmetic>(TENON_OP_MAXIMUM, kAll),
    elementwise<arithmetic>(TENON_OP_MINIMUM, kAll),
    elementwise<arithmetic>(TENON_OP_EQ, kAll),
    elementwise<arithmetic>(TENON_OP_LT, kAll),
    elementwise<arithmetic>(TENON_OP_BITWISE_AND, kBits),
    elementwise<arithmetic>(TENON_OP_BITWISE_OR, kBits),
    elementwise<arithmetic>(TENON_OP_BITWISE_XOR, kBits),
    elementwise<arithmetic>(TENON_OP_SHIFT_LEFT, kIntegers),
    elementwise<arithmetic>(TENON_OP_SHIFT_RIGHT, kIntegers),
    elementwise<arithmetic>(TENON_OP_FLOOR, kFloats),
    elementwise<arithmetic>(TENON_OP_ROUND, kFloats),
    elementwise<arithmetic>(TENON_OP_SQRT, kFloats),
    elementwise<arithmetic>(TENON_OP_NEG, kNumbers),
    elementwise<arithmetic>(TENON_OP_ABS, kNumbers),
    elementwise<arithmetic>(TENON_OP_RELU, kNumbers),
    elementwise<arithmetic>(TENON_OP_RELU_BACKWARD, kFloats),

    elementwise<function>(TENON_OP_FMOD, kFloats),
    elementwise<function>(TENON_OP_POW, kFloats),
    elementwise<function>(TENON_OP_ATAN2, kFloats),
    elementwise<function>(TENON_OP_EXP, kFloats),
    elementwise<function>(TENON_OP_EXPM1, kFloats),
    elementwise<function>(TENON_OP_LOG, kFloats),
    elementwise<function>(TENON_OP_LOG1P, kFloats),
    elementwise<function>(TENON_OP_SIN, kFloats),
    elementwise<function>(TENON_OP_COS, kFloats),
    elementwise<function>(TENON_OP_TANH, kFloats),
    elementwise<function>(TENON_OP_ERF, kFloats),
    elementwise<function>(TENON_OP_ERFC, kFloats),
    elementwise<function>(TENON_OP_SIGMOID, kFloats),

    entry<reduce>(TENON_OP_REDUCE, kAll),
    entry<scan>(TENON_OP_SCAN, kAll),
    entry<argmax>(TENON_OP_ARGMAX, kAll),
    entry<gather>(TENON_OP_GATHER, kAll),
    entry<scatter>(TENON_OP_SCATTER, kAll, TENON_KERNEL_IN_PLACE),
    entry<sort>(TENON_OP_SORT, kAll),
    entry<matmul>(TENON_OP_MATMUL, kNumbers),
    entry<matmul>(TENON_OP_MATMUL_BIAS, kFloats),
};

constexpr TenonPlugin kPlugin = {
    TENON_PLUGIN_HEADER,
    .kernel_count = std::size(kKernels),
    .name = "level_zero",
    .device = &kDeviceTable,
    .allocator = &kAllocatorTable,
    .kernels = kKernels,
    .version = TENON_LEVEL_ZERO_VERSION,
};

}  // namespace
}  // namespace tenon::level_zero

TenonStatus tenon_plugin_init(const TenonHost* host, const TenonPlugin** plugin) {
  tenon::sdk::host = host;
  *plugin = &tenon::level_zero::kPlugin;
  return TENON_OK;
}
