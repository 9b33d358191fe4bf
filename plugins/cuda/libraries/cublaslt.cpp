// Matmul through cuBLASLt.
#include <cublasLt.h>

#include <algorithm>
#include <map>
#include <memory>
#include <mutex>

#include "base/call.hpp"
#include "base/device.hpp"
#include "base/status.hpp"
#include "base/table.hpp"
#include "libraries/shared_library.hpp"
#include "libraries/staged.hpp"

namespace tenon::gpu {
namespace {

/// What the library's documentation asks for on Hopper.
constexpr uint64_t kMostWorkspace = uint64_t{32} << 20;
/// Some algorithms number the batch by a grid's last dimension, which ends at 65,535. A power of
/// two keeps every part as aligned as the first.
constexpr int32_t kMostBatches = 1 << 15;

struct Blas : SharedLibrary {
  Blas() : SharedLibrary("libcublasLt.so." + std::to_string(CUBLAS_VER_MAJOR)) {
    if (problem().empty() && !takes_our_descriptors()) {
      refuse("cuBLASLt's descriptors have other sizes than this plugin was built for");
    }
  }

  LIBRARY_FUNCTION(cublasLt, Create);
  LIBRARY_FUNCTION(cublasLt, GetStatusString);
  LIBRARY_FUNCTION(cublasLt, Matmul);
  LIBRARY_FUNCTION(cublasLt, MatmulAlgoGetHeuristic);
  LIBRARY_FUNCTION(cublasLt, MatmulDescInit_internal);
  LIBRARY_FUNCTION(cublasLt, MatmulDescSetAttribute);
  LIBRARY_FUNCTION(cublasLt, MatmulPreferenceInit_internal);
  LIBRARY_FUNCTION(cublasLt, MatmulPreferenceSetAttribute);
  LIBRARY_FUNCTION(cublasLt, MatrixLayoutInit_internal);
  LIBRARY_FUNCTION(cublasLt, MatrixLayoutSetAttribute);

  bool takes_our_descriptors() const {
    cublasLtMatmulDescOpaque_t operation{};
    cublasLtMatrixLayoutOpaque_t layout{};
    cublasLtMatmulPreferenceOpaque_t preference{};
    return MatmulDescInit_internal(&operation, sizeof operation, CUBLAS_COMPUTE_32F, CUDA_R_32F) ==
               CUBLAS_STATUS_SUCCESS &&
           MatrixLayoutInit_internal(&layout, sizeof layout, CUDA_R_32F, 1, 1, 1) ==
               CUBLAS_STATUS_SUCCESS &&
           MatmulPreferenceInit_internal(&preference, sizeof preference) == CUBLAS_STATUS_SUCCESS;
  }

  void check(cublasStatus_t status) const {
    if (status != CUBLAS_STATUS_SUCCESS) {
      fail(status == CUBLAS_STATUS_ALLOC_FAILED ? TENON_OUT_OF_MEMORY : TENON_FAILED,
           (std::string("cuBLASLt: ") + GetStatusString(status)).c_str());
    }
  }

  template <class Object, class Attribute, class Value>
  void set(cublasStatus_t (*setter)(Object*, Attribute, const void*, size_t), Object& object,
           Attribute attribute, Value value) const {
    check(setter(&object, attribute, &value, sizeof value));
  }

  /// A handle holds no state that a call changes, so threads and streams share their device's.
  cublasLtHandle_t handle_of(const TenonDevice& device) {
    const std::scoped_lock lock(mutex);
    cublasLtHandle_t& handle = handles[device.index];
    if (handle == nullptr) {
      check(Create(&handle));
    }
    return handle;
  }

