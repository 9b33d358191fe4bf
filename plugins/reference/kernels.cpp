#include "kernels.hpp"

#include <exception>
#include <new>

namespace tenon::reference {
namespace {

template <TenonStatus (*kernel)(const TenonCall&)>
TenonStatus run(const TenonCall* call) noexcept {
  try {
    return kernel(*call);
  } catch (const std::bad_alloc&) {
    return call->host->fail(TENON_OUT_OF_MEMORY, "no host memory for the kernel's widened values");
  } catch (const std::exception& error) {
    return call->host->fail(TENON_FAILED, error.what());
  }
}

constexpr TenonKernel entry(uint32_t op, TenonDTypes dtypes,
                            TenonStatus (*function)(const TenonCall*), uint32_t flags = 0) {
  return {TENON_KERNEL(op, dtypes, function), .layout = TENON_LAYOUT_STRIDED, .flags = flags};
}

constexpr TenonKernel elementwise(uint32_t op, TenonDTypes dtypes,
                                  TenonStatus (*function)(const TenonCall*) = run<arithmetic>) {
  return entry(op, dtypes, function, TENON_KERNEL_IN_PLACE | TENON_KERNEL_SCALARS);
}

constexpr TenonDTypes all = TENON_DTYPES_ALL;
constexpr TenonDTypes floats = TENON_DTYPES_FLOAT;
constexpr TenonDTypes long_floats = TENON_DTYPE(TENON_FLOAT32) | TENON_DTYPE(TENON_FLOAT64);
constexpr TenonDTypes integers = TENON_DTYPES_INTEGER;
constexpr TenonDTypes numbers = integers | floats;
constexpr TenonDTypes bitwise = integers | TENON_DTYPE(TENON_BOOL);

constexpr TenonKernel table[] = {
    elementwise(TENON_OP_COPY, all, run<copy>),
    entry(TENON_OP_FILL, all, run<fill>),
    entry(TENON_OP_IOTA, TENON_DTYPE(TENON_INT32) | TENON_DTYPE(TENON_INT64), run<iota>),
    entry(TENON_OP_RANDOM_BITS, TENON_DTYPE(TENON_INT32), run<random_bits>),
    elementwise(TENON_OP_ADD, all),
    elementwise(TENON_OP_SUB, numbers),
    elementwise(TENON_OP_MUL, all),
    elementwise(TENON_OP_DIV, numbers),
    elementwise(TENON_OP_FMOD, numbers),
    elementwise(TENON_OP_POW, numbers),
    elementwise(TENON_OP_ATAN2, floats),
    elementwise(TENON_OP_MAXIMUM, all),
    elementwise(TENON_OP_EQ, all, run<compare>),
    elementwise(TENON_OP_LT, all, run<compare>),
    elementwise(TENON_OP_WHERE, all, run<where>),
    elementwise(TENON_OP_BITWISE_AND, bitwise),
    elementwise(TENON_OP_BITWISE_OR, bitwise),
    elementwise(TENON_OP_BITWISE_XOR, bitwise),
    elementwise(TENON_OP_SHIFT_LEFT, integers),
    elementwise(TENON_OP_SHIFT_RIGHT, integers),
    elementwise(TENON_OP_FLOOR, floats),
    elementwise(TENON_OP_ROUND, floats),
    elementwise(TENON_OP_SQRT, floats),
    elementwise(TENON_OP_EXP, floats),
    elementwise(TENON_OP_EXPM1, floats),
    elementwise(TENON_OP_LOG, floats),
    elementwise(TENON_OP_LOG1P, floats),
    elementwise(TENON_OP_SIN, floats),
    elementwise(TENON_OP_COS, floats),
    elementwise(TENON_OP_TANH, floats),
    elementwise(TENON_OP_ERF, floats),
    elementwise(TENON_OP_ERFC, floats),
    entry(TENON_OP_REDUCE, all, run<reduce>),
    entry(TENON_OP_SCAN, all, run<scan>),
    entry(TENON_OP_SCATTER, all, run<scatter>, TENON_KERNEL_IN_PLACE),
    entry(TENON_OP_ARGMAX, all, run<argmax>),
    entry(TENON_OP_GATHER, all, run<gather>),
    entry(TENON_OP_SORT, all, run<sort>),
    entry(TENON_OP_MATMUL, numbers, run<matmul>),

    entry(TENON_OP_FFT, TENON_DTYPE(TENON_FLOAT32) | TENON_DTYPE(TENON_FLOAT64), run<fft>),

    elementwise(TENON_OP_NEG, numbers),
    elementwise(TENON_OP_ABS, numbers),
    elementwise(TENON_OP_MINIMUM, all),
    elementwise(TENON_OP_RELU, numbers),
    elementwise(TENON_OP_RELU_BACKWARD, floats),
    elementwise(TENON_OP_SIGMOID, floats),
    entry(TENON_OP_SOFTMAX, floats, run<softmax>),
    entry(TENON_OP_LOG_SOFTMAX, floats, run<softmax>),
    entry(TENON_OP_SOFTMAX_BACKWARD, floats, run<softmax_backward>),
    entry(TENON_OP_LOG_SOFTMAX_BACKWARD, floats, run<log_softmax_backward>),
    entry(TENON_OP_MATMUL_BIAS, floats, run<matmul>),
    entry(TENON_OP_CSR_MATMUL, numbers, run<csr_matmul>),
    entry(TENON_OP_COO_MATMUL, numbers, run<coo_matmul>),
    entry(TENON_OP_CONVOLUTION, floats, run<convolution>),
    entry(TENON_OP_CONVOLUTION_BACKWARD_INPUT, floats, run<convolution_backward_input>),
    entry(TENON_OP_CONVOLUTION_BACKWARD_WEIGHT, floats, run<convolution_backward_weight>),
    entry(TENON_OP_MAX_POOL, floats, run<max_pool>),
    elementwise(TENON_OP_SGD_STEP, floats, run<sgd_step>),
    elementwise(TENON_OP_SGD_MOMENTUM_STEP, floats, run<sgd_momentum_step>),
    elementwise(TENON_OP_ADAM_STEP, floats, run<adam_step>),
    elementwise(TENON_OP_AMSGRAD_STEP, floats, run<adam_step>),
    elementwise(TENON_OP_GELU, floats),
    elementwise(TENON_OP_GELU_BACKWARD, floats),
    elementwise(TENON_OP_GELU_TANH, floats),
    elementwise(TENON_OP_GELU_TANH_BACKWARD, floats),
    elementwise(TENON_OP_SILU, floats),
    elementwise(TENON_OP_SILU_BACKWARD, floats),
    entry(TENON_OP_LAYER_NORM, floats, run<norm>),
    entry(TENON_OP_LAYER_NORM_BACKWARD, floats, run<norm_backward>),
    entry(TENON_OP_RMS_NORM, floats, run<norm>),
    entry(TENON_OP_RMS_NORM_BACKWARD, floats, run<norm_backward>),
    entry(TENON_OP_BATCH_NORM, floats, run<norm>),
    entry(TENON_OP_BATCH_NORM_BACKWARD, floats, run<norm_backward>),
    entry(TENON_OP_BATCH_NORM_INFERENCE, floats, run<batch_norm_inference>),
    entry(TENON_OP_ATTENTION, floats, run<attention>),
    entry(TENON_OP_ATTENTION_BACKWARD, floats, run<attention_backward>),
    entry(TENON_OP_AVG_POOL, floats, run<avg_pool>),
    entry(TENON_OP_AVG_POOL_BACKWARD, floats, run<avg_pool_backward>),
    entry(TENON_OP_MAX_POOL_BACKWARD, floats, run<max_pool_backward>),
    entry(TENON_OP_CROSS_ENTROPY, floats, run<cross_entropy>),
    entry(TENON_OP_CROSS_ENTROPY_BACKWARD, floats, run<cross_entropy_backward>),

    entry(TENON_OP_QR, long_floats, run<qr>),
    entry(TENON_OP_CHOLESKY, long_floats, run<cholesky>),
    entry(TENON_OP_SOLVE, long_floats, run<solve>),
    entry(TENON_OP_SOLVE_TRIANGULAR, long_floats, run<solve_triangular>),
    entry(TENON_OP_EIGH, long_floats, run<eigh>),
    entry(TENON_OP_SVD, long_floats, run<svd>),
    entry(TENON_OP_INT8_MATMUL, TENON_DTYPE(TENON_INT8), run<matmul>),
};

}  // namespace

std::span<const TenonKernel> kernels() { return table; }

}  // namespace tenon::reference
