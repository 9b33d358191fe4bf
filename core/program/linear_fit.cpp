#include "program/linear_fit.hpp"

#include <algorithm>
#include <cmath>

namespace tenon::detail {
namespace {

constexpr int64_t kLargestDenominator = 24;

/// Gauss-Jordan elimination with the largest pivots, which only proposes a solution.
std::optional<std::vector<long double>> estimate(const std::vector<std::vector<int64_t>>& columns,
                                                 const std::vector<int64_t>& values) {
  const size_t count = columns.size();
  const size_t width = count + 1;
  std::vector<long double> cells(values.size() * width);
  const auto row = [&](size_t i) { return cells.data() + i * width; };
  for (size_t i = 0; i < values.size(); ++i) {
    for (size_t j = 0; j < width; ++j) {
      row(i)[j] = j < count ? columns[j][i] : values[i];
    }
  }
  for (size_t j = 0; j < count; ++j) {
    size_t pivot = j;
    for (size_t i = j; i < values.size(); ++i) {
      pivot = std::abs(row(i)[j]) > std::abs(row(pivot)[j]) ? i : pivot;
    }
    if (std::abs(row(pivot)[j]) < 1e-7L) {
      return {};
    }
    if (pivot != j) {
      std::swap_ranges(row(j), row(j + 1), row(pivot));
    }
    for (size_t i = 0; i < values.size(); ++i) {
      const long double factor = i == j ? 0 : row(i)[j] / row(j)[j];
      for (size_t k = j; k < width; ++k) {
        row(i)[k] -= factor * row(j)[k];
      }
    }
  }
  std::vector<long double> solution;
  for (size_t j = 0; j < count; ++j) {
    solution.push_back(row(j)[count] / row(j)[j]);
  }
  return solution;
}

bool gives_exactly(const Fractions& fractions, const std::vector<std::vector<int64_t>>& columns,
                   const std::vector<int64_t>& values) {
  for (size_t i = 0; i < values.size(); ++i) {
    int64_t rest = 0;
    bool overflows = __builtin_mul_overflow(values[i], fractions.denominator, &rest);
    for (size_t j = 0; j < columns.size(); ++j) {
      int64_t part = 0;
      overflows = overflows ||
                  __builtin_mul_overflow(fractions.numerators[j], columns[j][i], &part) ||
                  __builtin_sub_overflow(rest, part, &rest);
    }
    if (overflows || rest != 0) {
      return false;
    }
  }
  return true;
}

}  // namespace

std::optional<Fractions> linear_fit(const std::vector<std::vector<int64_t>>& columns,
                                    const std::vector<int64_t>& values) {
  const auto solution = columns.size() <= values.size() ? estimate(columns, values) : std::nullopt;
  for (int64_t denominator = 1; solution && denominator <= kLargestDenominator; ++denominator) {
    Fractions fractions{.denominator = denominator};
    for (const long double coefficient : *solution) {
      const long double numerator = coefficient * denominator;
      if (!(std::abs(numerator) < 0x1p62L) || std::abs(numerator - std::rint(numerator)) > 0.01L) {
        break;
      }
      fractions.numerators.push_back(std::llrint(numerator));
    }
    if (fractions.numerators.size() == columns.size() &&
        gives_exactly(fractions, columns, values)) {
      return fractions;
    }
  }
  return {};
}

}  // namespace tenon::detail
