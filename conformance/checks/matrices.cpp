#include "checks/matrices.hpp"

#include <algorithm>
#include <cmath>

namespace tenon::conformance {
namespace {

using Rows = std::vector<std::vector<double>>;

/// The diagonal outweighs all else in its row and in its column, even if it is taken as ones.
Rows dominant_rows(int64_t m, int64_t n, bool positive, Random& random) {
  Rows a(m, std::vector<double>(n));
  for (int64_t i = 0; i < m; ++i) {
    for (int64_t j = 0; j < n; ++j) {
      const double sign = positive || random.one_in(2) ? 1 : -1;
      a[i][j] = i == j ? sign * random.uniform(1, 2)
                       : random.uniform(-0.75, 0.75) / static_cast<double>(std::max(m, n));
    }
  }
  return a;
}

std::vector<double> unit_vector(int64_t size, Random& random) {
  std::vector<double> normal(size);
  double length = 0;
  for (double& x : normal) {
    x = std::copysign(random.uniform(0.25, 1), random.uniform(-1, 1));
    length = std::hypot(length, x);
  }
  std::ranges::for_each(normal, [&](double& x) { x /= length; });
  return normal;
}

/// (I - 2 u u^T) a (I - 2 v v^T), which has the singular values of `a`.
void reflect_both_sides(Rows& a, const std::vector<double>& u, const std::vector<double>& v) {
  std::vector<double> along_u(v.size());
  for (size_t i = 0; i < u.size(); ++i) {
    double along_v = 0;
    for (size_t j = 0; j < v.size(); ++j) {
      along_v += a[i][j] * v[j];
    }
    for (size_t j = 0; j < v.size(); ++j) {
      a[i][j] -= 2 * along_v * v[j];
      along_u[j] += u[i] * a[i][j];
    }
  }
  for (size_t i = 0; i < u.size(); ++i) {
    for (size_t j = 0; j < v.size(); ++j) {
      a[i][j] -= 2 * u[i] * along_u[j];
    }
  }
}

/// Value `i` of `count`.
double spectral_value(const OperandSpec& spec, int64_t i, int64_t count, Random& random) {
  const double epsilon = detail::format_of(spec.dtype).epsilon();
  if (spec.domain == Domain::deficient) {
    return i < count / 2 ? random.uniform(-4, 4) : 0;
  }
  if (spec.domain == Domain::graded) {
    return std::pow(epsilon, static_cast<double>(i) / static_cast<double>(count));
  }
  // Some are equal, some a few roundings apart, and some close enough to mix their vectors.
  const std::array gaps = {0.0, 4 * epsilon, std::sqrt(epsilon)};
  return std::array{1.0, -2.0, 3.0}[i % 3] * (1 + gaps[i % 3] * static_cast<double>(i));
}

/// A square one is symmetric, so that they are its eigenvalues too.
Rows rows_with_spectrum(const OperandSpec& spec, int64_t m, int64_t n, Random& random) {
  Rows a(m, std::vector<double>(n));
  for (int64_t i = 0; i < std::min(m, n); ++i) {
    a[i][i] = spectral_value(spec, i, std::min(m, n), random);
  }
  for (int turn = 0; turn < 6; ++turn) {
    const std::vector<double> u = unit_vector(m, random);
    reflect_both_sides(a, u, m == n ? u : unit_vector(n, random));
  }
  return a;
}

/// Only a matrix that `is_odd` is indefinite or singular.
Rows drawn_rows(const OperandSpec& spec, int64_t m, int64_t n, bool is_odd, Random& random) {
  if (!needs_its_structure(spec.domain)) {
    return rows_with_spectrum(spec, m, n, random);
  }
  // What lies above the diagonal is not the mirror of what lies below, and must not count.
  Rows a = dominant_rows(m, n, spec.domain <= Domain::indefinite, random);
  const int64_t fault = random.below(std::min(m, n));
  if (is_odd && spec.domain == Domain::indefinite) {
    a[fault][fault] = random.pick(std::array{-1.0, 0.0, std::nan("")});
  }
  for (int64_t i = 0; i < m && spec.domain >= Domain::invertible; ++i) {
    a[i][fault] = is_odd && spec.domain == Domain::singular ? 0 : a[i][fault];
    std::swap(a[i], a[random.below(i + 1)]);
  }
  // Without pivoting, the first step divides by zero.
  if (spec.domain == Domain::invertible && std::abs(a[0][0]) < 1) {
    a[0][0] = 0;
  }
  return a;
}

}  // namespace

HostArray draw_matrices(const OperandSpec& spec, Random& random) {
  HostArray values(spec.dtype, spec.shape);
  const int64_t m = spec.shape.end()[-2];
  const int64_t n = spec.shape.back();
  const int64_t count = values.size() == 0 ? 0 : values.size() / (m * n);
  const int64_t odd_one = random.below(std::max<int64_t>(count, 1));
  for (int64_t number = 0, next = 0; number < count; ++number) {
    for (const std::vector<double>& row : drawn_rows(spec, m, n, number == odd_one, random)) {
      for (const double value : row) {
        values.set(next++, value);
      }
    }
  }
  return values;
}

}  // namespace tenon::conformance
