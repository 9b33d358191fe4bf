#include "numerics/expectation.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "numerics/bounds.hpp"

namespace tenon::detail {
namespace {

double finite_magnitude(double value) { return std::isfinite(value) ? std::abs(value) : 0; }

double largest(const HostArray& values) {
  double result = 0;
  for (int64_t i = 0, size = values.size(); i < size && is_floating_point(values.dtype); ++i) {
    result = std::max(result, finite_magnitude(values.real(i)));
  }
  return result;
}

double largest_input(const JudgedCall& call) {
  double result = 0;
  for (const HostArray* input : call.inputs) {
    result = std::max(result, largest(*input));
  }
  return result;
}

/// The largest magnitude among the maxima of the lines along `dim`.
double largest_line_maximum(const HostArray& values, size_t dim) {
  int64_t inner = 1;
  for (size_t d = dim + 1; d < values.shape.size(); ++d) {
    inner *= values.shape[d];
  }
  const int64_t length = values.shape[dim];
  std::vector<double> maxima(values.size() / length, -HUGE_VAL);
  for (int64_t i = 0, size = values.size(); i < size; ++i) {
    double& maximum = maxima[i / (length * inner) * inner + i % inner];
    maximum = std::max(maximum, values.real(i));
  }
  return std::ranges::max(maxima | std::views::transform(finite_magnitude));
}

/// How large the terms of a normwise op can be.
double largest_term(const JudgedCall& call) {
  const Op& op = call.op;
  if (!op.has_kernels() || call.inputs.empty()) {
    return largest_input(call);
  }
  const HostArray& first = *call.inputs[0];
  // What lies far below its line's maximum, such as a mask of -1e9, adds nothing.
  if (op.id == TENON_OP_SOFTMAX && !first.shape.empty() && first.size() > 0) {
    return std::max(1.0, largest_line_maximum(first, call.line_dim));
  }
  if (op.inputs[0].name != "grad") {
    return largest_input(call);
  }
  // A gradient is `grad` times terms that grow with the other inputs.
  double others = 1;
  for (const HostArray* input : call.inputs | std::views::drop(1)) {
    others = std::max(others, largest(*input));
  }
  const double product = largest(first) * others;
  return op.family == Family::elementwise ? product : std::min(product, largest_input(call));
}

/// Whether a float is right, given that `value` is what the device gave.
bool is_near(const Expectation& expected, double value, int64_t i) {
  const double truth = expected.values.real(i);
  if (expected.either_non_finite && !std::isfinite(truth)) {
    return !std::isfinite(value);
  }
  if (std::isnan(truth) || std::isnan(value)) {
    return std::isnan(truth) && std::isnan(value);
  }
  if (value == truth) {
    return !expected.signed_zero || std::signbit(value) == std::signbit(truth);
  }
  const double bound = expected.bounds.empty() ? 0 : expected.bounds[i];
  if (expected.flushes && value == 0 &&
      std::abs(truth) - bound < format_of(expected.dtype).smallest_normal()) {
    return true;
  }
  if (expected.bounds.empty()) {
    return false;
  }
  const auto rounded = [&](double x) { return rounded_to(x, expected.dtype).to<double>(); };
  return std::abs(value - truth) <= bound ||
         (value >= rounded(truth - bound) && value <= rounded(truth + bound));
}

/// A float that is NaN or out of range may be cast to any integer.
std::vector<bool> open_elements(const JudgedCall& call, const HostArray& result) {
  if (call.op.id != TENON_OP_COPY || !contains(dtypes::integer, result.dtype) ||
      !is_floating_point(call.inputs[0]->dtype) || call.inputs[0]->size() != result.size()) {
    return {};
  }
  const bool narrow = result.dtype == kInt64 && call.declares(TENON_NUMERICS_NARROW_INT64);
  const int bits = narrow ? 32 : static_cast<int>(8 * element_size(result.dtype));
  const double end = std::ldexp(1, result.dtype == kUInt8 ? bits : bits - 1);
  std::vector<bool> open(result.size());
  for (int64_t i = 0; i < result.size(); ++i) {
    const double whole = std::trunc(call.inputs[0]->real(i));
    open[i] = std::isnan(whole) || whole >= end || whole < (result.dtype == kUInt8 ? 0 : -end);
  }
  return open;
}

std::vector<Expectation> expect_as_given(const JudgedCall& call, std::span<const DType> dtypes,
                                         const Evaluate& evaluate) {
  const Op& op = call.op;
  const Accuracy accuracy = call.accuracy();
  const bool bounded = accuracy > Accuracy::rounded && is_floating_point(dtypes[0]);
  // An exact composite is its steps in its own dtype, which may round before they truncate.
  const bool follows_steps = !op.has_kernels() && op.accuracy == Accuracy::exact;
  const auto results_in = [&](Form form, bool needed) {
    return needed ? evaluate(form, call.inputs) : std::vector<HostArray>();
  };
  std::vector<HostArray> own = results_in(
      Form::own, !bounded || follows_steps || !std::ranges::all_of(dtypes, is_floating_point));
  const std::vector<HostArray> wide = results_in(Form::wide, bounded);
  const std::vector<HostArray> of_magnitudes =
      results_in(Form::magnitudes, bounded && accuracy > Accuracy::approximated);
  const std::vector<HostArray>& magnitudes = of_magnitudes.empty() ? wide : of_magnitudes;

  std::vector<Expectation> all;
  for (size_t i = 0; i < dtypes.size(); ++i) {
    const DType dtype = dtypes[i];
    Expectation& expected = all.emplace_back(std::string(op.outputs[i].name), dtype);
    expected.signed_zero = op.has_kernels() && !op.either_zero && call.combiner.empty() &&
                           accuracy <= Accuracy::approximated;
    // An approximate step can turn 0 / 0 into 1e-5 / 0.
    expected.either_non_finite =
        op.either_non_finite ||
        (!op.has_kernels() && call.declares(TENON_NUMERICS_APPROXIMATE_FUNCTIONS));
    expected.flushes = call.may_flush();
    expected.wraps = dtype == kInt64 && call.declares(TENON_NUMERICS_NARROW_INT64);
    if (!bounded || !is_floating_point(dtype)) {
      expected.values = std::move(own[i]);
      expected.open = open_elements(call, expected.values);
      continue;
    }
    expected.values = follows_steps ? own[i] : wide[i];
    const Bound bound = result_bound(call, dtype);
    const double norm =
        accuracy == Accuracy::normwise
            ? std::max({largest(wide[i]), largest(magnitudes[i]), largest_term(call)})
            : 0;
    for (int64_t j = 0, size = wide[i].size(); j < size; ++j) {
      const double scale = std::max(
          {norm, finite_magnitude(wide[i].real(j)), finite_magnitude(magnitudes[i].real(j))});
      expected.bounds.push_back(bound.relative * scale + bound.absolute);
    }
  }
  return all;
}

/// No element is wrong by itself: flaw_in_factors judges them together.
std::vector<Expectation> expect_factors(const JudgedCall& call, const Evaluate& evaluate) {
  const bool is_empty = call.inputs.back()->size() == 0;
  std::vector<Expectation> all;
  for (HostArray& result : evaluate(Form::own, call.inputs)) {
    Expectation& expected =
        all.emplace_back(std::string(call.op.outputs[all.size()].name), result.dtype);
    expected.open.assign(result.size(), !is_empty);
    expected.values = std::move(result);
  }
  return all;
}

}  // namespace

std::vector<Expectation> expect_results(const JudgedCall& call, std::span<const DType> dtypes,
                                        const Evaluate& evaluate) {
  if (is_factorisation(call.op)) {
    return expect_factors(call, evaluate);
  }
  std::vector<Expectation> all = expect_as_given(call, dtypes, evaluate);
  if (!call.may_flush()) {
    return all;
  }
  const auto add_variant = [&](const JudgedCall& variant) {
    std::vector<Expectation> other = expect_as_given(variant, dtypes, evaluate);
    for (size_t i = 0; i < all.size(); ++i) {
      all[i].flushed.push_back(std::move(other[i]));
    }
  };
  // With the subnormals of each input that has any flushed, and of all of them.
  std::vector<HostArray> flushed(call.inputs.size());
  JudgedCall all_flushed = call;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    flushed[i] = *call.inputs[i];
    if (replace_subnormals(flushed[i], 0)) {
      JudgedCall one_flushed = call;
      one_flushed.inputs[i] = all_flushed.inputs[i] = &flushed[i];
      add_variant(one_flushed);
    }
  }
  if (all[0].flushed.size() > 1) {
    add_variant(all_flushed);
  }
  return all;
}

