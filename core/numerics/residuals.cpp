#include "numerics/residuals.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "numerics/bounds.hpp"

namespace tenon::detail {
namespace {

/// It holds the product of any two doubles, and sums them with digits to spare.
using Extended = long double;

struct Plane {
  Plane(int64_t height, int64_t width) : rows(height), columns(width), values(height * width) {}
  /// One matrix of a batch.
  Plane(const HostArray& batch, int64_t number)
      : Plane(batch.shape.end()[-2], batch.shape.end()[-1]) {
    for (int64_t i = 0; i < std::ssize(values); ++i) {
      values[i] = batch.real(number * std::ssize(values) + i);
    }
  }

  Extended operator()(int64_t i, int64_t j) const { return values[i * columns + j]; }

  static Plane of(int64_t rows, int64_t columns, const auto& element) {
    Plane result(rows, columns);
    for (int64_t i = 0; i < rows * columns; ++i) {
      result.values[i] = element(i / columns, i % columns);
    }
    return result;
  }
  Plane changed(const auto& element) const { return of(rows, columns, element); }
  Plane t() const {
    return of(columns, rows, [&](int64_t i, int64_t j) { return (*this)(j, i); });
  }
  /// Over as many columns of this and rows of `b` as both have.
  Plane operator*(const Plane& b) const {
    return of(rows, b.columns, [&](int64_t i, int64_t j) {
      Extended sum = 0;
      for (int64_t p = 0; p < std::min(columns, b.rows); ++p) {
        sum += (*this)(i, p) * b(p, j);
      }
      return sum;
    });
  }
  /// Frobenius's.
  Extended norm() const {
    Extended sum = 0;
    for (const Extended x : values) {
      sum += x * x;
    }
    return std::sqrt(sum);
  }
  bool is_finite() const { return std::isfinite(norm()); }

  int64_t rows, columns;
  std::vector<Extended> values;
};

Plane diagonal_of(const Plane& row) {
  return Plane::of(row.columns, row.columns,
                   [&](int64_t i, int64_t j) { return i == j ? row(0, j) : 0; });
}

Plane symmetric_from_lower(const Plane& a) {
  return a.changed([&](int64_t i, int64_t j) { return a(std::max(i, j), std::min(i, j)); });
}

/// The checks of one matrix of the batch. The first that fails leaves its message.
class FactorCheck {
 public:
  FactorCheck(const JudgedCall& call, Attrs attrs, std::span<const Expectation> expected,
              std::span<const HostArray> got, int64_t number)
      : call_(call), attrs_(attrs), expected_(expected), got_(got), number_(number) {
    const Bound bound = result_bound(call, call.dtype);
    relative_ = 4 * bound.relative;
    absolute_ = bound.absolute;
  }

  std::string flaw() && {
    const Plane a(*call_.inputs[0], number_);
    switch (call_.op.id) {
      case TENON_OP_QR:
        check_qr(a);
        break;
      case TENON_OP_CHOLESKY:
        check_cholesky(symmetric_from_lower(a));
        break;
      case TENON_OP_SOLVE:
        check_solution(a);
        break;
      case TENON_OP_SOLVE_TRIANGULAR:
        check_solution(a.changed([&](int64_t i, int64_t j) -> Extended {
          return i == j ? (flag(1) ? 1 : a(i, j)) : ((i < j) == flag(0) ? a(i, j) : 0);
        }));
        break;
      case TENON_OP_EIGH:
        check_eigh(symmetric_from_lower(a));
        break;
      case TENON_OP_SVD:
        check_svd(a);
        break;
      default:
        fail("{} counts as a factorisation, but no residual is defined for it", call_.op.name);
    }
    return std::move(flaw_);
  }

 private:
  bool flag(size_t attr) const { return attrs_[attr].integer() != 0; }
  Plane output(size_t i) const { return {got_[i], number_}; }
  Plane oracles(size_t i) const { return {expected_[i].values, number_}; }
  std::string_view name(size_t i) const { return call_.op.outputs[i].name; }
  Extended bound_at(Extended scale) const { return relative_ * scale + absolute_; }

  void note(const std::string& text) {
    if (flaw_.empty()) {
      flaw_ = fmt::format("KERNEL-1: in matrix {}, {}", number_, text);
    }
  }

  void expect_near(std::string_view what, const Plane& found, const Plane& wanted, Extended bound) {
    for (int64_t i = 0; i < std::ssize(found.values); ++i) {
      if (!(std::abs(found.values[i] - wanted.values[i]) <= bound)) {
        note(fmt::format("{} at [{}, {}] is {:.17g}, expected {:.17g} +- {:.2g}", what,
                         i / found.columns, i % found.columns, static_cast<double>(found.values[i]),
                         static_cast<double>(wanted.values[i]), static_cast<double>(bound)));
        return;
      }
    }
  }

  void expect_orthonormal(std::string_view what, const Plane& columns) {
    const Plane gram = columns.t() * columns;
    expect_near(fmt::format("the vectors are not orthonormal: {}", what), gram,
                gram.changed([](int64_t i, int64_t j) { return i == j; }), relative_);
  }

