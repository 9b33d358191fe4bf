// qr, cholesky, solve and solve_triangular: the factorisations that end after so many steps.
#include "kernels.hpp"
#include "matrix.hpp"

namespace tenon::reference {
namespace {

// Reflects the rows of `x` from `first` on in the plane whose unit normal is `normal`.
void reflect(Matrix& x, int64_t first, const std::vector<Real>& normal) {
  for (int64_t j = 0; j < x.columns; ++j) {
    Real along = 0;
    for (int64_t i = first; i < x.rows; ++i) {
      along += normal[i - first] * x(i, j);
    }
    for (int64_t i = first; i < x.rows; ++i) {
      x(i, j) -= 2 * along * normal[i - first];
    }
  }
}

void substitute(const Matrix& a, Matrix& x, bool upper, bool unit) {
  const int64_t n = a.rows;
  for (int64_t step = 0; step < n; ++step) {
    const int64_t i = upper ? n - 1 - step : step;
    for (int64_t j = 0; j < x.columns; ++j) {
      for (int64_t p = upper ? i + 1 : 0; p < (upper ? n : i); ++p) {
        x(i, j) -= a(i, p) * x(p, j);
      }
      x(i, j) /= unit ? 1 : a(i, i);
    }
  }
}

// Makes `a` upper triangular, and changes the rows of `b` alike. 0, or the number of the first
// pivot that is zero.
int64_t eliminate(Matrix& a, Matrix& b) {
  for (int64_t k = 0; k < a.rows; ++k) {
    int64_t pivot = k;
    for (int64_t i = k + 1; i < a.rows; ++i) {
      pivot = precedes(std::abs(a(pivot, k)), std::abs(a(i, k))) ? i : pivot;
    }
    if (a(pivot, k) == 0) {
      return k + 1;
    }
    for (Matrix* x : {&a, &b}) {
      for (int64_t j = 0; j < x->columns; ++j) {
        std::swap((*x)(k, j), (*x)(pivot, j));
      }
    }
    for (int64_t i = k + 1; i < a.rows; ++i) {
      const Real factor = a(i, k) / a(k, k);
      for (Matrix* x : {&a, &b}) {
        for (int64_t j = x == &a ? k : 0; j < x->columns; ++j) {
          (*x)(i, j) -= factor * (*x)(k, j);
        }
      }
    }
  }
  return 0;
}

// 0, or the order of the first leading minor that is not positive definite.
int64_t take_root(const Matrix& a, Matrix& l) {
  for (int64_t i = 0; i < a.rows; ++i) {
    for (int64_t j = 0; j <= i; ++j) {
      Real rest = a(i, j);
      for (int64_t p = 0; p < j; ++p) {
        rest -= l(i, p) * l(j, p);
      }
      if (i == j && !(rest > 0)) {
        return i + 1;
      }
      l(i, j) = i == j ? std::sqrt(rest) : rest / l(j, j);
    }
  }
  return 0;
}

}  // namespace

Matrix reflect_to_triangle(Matrix& a, int64_t columns) {
  std::vector<std::vector<Real>> normals;
  for (int64_t k = 0; k < std::min(a.rows, a.columns); ++k) {
    std::vector<Real>& normal = normals.emplace_back(a.rows - k);
    Real below = 0;
    for (int64_t i = k + 1; i < a.rows; ++i) {
      below += a(i, k) * a(i, k);
    }
    if (below == 0) {
      continue;
    }
    const Real head = a(k, k) + std::copysign(std::sqrt(a(k, k) * a(k, k) + below), a(k, k));
    const Real length = std::sqrt(head * head + below);
    for (int64_t i = k; i < a.rows; ++i) {
      normal[i - k] = (i == k ? head : a(i, k)) / length;
    }
    reflect(a, k, normal);
    for (int64_t i = k + 1; i < a.rows; ++i) {
      a(i, k) = 0;
    }
  }
  Matrix q = Matrix::identity(a.rows, columns);
  for (int64_t k = std::ssize(normals) - 1; k >= 0; --k) {
    reflect(q, k, normals[k]);
  }
  return q;
}

TenonStatus qr(const TenonCall& call) {
  const bool vectors = call.attrs[TENON_QR_VECTORS].as.i != 0;
  const bool full = call.attrs[TENON_QR_FULL].as.i != 0;
  for (int64_t number = 0; number < matrix_count(call); ++number) {
    Matrix a(call.inputs[0], number);
    const Matrix q = reflect_to_triangle(a, !vectors ? 0
                                            : full   ? a.rows
                                                     : std::min(a.rows, a.columns));
    (vectors ? q : Matrix::holding(0)).write(call.outputs[0], number);
    a.write(call.outputs[1], number);
  }
  return TENON_OK;
}

TenonStatus cholesky(const TenonCall& call) {
  for (int64_t number = 0; number < matrix_count(call); ++number) {
    const Matrix a(call.inputs[0], number);
    Matrix l(a.rows, a.rows);
    Matrix::holding(take_root(a, l)).write(call.outputs[1], number);
    l.write(call.outputs[0], number);
  }
  return TENON_OK;
}

TenonStatus solve(const TenonCall& call) {
  for (int64_t number = 0; number < matrix_count(call); ++number) {
    Matrix a(call.inputs[0], number);
    Matrix x(call.inputs[1], number);
    const int64_t info = eliminate(a, x);
    if (info == 0) {
      substitute(a, x, true, false);
    }
    x.write(call.outputs[0], number);
    Matrix::holding(info).write(call.outputs[1], number);
  }
  return TENON_OK;
}

TenonStatus solve_triangular(const TenonCall& call) {
  for (int64_t number = 0; number < matrix_count(call); ++number) {
    Matrix x(call.inputs[1], number);
    substitute(Matrix(call.inputs[0], number), x,
               call.attrs[TENON_SOLVE_TRIANGULAR_UPPER].as.i != 0,
               call.attrs[TENON_SOLVE_TRIANGULAR_UNIT].as.i != 0);
    x.write(call.outputs[0], number);
  }
  return TENON_OK;
}

}  // namespace tenon::reference