Expectation expect_derivative(const JudgedCall& call, std::string name, DType dtype, DType coarsest,
                              HostArray values) {
  const Bound bound = derivative_bound(call, dtype, coarsest);
  const double scale = std::max(largest(values), largest_input(call));
  std::vector<double> bounds(values.size(), bound.relative * scale + bound.absolute);
  return {std::move(name), dtype, std::move(values), std::move(bounds)};
}

bool is_acceptable(const Expectation& expected, const HostArray& got, int64_t i) {
  if (!expected.open.empty() && expected.open[i]) {
    return true;
  }
  if (!is_floating_point(got.dtype)) {
    const auto value = got.at(i).to<int64_t>();
    const auto equals = [&](const Expectation& one) {
      const auto truth = one.values.at(i).to<int64_t>();
      return value == truth || (one.wraps && value == static_cast<int32_t>(truth));
    };
    const bool canonical = got.dtype != kBool || std::to_integer<int>(*got.address(i)) <= 1;
    return (equals(expected) || std::ranges::any_of(expected.flushed, equals)) &&
           (canonical || !expected.canonical_bools);
  }
  const double value = got.real(i);
  return is_near(expected, value, i) ||
         std::ranges::any_of(expected.flushed, [&](const Expectation& other) {
           // An element that was compared as zero may still have been moved as it is.
           const bool subnormal = std::abs(value) < format_of(got.dtype).smallest_normal();
           return is_near(other, value, i) ||
                  (subnormal && value != 0 && other.values.real(i) == 0);
         });
}

std::string describe_expected(const Op& op, std::span<const HostArray* const> inputs,
                              const Expectation& expected, int64_t i) {
  std::string text = "expected " + expected.values.show(i);
  text += expected.bounds.empty() ? "" : fmt::format(" +- {:.2g}", expected.bounds[i]);
  std::string_view separator = ", for ";
  for (size_t k = 0; k < std::min(inputs.size(), op.inputs.size()); ++k) {
    const HostArray& input = *inputs[k];
    if (op.family == Family::elementwise && input.size() > 0 &&
        (input.shape == expected.values.shape || input.size() == 1)) {
      text += fmt::format("{}{} = {}", separator, op.inputs[k].name, input.show(i % input.size()));
      separator = ", ";
    }
  }
  return text;
}

}  // namespace tenon::detail
