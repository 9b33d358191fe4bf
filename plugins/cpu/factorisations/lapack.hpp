// LAPACK, from OpenBLAS, which is loaded on first use. Matrices are column-major.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tenon_cpu {

// Fortran's way to pass a number or a letter: by address. It lasts for the call.
template <class T>
class Value {
 public:
  Value(T value) : value_(value) {}
  operator const T*() const { return &value_; }

 private:
  T value_;
};

// A size. The caller has made sure that it fits.
inline Value<int> num(int64_t value) { return static_cast<int>(value); }

// Each letter has a length, after all other arguments.
template <class T>
struct Lapack {
  using N = const int*;
  using Letter = const char*;

  void (*geqrf)(N m, N n, T* a, N lda, T* tau, T* work, N lwork, int* info);
  void (*orgqr)(N m, N n, N k, T* a, N lda, const T* tau, T* work, N lwork, int* info);
  void (*geqrt3)(N m, N n, T* a, N lda, T* t, N ldt, int* info);
  void (*potrf)(Letter uplo, N n, T* a, N lda, int* info, size_t);
  void (*getrf)(N m, N n, T* a, N lda, int* pivots, int* info);
  void (*getrs)(Letter trans, N n, N k, const T* a, N lda, const int* pivots, T* b, N ldb,
                int* info, size_t);
  void (*syevd)(Letter job, Letter uplo, N n, T* a, N lda, T* w, T* work, N lwork, int* iwork,
                N liwork, int* info, size_t, size_t);
  void (*gesdd)(Letter job, N m, N n, T* a, N lda, T* s, T* u, N ldu, T* vt, N ldvt, T* work,
                N lwork, int* iwork, int* info, size_t);
  // OpenBLAS has these in C, without the lengths.
  void (*trsm)(Letter side, Letter uplo, Letter trans, Letter diag, N m, N n, const T* alpha,
               const T* a, N lda, T* b, N ldb);
  void (*trmm)(Letter side, Letter uplo, Letter trans, Letter diag, N m, N n, const T* alpha,
               const T* a, N lda, T* b, N ldb);
  void (*gemm)(Letter trans_a, Letter trans_b, N m, N n, N k, const T* alpha, const T* a, N lda,
               const T* b, N ldb, const T* beta, T* c, N ldc);
};

// For float and double. Fails if the library cannot be loaded.
template <class T>
const Lapack<T>& lapack();

// LAPACK may compute only during the life of one, which says how many threads OpenBLAS may use.
// With one, as for all but large matrices, it has no threads at all to compete with OpenMP's, and
// any threads may call it at once. With more, other calls wait, since that number is global.
class LapackThreads {
 public:
  explicit LapackThreads(int threads);
  LapackThreads(const LapackThreads&) = delete;
  ~LapackThreads();

 private:
  int threads_;
};

// OpenBLAS has buffers for a limited number of callers.
constexpr int most_lapack_callers = 32;

}  // namespace tenon_cpu