  std::mutex mutex;
  std::map<int, cublasLtHandle_t> handles;
};

struct Plan {
  BlasProduct product;
  cublasLtHandle_t handle = nullptr;
  bool widens = false;  ///< whether the library gets the bias and the result in float32
  cublasLtMatmulDescOpaque_t operation{};
  cublasLtMatrixLayoutOpaque_t b{};
  cublasLtMatrixLayoutOpaque_t a{};
  cublasLtMatrixLayoutOpaque_t out{};
  cublasLtMatmulHeuristicResult_t choice{};
};

cudaDataType_t type_of(uint32_t dtype) {
  // clang-format off
  switch (dtype) {
    case TENON_FLOAT16:  return CUDA_R_16F;
    case TENON_BFLOAT16: return CUDA_R_16BF;
    case TENON_FLOAT32:  return CUDA_R_32F;
    default:             return CUDA_R_64F;
  }
  // clang-format on
}

void describe_operation(const Blas& blas, const TenonCall& call, bool tf32, Plan& plan) {
  const bool wide = call.dtype == TENON_FLOAT64;
  const cublasComputeType_t narrow = tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
  blas.check(blas.MatmulDescInit_internal(&plan.operation, sizeof plan.operation,
                                          wide ? CUBLAS_COMPUTE_64F : narrow,
                                          wide ? CUDA_R_64F : CUDA_R_32F));
  const auto set = [&](cublasLtMatmulDescAttributes_t attribute, int32_t value) {
    blas.set(blas.MatmulDescSetAttribute, plan.operation, attribute, value);
  };
  set(CUBLASLT_MATMUL_DESC_TRANSA, plan.product.b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  set(CUBLASLT_MATMUL_DESC_TRANSB, plan.product.a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  if (call.op == TENON_OP_MATMUL_BIAS) {
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_BIAS);
    // The heuristic takes the bias's alignment from this address, and does not read there.
    blas.set(blas.MatmulDescSetAttribute, plan.operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER,
             uintptr_t{Staged::kAlignment});
  }
  const auto lay_out = [&](cublasLtMatrixLayoutOpaque_t& layout, const BlasMatrix& matrix,
                           uint32_t dtype) {
    blas.check(blas.MatrixLayoutInit_internal(&layout, sizeof layout, type_of(dtype), matrix.rows,
                                              matrix.columns, matrix.leading));
    blas.set(blas.MatrixLayoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
             std::min(plan.product.batches, kMostBatches));
    blas.set(blas.MatrixLayoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
             matrix.batch_stride);
  };
  lay_out(plan.b, plan.product.b, call.dtype);
  lay_out(plan.a, plan.product.a, call.dtype);
  lay_out(plan.out, plan.product.out, plan.widens ? uint32_t{TENON_FLOAT32} : call.dtype);
}

bool choose_algorithm(const Blas& blas, Plan& plan) {
  cublasLtMatmulPreferenceOpaque_t preference{};
  blas.check(blas.MatmulPreferenceInit_internal(&preference, sizeof preference));
  const auto set = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    blas.set(blas.MatmulPreferenceSetAttribute, preference, attribute, value);
  };
  set(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kMostWorkspace);
  // The other schemes add a split sum's parts in the output's type, or in any order.
  set(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  for (const auto attribute :
       {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
    set(attribute, Staged::kAlignment);
  }
  int found = 0;
  const cublasStatus_t status =
      blas.MatmulAlgoGetHeuristic(plan.handle, &plan.operation, &plan.b, &plan.a, &plan.out,
                                  &plan.out, &preference, 1, &plan.choice, &found);
  if (status == CUBLAS_STATUS_NOT_SUPPORTED) {
    return false;
  }
  blas.check(status);
  return found > 0 && plan.choice.state == CUBLAS_STATUS_SUCCESS;
}

template <bool tf32>
TenonStatus prepare(const TenonCall& call, void** made) {
  Blas& blas = loaded<Blas>(*call.host);
  if (!blas.problem().empty()) {
    return declined(blas.problem().c_str());
  }
  const auto product =
      describe_product(call.inputs[0]->dl, call.inputs[1]->dl, call.outputs[0]->dl);
  if (!product) {
    return declined("cuBLASLt counts in 32 bits");
  }
  auto plan = std::make_unique<Plan>(*product, blas.handle_of(*call.device));
  plan->widens = call.op == TENON_OP_MATMUL_BIAS && (TENON_DTYPE(call.dtype) & kHalves) != 0 &&
                 may_round_twice(*product);
  describe_operation(blas, call, tf32, *plan);
  if (!choose_algorithm(blas, *plan)) {
    return declined("cuBLASLt has no algorithm for this call");
  }
  *made = plan.release();
  return TENON_OK;
}

void matmul(const TenonCall& call) {
  const Blas& blas = loaded<Blas>(*call.host);
  Plan& plan = *static_cast<Plan*>(call.plan);
  const auto* a =
      static_cast<const char*>(Staged(call, call.inputs[0], plan.product.a.strides).read());
  const auto* b =
      static_cast<const char*>(Staged(call, call.inputs[1], plan.product.b.strides).read());
  const Staged out(call, call.outputs[0], plan.product.out.strides, plan.widens);
  // A copy, as threads share the plan.
  cublasLtMatmulDescOpaque_t operation = plan.operation;
  if (call.op == TENON_OP_MATMUL_BIAS) {
    static const Strides* const adjacent = new Strides{1};
    blas.set(blas.MatmulDescSetAttribute, operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER,
             Staged(call, call.inputs[2], *adjacent, plan.widens).read());
  }
  const size_t bytes = plan.choice.workspaceSize;
  const Factors factors(call.dtype);
  void* scratch = bytes != 0 ? workspace_bytes(call, bytes) : nullptr;
  const BlasProduct& product = plan.product;
  for (int64_t first = 0; first < product.batches; first += kMostBatches) {
    cublasLtMatrixLayoutOpaque_t layouts[] = {plan.b, plan.a, plan.out};
    if (const int64_t left = product.batches - first; first > 0 && left < kMostBatches) {
      for (cublasLtMatrixLayoutOpaque_t& layout : layouts) {
        blas.set(blas.MatrixLayoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
                 static_cast<int32_t>(left));
      }
    }
    const int64_t step = first * element_size(call.inputs[0]);
    void* results =
        static_cast<char*>(out.address()) + first * out.element_bytes() * product.out.batch_stride;
    blas.check(blas.Matmul(plan.handle, &operation, factors.one, b + step * product.b.batch_stride,
                           &layouts[0], a + step * product.a.batch_stride, &layouts[1],
                           factors.zero, results, &layouts[2], results, &layouts[2],
                           &plan.choice.algo, scratch, bytes, call.stream->native));
  }
  out.write_back();
}

template <bool tf32>
constexpr TenonKernel entry(uint32_t op) {
  return {TENON_KERNEL(op, tf32 ? TENON_DTYPE(TENON_FLOAT32) : kFloats, run_entry<matmul>),
          .layout = TENON_LAYOUT_STRIDED,
          .flags = tf32 ? uint32_t{TENON_KERNEL_REDUCED_PRECISION} : 0,
          .max_rank = 3,
          .prepare = prepare_entry<prepare<tf32>>,
          .release_plan = [](TenonDevice*, void* plan) { delete static_cast<Plan*>(plan); }};
}

const Registration entries(Preference::library,
                           {entry<true>(TENON_OP_MATMUL), entry<false>(TENON_OP_MATMUL),
                            entry<true>(TENON_OP_MATMUL_BIAS), entry<false>(TENON_OP_MATMUL_BIAS)});

}  // namespace
}  // namespace tenon::gpu