  void expect_triangular(size_t index, bool upper) {
    const Plane x = output(index);
    const auto kept = [&](int64_t i, int64_t j) { return (upper ? i > j : i < j) ? 0 : x(i, j); };
    expect_near(name(index), x, x.changed(kept), 0);
  }

  /// Whether there are factors to check. Rounding decides whether a program's matrix is refused
  /// if it is nearly singular, but no matrix of conformance is.
  bool succeeded() {
    const size_t last = got_.size() - 1;
    if (name(last) != "info") {
      return true;
    }
    const auto info = static_cast<int64_t>(output(last)(0, 0));
    const auto wanted = static_cast<int64_t>(oracles(last)(0, 0));
    const bool agrees =
        call_.op.id == TENON_OP_CHOLESKY ? info == wanted : (info > 0) == (wanted > 0);
    if (info < 0 || (!agrees && !call_.from_program)) {
      note(fmt::format("info is {}, expected {}", info, wanted));
    }
    return info == 0;
  }

  /// Whether the contract says what the outputs are: not where they, or the matrix, overflow.
  bool is_settled(const Plane& a) const {
    bool is_finite = a.is_finite();
    for (size_t i = 0; i < got_.size(); ++i) {
      is_finite = is_finite && oracles(i).is_finite();
    }
    return is_finite;
  }

  void check_qr(const Plane& a) {
    if (!is_settled(a)) {
      return;
    }
    const Plane r = output(1);
    expect_triangular(1, true);
    if (flag(0)) {
      expect_near("the residual is too large: q r", output(0) * r, a, bound_at(a.norm()));
      expect_orthonormal("q^T q", output(0));
    } else {
      expect_near("the residual is too large: r^T r", r.t() * r, a.t() * a,
                  2 * a.norm() * bound_at(a.norm()));
    }
  }

  void check_cholesky(const Plane& a) {
    if (!succeeded() || !is_settled(a)) {
      return;
    }
    const Plane l = output(0);
    expect_triangular(0, false);
    const auto positive = [&](int64_t i, int64_t j) {
      return i == j ? std::abs(l(i, j)) : l(i, j);
    };
    expect_near("l", l, l.changed(positive), 0);
    expect_near("the residual is too large: l l^T", l * l.t(), a, bound_at(a.norm()));
  }

  void check_solution(const Plane& a) {
    const Plane b(*call_.inputs[1], number_);
    if (!succeeded() || !is_settled(a) || !b.is_finite()) {
      return;
    }
    const Plane x = output(0);
    Extended largest = 0;
    for (const Extended value : x.values) {
      largest = std::isfinite(value) ? std::max(largest, std::abs(value)) : largest;
    }
    expect_near("the residual is too large: a x", a * x, b,
                a.norm() * bound_at(largest) + absolute_);
  }

  /// Each value is as far from the true one as the matrix is changed, at most.
  void expect_values(size_t index, const Plane& a, bool ascending) {
    const Plane found = output(index);
    Plane sorted = found;
    expect_near(name(index), found, oracles(index), bound_at(a.norm()));
    if (found.is_finite()) {
      std::ranges::sort(sorted.values,
                        [&](Extended x, Extended y) { return ascending ? x < y : x > y; });
      expect_near(fmt::format("the values are out of order: {}", name(index)), found, sorted, 0);
    }
  }

  void check_eigh(const Plane& a) {
    if (!is_settled(a) || !succeeded()) {
      return;
    }
    expect_values(0, a, true);
    if (!flag(0)) {
      return;
    }
    const Plane v = output(1);
    expect_orthonormal("v^T v", v);
    expect_near("the residual is too large: a v", a * v, v * diagonal_of(output(0)),
                bound_at(a.norm()));
  }

  void check_svd(const Plane& a) {
    if (!is_settled(a) || !succeeded()) {
      return;
    }
    const Plane s = output(1);
    expect_values(1, a, false);
    expect_near("s", s, s.changed([&](int64_t i, int64_t j) { return std::abs(s(i, j)); }), 0);
    if (!flag(0)) {
      return;
    }
    expect_orthonormal("u^T u", output(0));
    expect_orthonormal("vh vh^T", output(2).t());
    expect_near("the residual is too large: u diag(s) vh", output(0) * diagonal_of(s) * output(2),
                a, bound_at(a.norm()));
  }

  const JudgedCall& call_;
  Attrs attrs_;
  std::span<const Expectation> expected_;
  std::span<const HostArray> got_;
  int64_t number_;
  Extended relative_, absolute_;
  std::string flaw_;
};

}  // namespace

std::string flaw_in_factors(const JudgedCall& call, Attrs attrs,
                            std::span<const Expectation> expected, std::span<const HostArray> got) {
  const std::vector<int64_t>& shape = call.inputs[0]->shape;
  // Core itself serves a call with an empty operand.
  const bool is_empty = call.inputs.back()->size() == 0;
  const int64_t count = is_empty ? 0 : product(IntArrayRef(shape).slice(0, shape.size() - 2));
  for (int64_t number = 0; number < count; ++number) {
    if (std::string flaw = FactorCheck(call, attrs, expected, got, number).flaw(); !flaw.empty()) {
      return flaw;
    }
  }
  return "";
}

}  // namespace tenon::detail
