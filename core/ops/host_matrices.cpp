#include "ops/host_matrices.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numeric>
#include <vector>

namespace tenon::detail {
namespace {

using Vector = std::vector<double>;
using Columns = std::vector<Vector>;

/// In a matrix whose greatest element is about 1, a column shorter than this has no direction.
constexpr double kNegligible = 1e-100;
constexpr int kMostSweeps = 100;

double inner(const Vector& a, const Vector& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

double length_of(const Vector& a) {
  return std::accumulate(a.begin(), a.end(), 0.0,
                         [](double total, double x) { return std::hypot(total, x); });
}

void rotate(Vector& a, Vector& b, double cosine, double sine) {
  for (size_t i = 0; i < a.size(); ++i) {
    const double first = a[i];
    a[i] = cosine * first - sine * b[i];
    b[i] = sine * first + cosine * b[i];
  }
}

/// One sweep of Hestenes's one-sided Jacobi method: it makes each pair of `columns` orthogonal in
/// turn, and rotates `turns` alike. False if all of them were.
bool sweep(Columns& columns, Columns& turns) {
  bool rotated = false;
  for (size_t p = 0; p < columns.size(); ++p) {
    const double tolerance = DBL_EPSILON * (2 + std::sqrt(static_cast<double>(columns[p].size())));
    for (size_t q = p + 1; q < columns.size(); ++q) {
      const double alpha = inner(columns[p], columns[p]);
      const double beta = inner(columns[q], columns[q]);
      const double gamma = inner(columns[p], columns[q]);
      if (std::min(alpha, beta) < kNegligible * kNegligible ||
          std::abs(gamma) <= tolerance * std::sqrt(alpha) * std::sqrt(beta)) {
        continue;
      }
      const double zeta = (beta - alpha) / (2 * gamma);
      const double tangent = std::copysign(1 / (std::abs(zeta) + std::hypot(1.0, zeta)), zeta);
      const double cosine = 1 / std::hypot(1.0, tangent);
      rotate(columns[p], columns[q], cosine, cosine * tangent);
      rotate(turns[p], turns[q], cosine, cosine * tangent);
      rotated = true;
    }
  }
  return rotated;
}

/// A vector of `size` that is orthogonal to the orthonormal `basis`, which has fewer than that.
Vector orthogonal_to(const Columns& basis, size_t size) {
  Vector covered(size);
  for (const Vector& known : basis) {
    for (size_t i = 0; i < size; ++i) {
      covered[i] += known[i] * known[i];
    }
  }
  // From the axis that lies furthest from the basis, so that little cancels.
  Vector result(size);
  result[std::ranges::min_element(covered) - covered.begin()] = 1;
  for (const Vector& known : basis) {
    const double share = inner(known, result);
    for (size_t i = 0; i < size; ++i) {
      result[i] -= share * known[i];
    }
  }
  return result;
}

Vector normalized(Vector a) {
  const double length = length_of(a);
  for (double& x : a) {
    x /= length;
  }
  return a;
}

}  // namespace

bool invert(std::span<double> matrix, int64_t n) {
  const auto row = [n](std::span<double> of, int64_t i) { return of.subspan(i * n, n); };
  const auto subtract = [](std::span<double> from, double factor, std::span<double> other) {
    for (size_t j = 0; j < from.size(); ++j) {
      from[j] -= factor * other[j];
    }
  };
  // Gaussian elimination with partial pivoting, on the matrix and the identity side by side.
  Vector upper(matrix.begin(), matrix.end());
  std::ranges::fill(matrix, 0);
  for (int64_t i = 0; i < n; ++i) {
    matrix[i * n + i] = 1;
  }
  for (int64_t k = 0; k < n; ++k) {
    int64_t pivot = k;
    for (int64_t i = k + 1; i < n; ++i) {
      const double size = std::abs(upper[i * n + k]);
      pivot = size > std::abs(upper[pivot * n + k]) || std::isnan(size) ? i : pivot;
    }
    if (upper[pivot * n + k] == 0) {
      return false;
    }
    if (pivot != k) {
      std::ranges::swap_ranges(row(upper, k), row(upper, pivot));
      std::ranges::swap_ranges(row(matrix, k), row(matrix, pivot));
    }
    for (int64_t i = k + 1; i < n; ++i) {
      const double factor = upper[i * n + k] / upper[k * n + k];
      subtract(row(upper, i).subspan(k), factor, row(upper, k).subspan(k));
      subtract(row(matrix, i), factor, row(matrix, k));
    }
  }
  for (int64_t k = n; k-- > 0;) {
    for (int64_t i = k + 1; i < n; ++i) {
      subtract(row(matrix, k), upper[k * n + i], row(matrix, i));
    }
    for (double& x : row(matrix, k)) {
      x /= upper[k * n + k];
    }
  }
  return true;
}

bool decompose_singular(std::span<const double> matrix, int64_t m, int64_t n,
                        std::span<double> factors) {
  // A wide matrix goes as its transpose, scaled so that no square overflows.
  const bool is_tall = m >= n;
  const int64_t k = std::min(m, n);
  const int64_t size = std::max(m, n);
  double greatest = 0;
  for (const double x : matrix) {
    greatest = std::max(greatest, std::abs(x));
  }
  const int exponent = greatest == 0 ? 0 : std::ilogb(greatest);
  Columns columns(k, Vector(size));
  Columns turns(k, Vector(k));
  for (int64_t j = 0; j < k; ++j) {
    turns[j][j] = 1;
    for (int64_t i = 0; i < size; ++i) {
      columns[j][i] = std::ldexp(matrix[is_tall ? i * n + j : j * n + i], -exponent);
    }
  }
  for (int sweeps = 0; sweep(columns, turns); ++sweeps) {
    if (sweeps == kMostSweeps) {
      return false;
    }
  }

  Vector lengths(k);
  std::ranges::transform(columns, lengths.begin(), length_of);
  std::vector<size_t> order(k);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](size_t a, size_t b) { return lengths[a] > lengths[b]; });
  Columns basis;
  for (int64_t j = 0; j < k; ++j) {
    const size_t source = order[j];
    const bool has_direction = lengths[source] > 2 * kNegligible;
    basis.push_back(normalized(has_direction ? columns[source] : orthogonal_to(basis, size)));
    const Vector& left = is_tall ? basis.back() : turns[source];
    const Vector& right = is_tall ? turns[source] : basis.back();
    for (int64_t i = 0; i < m; ++i) {
      factors[i * k + j] = left[i];
    }
    factors[m * k + j] = std::ldexp(lengths[source], exponent);
    for (int64_t i = 0; i < n; ++i) {
      factors[(m + 1 + i) * k + j] = right[i];
    }
  }
  return true;
}

}  // namespace tenon::detail
