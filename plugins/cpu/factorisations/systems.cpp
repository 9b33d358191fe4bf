// cholesky, solve and solve_triangular. To LAPACK, a row-major matrix is its transpose.
#include "factorisations/batch.hpp"
#include "factorisations/tiny_pivots.hpp"
#include "kernels.hpp"

namespace tenon_cpu {
namespace {

template <class T>
void cholesky(const TenonCall& call) {
  const Lapack<T>& routines = lapack<T>();
  const int64_t n = rows_of(call.inputs[0]);
  require_lapack_size(n * n);
  Arrays arrays;
  const auto factor = arrays.add<T>(n * n);
  for_each_matrix(call, arrays, volume(n, n, n) / 6, [&](std::byte* memory, int64_t number, bool) {
    T* l = factor.in(memory);
    copy(column_major(l, n, n), matrix_of(call.inputs[0], number));
    int info = 0;
    routines.potrf("L", num(n), l, num(n), &info, 1);
    // OpenBLAS takes a NaN for a positive pivot.
    for (int64_t j = info != 0 ? info - 1 : n; j-- > 0;) {
      info = std::isnan(l[j * n + j]) ? static_cast<int>(j + 1) : info;
    }
    for (int64_t j = 1; j < n; ++j) {
      std::fill_n(l + j * n, j, T{0});
    }
    copy(matrix_of(call.outputs[0], number), column_major(l, n, n));
    element_of<int32_t>(call.outputs[1], number) = info;
  });
}

// Whether a thread's memory still holds this matrix, since the batch is a broadcast one.
bool is_loaded(const TenonTensor* a, int64_t number, bool is_first) {
  return !is_first && matrix_of(a, number).data == matrix_of(a, number - 1).data;
}

template <class T>
void solve(const TenonCall& call) {
  const Lapack<T>& routines = lapack<T>();
  const int64_t n = rows_of(call.inputs[1]);
  const int64_t k = columns_of(call.inputs[1]);
  require_lapack_size(n * std::max(n, k));
  Arrays arrays;
  const auto factors = arrays.add<T>(n * n);
  const auto sides = arrays.add<T>(n * k);
  const auto pivots = arrays.add<int>(n);
  const auto outcome = arrays.add<int>(1);
  const double work = volume(n, n, n / 3 + k);
  // An `info` of the first pass, which leaves that system to the second.
  constexpr int postponed = -1;
  for_each_matrix(call, arrays, work, [&](std::byte* memory, int64_t number, bool is_first) {
    T* lu = factors.in(memory);
    T* x = sides.in(memory);
    int* info = outcome.in(memory);
    if (!is_loaded(call.inputs[0], number, is_first)) {
      copy(column_major(lu, n, n), matrix_of(call.inputs[0], number));
      routines.getrf(num(n), num(n), lu, num(n), pivots.in(memory), info);
      *info = has_tiny_pivot(lu, n) ? postponed : *info;
    }
    copy(column_major(x, n, k), matrix_of(call.inputs[1], number));
    int ignored = 0;
    routines.getrs("N", num(n), num(k), lu, num(n), pivots.in(memory), x, num(n), &ignored, 1);
    copy(matrix_of(call.outputs[0], number), column_major(x, n, k));
    element_of<int32_t>(call.outputs[1], number) = *info;
  });

  Extended* rows = nullptr;
  for (int64_t number = 0, count = matrices_in(call.inputs[0]); number < count; ++number) {
    if (int32_t& info = element_of<int32_t>(call.outputs[1], number); info == postponed) {
      if (rows == nullptr) {
        rows = reinterpret_cast<Extended*>(workspace(call, n * (n + k) * int64_t{sizeof *rows}));
      }
      info = eliminate<T>(matrix_of(call.inputs[0], number), matrix_of(call.inputs[1], number),
                          matrix_of(call.outputs[0], number), rows);
    }
  }
}

// The columns of b that are solved together, if there are many: they stay in the cache, and threads
// share the strips.
int64_t strip_width(int64_t n) { return std::max<int64_t>(256, (1 << 15) / n); }

// How many matrices in a row are the same one, since the batch is a broadcast one.
int64_t repeats_in(const TenonTensor* a) {
  int64_t repeats = 1;
  for (int d = a->dl.ndim - 3; d >= 0 && (a->dl.strides[d] == 0 || a->dl.shape[d] == 1); --d) {
    repeats *= a->dl.shape[d];
  }
  return repeats;
}

// It works in rounds: threads copy some triangles, each once, and then share their strips.
template <class T>
void solve_triangular(const TenonCall& call) {
  const Lapack<T>& routines = lapack<T>();
  const int64_t n = rows_of(call.inputs[1]);
  const int64_t k = columns_of(call.inputs[1]);
  const int64_t width = std::min(k, strip_width(n));
  require_lapack_size(n * std::max(n, width));
  const bool upper = call.attrs[TENON_SOLVE_TRIANGULAR_UPPER].as.i != 0;
  const bool unit = call.attrs[TENON_SOLVE_TRIANGULAR_UNIT].as.i != 0;

  const int64_t strips = ceil_div(k, width);
  const int64_t pieces = matrices_in(call.inputs[0]) * strips;
  const int threads =
      std::min(threads_for(pieces, pieces * (n * n * width / 8 + 2000)), most_lapack_callers);
  const int64_t repeats = repeats_in(call.inputs[0]);
  const int64_t distinct = matrices_in(call.inputs[0]) / repeats;
  const int64_t per_round = std::min(distinct, threads * ceil_div(1 << 15, n * n + 16));
  const Scratch triangles(call, static_cast<int>(per_round), n * n * int64_t{sizeof(T)});
  const Scratch sides(call, threads, n * width * int64_t{sizeof(T)});

  const auto solve_strip = [&](const T* a, T* x, int64_t number, int64_t first) {
    const int64_t columns = std::min(width, k - first);
    copy(row_major(x, n, columns), matrix_of(call.inputs[1], number).slice(1, first, columns));
    if (!unit && has_tiny_pivot(a, n)) {
      substitute(a, n, x, columns, n, columns, upper);
    } else {
      routines.trsm("R", upper ? "L" : "U", "N", unit ? "U" : "N", num(columns), num(n),
                    Value<T>(1), a, num(n), x, num(columns));
    }
    copy(matrix_of(call.outputs[0], number).slice(1, first, columns), row_major(x, n, columns));
  };
  const auto for_each = [&](int64_t items, const auto& body) {
    parallel_for(static_cast<int>(std::min<int64_t>(threads, items)), items,
                 [&](int thread, int64_t begin, int64_t end) {
                   for (int64_t item = begin; item < end; ++item) {
                     body(thread, item);
                   }
                 });
  };
  const LapackThreads alone(1);
  for (int64_t done = 0; done < distinct; done += per_round) {
    const int64_t count = std::min(per_round, distinct - done);
    for_each(count, [&](int, int64_t slot) {
      copy(row_major(triangles.of<T>(static_cast<int>(slot)), n, n),
           matrix_of(call.inputs[0], (done + slot) * repeats));
    });
    for_each(count * repeats * strips, [&](int thread, int64_t piece) {
      solve_strip(triangles.of<T>(static_cast<int>(piece / strips / repeats)), sides.of<T>(thread),
                  done * repeats + piece / strips, piece % strips * width);
    });
  }
}

}  // namespace

void add_system_kernels(KernelList& kernels) {
  add_kernel(kernels, TENON_OP_CHOLESKY, lapack_dtypes,
             guarded<by_dtype<cholesky<float>, cholesky<double>>>);
  add_kernel(kernels, TENON_OP_SOLVE, lapack_dtypes,
             guarded<by_dtype<solve<float>, solve<double>>>);
  add_kernel(kernels, TENON_OP_SOLVE_TRIANGULAR, lapack_dtypes,
             guarded<by_dtype<solve_triangular<float>, solve_triangular<double>>>);
}

}  // namespace tenon_cpu
