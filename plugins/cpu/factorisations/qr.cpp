// qr by Householder's reflections, and for tall matrices by blocks of rows.
#include "factorisations/batch.hpp"
#include "kernels.hpp"

namespace tenon_cpu {
namespace {

// Of [m, n] matrices, with `k` columns in Q.
template <class T>
class PlainQr {
 public:
  PlainQr(int64_t m, int64_t n, int64_t k, bool vectors, Arrays& arrays)
      : m_(m),
        n_(n),
        k_(k),
        vectors_(vectors),
        // Enough for blocks of 64 columns.
        work_size_(64 * (std::max(n, k) + 65)),
        matrix_(arrays.add<T>(m * std::max(n, vectors ? k : 0))),
        scales_(arrays.add<T>(std::min(m, n))),
        triangle_(arrays.add<T>(k * n)),
        work_(arrays.add<T>(work_size_)) {
    require_lapack_size(std::max(m * std::max(n, vectors ? k : 0), work_size_));
  }

  // Column-major: the matrix to factorise, and afterwards Q.
  T* matrix(std::byte* memory) const { return matrix_.in(memory); }

  void run(std::byte* memory, const View& r) const {
    T* a = matrix(memory);
    T* tau = scales_.in(memory);
    T* work = work_.in(memory);
    int info = 0;
    routines_.geqrf(num(m_), num(n_), a, num(m_), tau, work, num(work_size_), &info);
    T* triangle = triangle_.in(memory);
    copy(column_major(triangle, k_, n_), column_major(a, k_, n_, m_));
    zero_below_diagonal(triangle, k_, n_, k_);
    copy(r, column_major(triangle, k_, n_));
    if (vectors_) {
      routines_.orgqr(num(m_), num(k_), num(std::min(m_, n_)), a, num(m_), tau, work,
                      num(work_size_), &info);
    }
  }

 private:
  const Lapack<T>& routines_ = lapack<T>();
  int64_t m_, n_, k_;
  bool vectors_;
  int64_t work_size_;
  Arrays::Slot<T> matrix_, scales_, triangle_, work_;
};

// The rows of a block, which stays in the cache. Threads do not change it, nor therefore a result.
int64_t block_rows(int64_t n) { return std::max(16 * n, (1 << 15) / n); }

// LAPACK would pass over a tall matrix once for each column. This factorises blocks of its rows,
// and then their stacked triangles, which is as stable (Demmel, Grigori, Hoemmen and Langou's
// TSQR).
template <class T>
class TallQr {
 public:
  TallQr(const TenonCall& call, int64_t m, int64_t n, bool vectors)
      : m_(m),
        n_(n),
        blocks_(m / block_rows(n)),
        most_rows_(ceil_div(m, blocks_)),
        vectors_(vectors),
        threads_(std::min(threads_for(blocks_, m * n * n), most_lapack_callers)),
        of_triangles_(blocks_ * n, n, n, vectors, shared_),
        block_size_(round_up(n * (n + most_rows_), 16)),
        reflections_(shared_.add<T>(block_size_ * blocks_)),
        memory_(workspace(call, shared_.bytes())),
        scratch_(call, threads_, block_size_ * int64_t{sizeof(T)}) {}

  void run(const View& a, const View& q, const View& r) const {
    for_each_block([&](int, int64_t block) { reduce(block, a); });
    of_triangles_.run(memory_, r);
    if (vectors_) {
      for_each_block([&](int thread, int64_t block) { expand(block, scratch_.of<T>(thread), q); });
    }
  }

 private:
  template <class Body>
  void for_each_block(const Body& body) const {
    parallel_for(threads_, blocks_, [&](int thread, int64_t begin, int64_t end) {
      for (int64_t block = begin; block < end; ++block) {
        body(thread, block);
      }
    });
  }

