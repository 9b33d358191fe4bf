// int8_matmul: oneDNN's integer gemm where that is exact, and Gemm elsewhere. oneDNN's matmul
// primitive is of no use, as it rounds its int32 sums through float32.
#include "kernels.hpp"
#include "products/gemm.hpp"
#include "products/onednn.hpp"

namespace tenon_cpu {
namespace {

// The pitch of a stack's matrices, if their rows are contiguous and apart. Otherwise 0.
int64_t row_pitch(const View& stack) {
  const View::Dim rows = stack.dims[stack.rank - 2];
  const View::Dim columns = stack.dims[stack.rank - 1];
  const int64_t pitch = rows.size == 1 ? columns.size : rows.stride;
  return (columns.size == 1 || columns.stride == 1) && pitch >= columns.size ? pitch : 0;
}

// A stack of matrices as gemm takes them: by rows, or transposed.
struct Factor {
  Factor(const TenonCall& call, const View& given) : stack(given), pitch(row_pitch(given)) {
    if (pitch == 0) {
      pitch = row_pitch(given.transposed(given.rank - 2, given.rank - 1));
      order = 'T';
    }
    if (pitch == 0) {
      stack = contiguous(call, given, TENON_INT8);
      pitch = row_pitch(stack);
      order = 'N';
    }
  }

  View stack;
  int64_t pitch;
  char order = 'N';
};

template <class T>
T* matrix_at(const View& stack, int64_t index) {
  T* first = reinterpret_cast<T*>(stack.data);
  for (int d = stack.rank - 3; d >= 0; index /= stack.dims[d--].size) {
    first += index % stack.dims[d].size * stack.dims[d].stride;
  }
  return first;
}

// False after a failure, for want of memory.
bool try_integer_gemm(const TenonCall& call, const View& out, int64_t depth) {
  constexpr int64_t multiplications_per_unit = 32;
  const Factor a(call, *call.inputs[0]);
  const Factor b(call, *call.inputs[1]);
  const bool is_direct = row_pitch(out) != 0;
  const View sums =
      is_direct ? out : out.contiguous_at(workspace(call, 4 * out.numel()), TENON_INT32);
  const int64_t m = out.dims[out.rank - 2].size;
  const int64_t n = out.dims[out.rank - 1].size;
  {
    const ThreadLimit limit(threads_for(INT64_MAX, m * n * depth / multiplications_per_unit));
    const int32_t no_offset = 0;
    for (int64_t i = 0; i < out.numel() / (m * n); ++i) {
      if (dnnl::gemm_s8s8s32(a.order, b.order, 'F', m, n, depth, 1, matrix_at<int8_t>(a.stack, i),
                             a.pitch, 0, matrix_at<int8_t>(b.stack, i), b.pitch, 0, 0,
                             matrix_at<int32_t>(sums, i), row_pitch(sums),
                             &no_offset) != dnnl::status::success) {
        return false;
      }
    }
  }
  if (!is_direct) {
    copy(out, sums);
  }
  return true;
}

void run_int8_matmul(const TenonCall& call) {
  // oneDNN adds 128 to one factor and takes that off the sum, which must not overflow in between.
  constexpr int64_t most_terms = INT32_MAX / (255 * 128);
  const View out = *call.outputs[0];
  const int64_t depth = call.inputs[0]->dl.shape[out.rank - 1];
  if (!has_vnni() || depth > most_terms || !try_integer_gemm(call, out, depth)) {
    Gemm(call, out, depth).multiply(out, *call.inputs[0], *call.inputs[1], nullptr);
  }
}

}  // namespace

void add_int8_matmul_kernels(KernelList& kernels) {
  add_kernel(kernels, TENON_OP_INT8_MATMUL, TENON_DTYPE(TENON_INT8), guarded<run_int8_matmul>);
}

}  // namespace tenon_cpu
