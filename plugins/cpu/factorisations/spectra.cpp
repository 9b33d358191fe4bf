// eigh and svd, by divide and conquer.
#include "factorisations/batch.hpp"
#include "kernels.hpp"

namespace tenon_cpu {
namespace {

template <class T>
void eigh(const TenonCall& call) {
  const Lapack<T>& routines = lapack<T>();
  const int64_t n = rows_of(call.inputs[0]);
  const bool vectors = call.attrs[TENON_EIGH_VECTORS].as.i != 0;
  const char* job = vectors ? "V" : "N";
  require_lapack_size(2 * n * (n + 64));
  T wanted = 0;
  int integers_size = 0;
  int ignored = 0;
  routines.syevd(job, "L", num(n), nullptr, num(n), nullptr, &wanted, num(-1), &integers_size,
                 num(-1), &ignored, 1, 1);
  // With no more than it asks for, it applies the reflections one by one.
  const int64_t work_size = workspace_size(wanted) + 64 * (n + 65);
  Arrays arrays;
  const auto matrix = arrays.add<T>(n * n);
  const auto values = arrays.add<T>(n);
  const auto work = arrays.add<T>(work_size);
  const auto integer_work = arrays.add<int>(integers_size);
  for_each_matrix(
      call, arrays, 2 * volume(n, n, n + 50), [&](std::byte* memory, int64_t number, bool) {
        T* a = matrix.in(memory);
        copy(column_major(a, n, n), matrix_of(call.inputs[0], number));
        int info = 0;
        routines.syevd(job, "L", num(n), a, num(n), values.in(memory), work.in(memory),
                       num(work_size), integer_work.in(memory), num(integers_size), &info, 1, 1);
        copy(matrix_of(call.outputs[0], number), row_major(values.in(memory), 1, n));
        if (vectors) {
          copy(matrix_of(call.outputs[1], number), column_major(a, n, n));
        } else {
          element_of<T>(call.outputs[1], number) = 0;
        }
        element_of<int32_t>(call.outputs[2], number) = std::abs(info);
      });
}

template <class T>
void svd(const TenonCall& call) {
  const Lapack<T>& routines = lapack<T>();
  // A wide matrix goes as its transpose, on which LAPACK walks along columns.
  const bool is_wide = rows_of(call.inputs[0]) < columns_of(call.inputs[0]);
  const auto upright = [&](const TenonTensor* x, int64_t number) {
    return is_wide ? matrix_of(x, number).transposed(0, 1) : matrix_of(x, number);
  };
  const TenonTensor* left = call.outputs[is_wide ? 2 : 0];
  const TenonTensor* right = call.outputs[is_wide ? 0 : 2];
  const int64_t m = upright(call.inputs[0], 0).dims[0].size;
  const int64_t n = upright(call.inputs[0], 0).dims[1].size;
  const bool vectors = call.attrs[TENON_SVD_VECTORS].as.i != 0;
  const bool full = call.attrs[TENON_SVD_FULL].as.i != 0;
  const char* job = !vectors ? "N" : full ? "A" : "S";
  const int64_t columns = !vectors ? 0 : full ? m : n;
  require_lapack_size(std::max(m * std::max(n, columns), 5 * n * n + 64 * (m + n)));
  T wanted = 0;
  int ignored = 0;
  routines.gesdd(job, num(m), num(n), nullptr, num(m), nullptr, nullptr, num(m), nullptr, num(n),
                 &wanted, num(-1), nullptr, &ignored, 1);
  const int64_t work_size = workspace_size(wanted);
  Arrays arrays;
  const auto matrix = arrays.add<T>(m * n);
  const auto values = arrays.add<T>(n);
  const auto u = arrays.add<T>(m * columns);
  const auto vt = arrays.add<T>(vectors ? n * n : 0);
  const auto work = arrays.add<T>(work_size);
  const auto integer_work = arrays.add<int>(8 * n);
  for_each_matrix(call, arrays, 4 * volume(m, n, n + 50),
                  [&](std::byte* memory, int64_t number, bool) {
                    T* a = matrix.in(memory);
                    copy(column_major(a, m, n), upright(call.inputs[0], number));
                    int info = 0;
                    routines.gesdd(job, num(m), num(n), a, num(m), values.in(memory), u.in(memory),
                                   num(m), vt.in(memory), num(n), work.in(memory), num(work_size),
                                   integer_work.in(memory), &info, 1);
                    copy(matrix_of(call.outputs[1], number), row_major(values.in(memory), 1, n));
                    if (vectors) {
                      copy(upright(left, number), column_major(u.in(memory), m, columns));
                      copy(upright(right, number), column_major(vt.in(memory), n, n));
                    } else {
                      element_of<T>(left, number) = element_of<T>(right, number) = 0;
                    }
                    element_of<int32_t>(call.outputs[3], number) = std::abs(info);
                  });
}

}  // namespace

void add_spectrum_kernels(KernelList& kernels) {
  add_kernel(kernels, TENON_OP_EIGH, lapack_dtypes, guarded<by_dtype<eigh<float>, eigh<double>>>);
  add_kernel(kernels, TENON_OP_SVD, lapack_dtypes, guarded<by_dtype<svd<float>, svd<double>>>);
}

}  // namespace tenon_cpu
