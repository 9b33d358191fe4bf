#include <tenon/sdk/arithmetic.hpp>

#include "compute.hpp"
#include "registers.hpp"

namespace tenon::simulation {
namespace {

// A panel of b stays in the first-level cache, and a row of its sums in registers.
constexpr int64_t kWidth = 32;
constexpr int64_t kDepth = 128;
static_assert(__STDCPP_DEFAULT_NEW_ALIGNMENT__ >= 16);

Line row_of(const View& matrix, int64_t row) {
  return {matrix.buffer, matrix.dtype, matrix.offset + row * matrix.strides[0], matrix.strides[1],
          matrix.shape[1]};
}

template <class T>
void add_row_times_panel(T* totals, const T* row, const T* panel, int64_t depth) {
  // Left to itself, the compiler vectorises over `p`, which is several times slower.
  using Vector [[gnu::vector_size(16)]] = sdk::Wrapping<T>;
  constexpr int64_t kVectors = kWidth * sizeof(T) / sizeof(Vector);
  Vector sums[kVectors] = {};
  for (int64_t p = 0; p < depth; ++p) {
    const auto* line = reinterpret_cast<const Vector*>(panel + p * kWidth);
    for (int64_t j = 0; j < kVectors; ++j) {
      sums[j] += static_cast<sdk::Wrapping<T>>(row[p]) * line[j];
    }
  }
  for (int64_t j = 0; j < kVectors; ++j) {
    reinterpret_cast<Vector*>(totals)[j] += sums[j];
  }
}

template <class T>
void multiply_in(const View& out, const View& a, const View& b, const View& addend) {
  const int64_t m = a.shape[0];
  const int64_t k = a.shape[1];
  const int64_t n = b.shape[1];
  std::vector<T> left(m * k);
  std::vector<T> panel(std::min(k, kDepth) * kWidth);
  std::vector<T> totals(m * kWidth);
  for (int64_t i = 0; i < m; ++i) {
    read(row_of(a, i), &left[i * k]);
  }
  for (int64_t column = 0; column < n; column += kWidth) {
    const int64_t width = std::min(kWidth, n - column);
    std::ranges::fill(totals, T{0});
    for (int64_t i = 0; i < m && addend.rank > 0; ++i) {
      read(row_of(addend, i).part(column, width), &totals[i * kWidth]);
    }
    for (int64_t first = 0; first < k; first += kDepth) {
      const int64_t depth = std::min(kDepth, k - first);
      for (int64_t p = 0; p < depth; ++p) {
        read(row_of(b, first + p).part(column, width), &panel[p * kWidth]);
      }
      for (int64_t i = 0; i < m; ++i) {
        add_row_times_panel(&totals[i * kWidth], &left[i * k + first], panel.data(), depth);
      }
    }
    for (int64_t i = 0; i < m; ++i) {
      write(row_of(out, i).part(column, width), &totals[i * kWidth]);
    }
  }
}

}  // namespace

void multiply(const View& out, const View& a, const View& b, const View& addend) {
  with_register_type(out.dtype, [&]<class T>(T) { multiply_in<T>(out, a, b, addend); });
}

void matmul(const Launch& launch) {
  const std::array whole{launch.outputs[0], launch.inputs[0], launch.inputs[1]};
  const int rows = whole[0].rank - 2;
  View bias;
  if (launch.op == TENON_OP_MATMUL_BIAS) {
    const View& row = launch.inputs[2];
    bias = {row.buffer, row.dtype, 2, row.offset, whole[0].shape, {0, row.strides[0]}};
  }
  // Without its last dimension, each matrix is one line: its first column.
  std::array columns = whole;
  columns[0].rank = rows + 1;
  sdk::for_each_line(columns, rows, [&](const std::array<Line, 3>& lines) {
    const auto matrix = [&](size_t i) -> View {
      return {lines[i].buffer,
              lines[i].dtype,
              2,
              lines[i].offset,
              {lines[i].size, whole[i].shape[rows + 1]},
              {lines[i].stride, whole[i].strides[rows + 1]}};
    };
    multiply(matrix(0), matrix(1), matrix(2), bias);
  });
}

}  // namespace tenon::simulation
