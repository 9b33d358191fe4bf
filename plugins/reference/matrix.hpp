// One matrix of an operand, widened, for the factorisations.
#pragma once

#include <vector>

#include "walk.hpp"

namespace tenon::reference {

class Matrix {
 public:
  Matrix(int64_t row_count, int64_t column_count)
      : rows(row_count), columns(column_count), values_(row_count * column_count) {}

  // Matrix `number` of the batch, in row-major order.
  Matrix(const TenonTensor* tensor, int64_t number)
      : Matrix(tensor->dl.shape[tensor->dl.ndim - 2], tensor->dl.shape[tensor->dl.ndim - 1]) {
    visit(tensor, number,
          [&](const Element& element, int64_t i, int64_t j) { (*this)(i, j) = element.value(); });
  }

  static Matrix identity(int64_t row_count, int64_t column_count) {
    Matrix result(row_count, column_count);
    for (int64_t i = 0; i < std::min(row_count, column_count); ++i) {
      result(i, i) = 1;
    }
    return result;
  }

  static Matrix holding(Real value) {
    Matrix result(1, 1);
    result(0, 0) = value;
    return result;
  }

  Real& operator()(int64_t i, int64_t j) { return values_[i * columns + j]; }
  Real operator()(int64_t i, int64_t j) const { return values_[i * columns + j]; }

  Matrix transposed() const {
    Matrix result(columns, rows);
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < columns; ++j) {
        result(j, i) = (*this)(i, j);
      }
    }
    return result;
  }

  // As many of its first rows and columns as the tensor's matrices have.
  void write(const TenonTensor* tensor, int64_t number) const {
    visit(tensor, number,
          [&](const Element& element, int64_t i, int64_t j) { element.set((*this)(i, j)); });
  }

  int64_t rows, columns;

 private:
  static void visit(const TenonTensor* tensor, int64_t number, const auto& visitor) {
    const int64_t* shape = tensor->dl.shape;
    const int batch = tensor->dl.ndim - 2;
    Element first(*tensor);
    for (int dim = batch - 1; dim >= 0; --dim) {
      first = first.along(dim, number % shape[dim]);
      number /= shape[dim];
    }
    for (int64_t i = 0; i < shape[batch]; ++i) {
      for (int64_t j = 0; j < shape[batch + 1]; ++j) {
        visitor(first.along(batch, i).along(batch + 1, j), i, j);
      }
    }
  }

  std::vector<Real> values_;
};

inline int64_t matrix_count(const TenonCall& call) {
  const DLTensor& a = call.inputs[0]->dl;
  return tenon_numel(call.inputs[0]) / (a.shape[a.ndim - 2] * a.shape[a.ndim - 1]);
}

// Turns `a` into R by Householder's reflections, with LAPACK's signs, and returns the first
// `columns` columns of Q.
Matrix reflect_to_triangle(Matrix& a, int64_t columns);

}  // namespace tenon::reference