  int64_t start(int64_t block) const {
    return block * (m_ / blocks_) + std::min(block, m_ % blocks_);
  }
  int64_t rows(int64_t block) const { return start(block + 1) - start(block); }
  // A block's Q is I - V T V^T.
  T* t_of(int64_t block) const { return reflections_.in(memory_) + block * block_size_; }
  T* v_of(int64_t block) const { return t_of(block) + n_ * n_; }
  // Its R, and later its rows of the stack's Q, with the leading dimension of the stack.
  T* in_stack(int64_t block) const { return of_triangles_.matrix(memory_) + block * n_; }

  void reduce(int64_t block, const View& a) const {
    const int64_t m = rows(block);
    T* v = v_of(block);
    copy(column_major(v, m, n_), a.slice(0, start(block), m));
    int info = 0;
    routines_.geqrt3(num(m), num(n_), v, num(m), t_of(block), num(n_), &info);
    for (int64_t j = 0; j < n_; ++j) {
      T* column = in_stack(block) + j * blocks_ * n_;
      std::fill(std::copy_n(v + j * m, j + 1, column), column + n_, T{0});
      *std::fill_n(v + j * m, j, T{0}) = 1;
    }
  }

  // With S its rows of the stack's Q, a block's rows are [S; 0] - V (T V^T [S; 0]).
  void expand(int64_t block, T* scratch, const View& q) const {
    const int64_t m = rows(block);
    const T* v = v_of(block);
    const T* s = in_stack(block);
    const int64_t leading = blocks_ * n_;
    const Value<T> zero(0);
    const Value<T> one(1);
    T* w = scratch;
    T* result = scratch + n_ * n_;
    routines_.gemm("T", "N", num(n_), num(n_), num(n_), one, v, num(m), s, num(leading), zero, w,
                   num(n_));
    routines_.trmm("L", "U", "N", "N", num(n_), num(n_), one, t_of(block), num(n_), w, num(n_));
    routines_.gemm("T", "T", num(n_), num(m), num(n_), Value<T>(-1), w, num(n_), v, num(m), zero,
                   result, num(n_));
    for (int64_t i = 0; i < n_; ++i) {
      for (int64_t j = 0; j < n_; ++j) {
        result[i * n_ + j] += s[j * leading + i];
      }
    }
    copy(q.slice(0, start(block), m), row_major(result, m, n_));
  }

  const Lapack<T>& routines_ = lapack<T>();
  int64_t m_, n_, blocks_, most_rows_;
  bool vectors_;
  int threads_;
  Arrays shared_;
  PlainQr<T> of_triangles_;
  int64_t block_size_;
  Arrays::Slot<T> reflections_;
  std::byte* memory_;
  Scratch scratch_;
};

template <class T>
void qr(const TenonCall& call) {
  const TenonTensor* a = call.inputs[0];
  const TenonTensor* q = call.outputs[0];
  const TenonTensor* r = call.outputs[1];
  const int64_t m = rows_of(a);
  const int64_t n = columns_of(a);
  const int64_t k = rows_of(r);
  const bool vectors = call.attrs[TENON_QR_VECTORS].as.i != 0;
  for (int64_t number = 0; !vectors && number < matrices_in(a); ++number) {
    element_of<T>(q, number) = 0;
  }
  if (k == n && n <= 256 && m >= 2 * block_rows(n)) {
    const TallQr<T> tall(call, m, n, vectors);
    const LapackThreads alone(1);
    for (int64_t number = 0; number < matrices_in(a); ++number) {
      tall.run(matrix_of(a, number), matrix_of(q, number), matrix_of(r, number));
    }
    return;
  }
  Arrays arrays;
  const PlainQr<T> plain(m, n, k, vectors, arrays);
  for_each_matrix(call, arrays, volume(m, n, k), [&](std::byte* memory, int64_t number, bool) {
    copy(column_major(plain.matrix(memory), m, n), matrix_of(a, number));
    plain.run(memory, matrix_of(r, number));
    if (vectors) {
      copy(matrix_of(q, number), column_major(plain.matrix(memory), m, k));
    }
  });
}

}  // namespace

void add_qr_kernels(KernelList& kernels) {
  add_kernel(kernels, TENON_OP_QR, lapack_dtypes, guarded<by_dtype<qr<float>, qr<double>>>);
}

}  // namespace tenon_cpu
