// The matrices of a call, one at a time, and the memory in which LAPACK works on them.
#pragma once

#include <cmath>

#include "base/threads.hpp"
#include "base/view.hpp"
#include "factorisations/lapack.hpp"

namespace tenon_cpu {

constexpr TenonDTypes lapack_dtypes = TENON_DTYPE(TENON_FLOAT32) | TENON_DTYPE(TENON_FLOAT64);

inline int64_t rows_of(const TenonTensor* x) { return x->dl.shape[x->dl.ndim - 2]; }
inline int64_t columns_of(const TenonTensor* x) { return x->dl.shape[x->dl.ndim - 1]; }
inline int64_t matrices_in(const TenonTensor* x) {
  return tenon_numel(x) / (rows_of(x) * columns_of(x));
}

// Matrix `number` of an operand, in row-major order of the batch.
inline View matrix_of(const TenonTensor* x, int64_t number) {
  const int batch = x->dl.ndim - 2;
  int64_t offset = 0;
  for (int d = batch; d-- > 0; number /= x->dl.shape[d]) {
    offset += number % x->dl.shape[d] * x->dl.strides[d];
  }
  return {data_of(*x) + offset * size_of(x->dtype),
          x->dtype,
          {{rows_of(x), x->dl.strides[batch]}, {columns_of(x), x->dl.strides[batch + 1]}}};
}

// The only element of a matrix.
template <class T>
T& element_of(const TenonTensor* x, int64_t number) {
  return *reinterpret_cast<T*>(matrix_of(x, number).data);
}

template <class T>
View column_major(T* data, int64_t rows, int64_t columns, int64_t leading = 0) {
  return {data, dtype_of<T>, {{rows, 1}, {columns, leading != 0 ? leading : rows}}};
}

template <class T>
View row_major(T* data, int64_t rows, int64_t columns) {
  return {data, dtype_of<T>, {{rows, columns}, {columns, 1}}};
}

template <class T>
void zero_below_diagonal(T* a, int64_t rows, int64_t columns, int64_t leading) {
  for (int64_t j = 0; j < std::min(rows, columns); ++j) {
    std::fill(a + j * leading + j + 1, a + j * leading + rows, T{0});
  }
}

// LAPACK counts elements in 32 bits.
inline void require_lapack_size(int64_t elements) {
  if (elements > INT32_MAX) {
    fail(TENON_FAILED, "a matrix this large needs more than the 32 bits that LAPACK counts in");
  }
}

// What a query for the size of the workspace answered, perhaps rounded down.
inline int64_t workspace_size(double answer) {
  const auto size = static_cast<int64_t>(std::ceil(answer * (1 + 0x1p-22)));
  require_lapack_size(size);
  return size;
}

// Arrays one after another, each at a cache line.
class Arrays {
 public:
  template <class T>
  struct Slot {
    int64_t offset;
    T* in(std::byte* memory) const { return reinterpret_cast<T*>(memory + offset); }
  };

  template <class T>
  Slot<T> add(int64_t count) {
    const Slot<T> slot{bytes_};
    bytes_ += round_up(count * int64_t{sizeof(T)}, 64);
    return slot;
  }
  int64_t bytes() const { return bytes_; }

 private:
  int64_t bytes_ = 0;
};

// Calls `body(memory, number, is_first)` for each matrix of the first input, which takes about
// `work` multiply-adds. `memory` holds `arrays`, and unless `is_first`, is as the call for the
// matrix before left it.
template <class Body>
void for_each_matrix(const TenonCall& call, const Arrays& arrays, double work, const Body& body) {
  // From here on, OpenBLAS's own threads gain more than it costs to start them.
  constexpr double large = 0x1p27;
  // Loading and storing a matrix, and the calls themselves, take about this long.
  constexpr double overhead = 2000;
  const int64_t count = matrices_in(call.inputs[0]);
  const double total = std::min(static_cast<double>(count) * (work + overhead), 0x1p60);
  const int threads =
      std::min(threads_for(count, static_cast<int64_t>(total)), most_lapack_callers);
  const Scratch scratch(call, threads, arrays.bytes());
  const LapackThreads allowed(count == 1 && work >= large ? available_threads() : 1);
  parallel_for(threads, count, [&](int thread, int64_t begin, int64_t end) {
    for (int64_t number = begin; number < end; ++number) {
      body(scratch.of(thread), number, number == begin);
    }
  });
}

inline double volume(int64_t a, int64_t b, int64_t c) {
  return static_cast<double>(a) * static_cast<double>(b) * static_cast<double>(c);
}

// A kernel from its two instances.
template <void (*of_floats)(const TenonCall&), void (*of_doubles)(const TenonCall&)>
void by_dtype(const TenonCall& call) {
  (call.dtype == TENON_FLOAT32 ? of_floats : of_doubles)(call);
}

}  // namespace tenon_cpu
