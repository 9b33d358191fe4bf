// eigh and svd, by Jacobi's rotations. The square of any double fits a Real, so nothing is scaled.
#include <numeric>

#include "kernels.hpp"
#include "matrix.hpp"

namespace tenon::reference {
namespace {

constexpr int most_sweeps = 100;
// Less than a double resolves, and more than the rounding of a Real leaves behind.
constexpr Real negligible = 0x1p-58L;

// The rotation that makes the symmetric matrix [[a, c], [c, b]] diagonal.
struct Rotation {
  Rotation(Real a, Real b, Real c) {
    const Real zeta = (b - a) / (2 * c);
    const Real tangent = std::copysign(1 / (std::abs(zeta) + std::hypot(Real{1}, zeta)), zeta);
    cosine = 1 / std::hypot(Real{1}, tangent);
    sine = cosine * tangent;
  }

  void turn(Real& x, Real& y) const {
    const Real first = x;
    x = cosine * first - sine * y;
    y = sine * first + cosine * y;
  }

  void turn_columns(Matrix& x, int64_t p, int64_t q) const {
    for (int64_t i = 0; i < x.rows; ++i) {
      turn(x(i, p), x(i, q));
    }
  }

  Real cosine, sine;
};

Real dot_of_columns(const Matrix& x, int64_t p, int64_t q) {
  Real sum = 0;
  for (int64_t i = 0; i < x.rows; ++i) {
    sum += x(i, p) * x(i, q);
  }
  return sum;
}

Real frobenius_norm(const Matrix& x) {
  Real sum = 0;
  for (int64_t j = 0; j < x.columns; ++j) {
    sum += dot_of_columns(x, j, j);
  }
  return std::sqrt(sum);
}

// Offers every pair p < q < n to `rotate`, until it takes none. False if that never happens.
bool sweep(int64_t n, const auto& rotate) {
  for (int sweeps = 0; sweeps < most_sweeps; ++sweeps) {
    bool rotated = false;
    for (int64_t p = 0; p < n; ++p) {
      for (int64_t q = p + 1; q < n; ++q) {
        rotated = rotate(p, q) || rotated;
      }
    }
    if (!rotated) {
      return true;
    }
  }
  return false;
}

// Puts the columns of each matrix in the order of those of the first, which is one row.
void sort_columns(std::initializer_list<Matrix*> matrices, bool descending) {
  const Matrix keys = **matrices.begin();
  std::vector<int64_t> order(keys.columns);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](int64_t p, int64_t q) {
    return descending ? precedes(keys(0, q), keys(0, p)) : precedes(keys(0, p), keys(0, q));
  });
  for (Matrix* x : matrices) {
    const Matrix before = *x;
    for (int64_t i = 0; i < x->rows; ++i) {
      for (int64_t j = 0; j < x->columns; ++j) {
        (*x)(i, j) = before(i, order[j]);
      }
    }
  }
}

}  // namespace

TenonStatus eigh(const TenonCall& call) {
  const bool vectors = call.attrs[TENON_EIGH_VECTORS].as.i != 0;
  for (int64_t number = 0; number < matrix_count(call); ++number) {
    Matrix a(call.inputs[0], number);
    const int64_t n = a.rows;
    for (int64_t i = 0; i < n; ++i) {
      for (int64_t j = i + 1; j < n; ++j) {
        a(i, j) = a(j, i);
      }
    }
    const Real small = negligible * frobenius_norm(a) / n;
    Matrix v = Matrix::identity(n, n);
    const bool converged = sweep(n, [&](int64_t p, int64_t q) {
      if (!(std::abs(a(p, q)) > small)) {
        return false;
      }
      const Rotation rotation(a(p, p), a(q, q), a(p, q));
      rotation.turn_columns(a, p, q);
      rotation.turn_columns(v, p, q);
      for (int64_t j = 0; j < n; ++j) {
        rotation.turn(a(p, j), a(q, j));
      }
      a(p, q) = a(q, p) = 0;
      return true;
    });
    Matrix w(1, n);
    for (int64_t j = 0; j < n; ++j) {
      w(0, j) = a(j, j);
    }
    sort_columns({&w, &v}, false);
    w.write(call.outputs[0], number);
    (vectors ? v : Matrix::holding(0)).write(call.outputs[1], number);
    Matrix::holding(converged ? 0 : 1).write(call.outputs[2], number);
  }
  return TENON_OK;
}

// Rotations from the right make the columns orthogonal: a v = u diag(s). Then u is the Q of that,
// which also has directions for the columns that vanish.
TenonStatus svd(const TenonCall& call) {
  const bool vectors = call.attrs[TENON_SVD_VECTORS].as.i != 0;
  const bool full = call.attrs[TENON_SVD_FULL].as.i != 0;
  for (int64_t number = 0; number < matrix_count(call); ++number) {
    const Matrix given(call.inputs[0], number);
    const bool is_wide = given.rows < given.columns;
    Matrix a = is_wide ? given.transposed() : given;
    const int64_t n = a.columns;
    const Real small = negligible * frobenius_norm(a) / n;
    Matrix v = Matrix::identity(n, n);
    const bool converged = sweep(n, [&](int64_t p, int64_t q) {
      const Real first = dot_of_columns(a, p, p);
      const Real second = dot_of_columns(a, q, q);
      const Real both = dot_of_columns(a, p, q);
      if (std::min(first, second) <= small * small ||
          !(std::abs(both) > negligible * std::sqrt(first) * std::sqrt(second))) {
        return false;
      }
      const Rotation rotation(first, second, both);
      rotation.turn_columns(a, p, q);
      rotation.turn_columns(v, p, q);
      return true;
    });
    Matrix s(1, n);
    for (int64_t j = 0; j < n; ++j) {
      s(0, j) = std::sqrt(dot_of_columns(a, j, j));
    }
    sort_columns({&s, &a, &v}, true);
    Matrix u = reflect_to_triangle(a, full && vectors ? a.rows : n);
    for (int64_t j = 0; j < n; ++j) {
      for (int64_t i = 0; i < u.rows && a(j, j) < 0; ++i) {
        u(i, j) = -u(i, j);
      }
    }
    (!vectors ? Matrix::holding(0) : is_wide ? v : u).write(call.outputs[0], number);
    s.write(call.outputs[1], number);
    (!vectors ? Matrix::holding(0) : is_wide ? u : v).transposed().write(call.outputs[2], number);
    Matrix::holding(converged ? 0 : 1).write(call.outputs[3], number);
  }
  return TENON_OK;
}

}  // namespace tenon::reference
