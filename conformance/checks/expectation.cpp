#include "checks/expectation.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "cases/numerics.hpp"
#include "cases/samples.hpp"
#include "checks/bounds.hpp"
#include "checks/guarded_memory.hpp"
#include "checks/values.hpp"
#include "checks/verdict.hpp"

namespace tenon::conformance {
namespace {

using detail::Accuracy;
using detail::Family;

double finite_magnitude(double value) { return std::isfinite(value) ? std::abs(value) : 0; }

double largest(const HostArray& values) {
  double result = 0;
  for (int64_t i = 0, size = values.size(); i < size && is_floating_point(values.dtype); ++i) {
    result = std::max(result, finite_magnitude(values.real(i)));
  }
  return result;
}

double largest_input(const HostOperands& operands) {
  double result = 0;
  for (const HostOperand& input : operands.inputs) {
    result = std::max(result, largest(input.values));
  }
  return result;
}

/// An elementwise gradient is `grad` times a sum of terms that grow with the other input.
double largest_term(const Op& op, const HostOperands& operands) {
  const bool is_gradient =
      op.has_kernels() && op.family == Family::elementwise && op.inputs[0].name == "grad";
  return std::max(
      largest_input(operands),
      is_gradient ? largest(operands.inputs[0].values) * largest(operands.inputs[1].values) : 0);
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
  const auto rounded = [&](double x) { return detail::rounded_to(x, expected.dtype).to<double>(); };
  return std::abs(value - truth) <= bound ||
         (value >= rounded(truth - bound) && value <= rounded(truth + bound));
}

bool is_acceptable(const Expectation& expected, const HostArray& got, int64_t i) {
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

std::string show(const HostArray& values, int64_t i) {
  if (values.dtype == kBool) {
    return std::to_string(std::to_integer<int>(*values.address(i)));
  }
  if (!is_floating_point(values.dtype)) {
    return std::to_string(values.at(i).to<int64_t>());
  }
  return values.dtype == kFloat64 ? fmt::format("{}", values.real(i))
                                  : fmt::format("{}", values.at(i).to<float>());
}

/// " for a = 1, b = 2"
std::string arguments_at(const Op& op, const HostOperands& operands, const Shape& shape,
                         int64_t i) {
  std::vector<std::string> arguments;
  for (const HostOperand& input : operands.inputs) {
    if (op.family == Family::elementwise && input.values.size() > 0 &&
        (input.values.shape == shape || input.values.size() == 1)) {
      arguments.push_back(input.name + " = " + show(input.values, i % input.values.size()));
    }
  }
  return arguments.empty() ? "" : fmt::format(", for {}", fmt::join(arguments, ", "));
}

std::vector<Expectation> expect_as_given(const Op& op, const Case& c, const HostOperands& operands,
                                         const Oracle& oracle, std::vector<HostArray> results) {
  const Accuracy accuracy = accuracy_of(op, c);
  const bool bounded = accuracy > Accuracy::rounded && is_floating_point(results[0].dtype);
  const std::vector<HostArray> wide = bounded ? oracle.wide_results() : std::vector<HostArray>();
  const std::vector<HostArray> magnitudes =
      bounded && accuracy > Accuracy::approximated ? oracle.magnitudes() : wide;

  std::vector<Expectation> all;
  for (size_t i = 0; i < results.size(); ++i) {
    const DType dtype = results[i].dtype;
    Expectation& expected = all.emplace_back(std::string(op.outputs[i].name), dtype);
    expected.signed_zero = op.has_kernels() && !op.either_zero && combiner_of(op, c).empty() &&
                           accuracy <= Accuracy::approximated;
    // An approximate step can turn 0 / 0 into 1e-5 / 0.
    expected.either_non_finite =
        op.either_non_finite ||
        (!op.has_kernels() && c.declares(TENON_NUMERICS_APPROXIMATE_FUNCTIONS));
    // The rule binds kernels. Without one, core may copy bools as bytes.
    expected.canonical_bools = c.tier == Tier::kernel;
    expected.flushes = may_flush(op, c);
    expected.wraps = dtype == kInt64 && c.declares(TENON_NUMERICS_NARROW_INT64);
    if (!bounded || !is_floating_point(dtype)) {
      expected.values = std::move(results[i]);
      continue;
    }
    // An exact composite is its steps in its own dtype, which may round before they truncate.
    expected.values = !op.has_kernels() && op.accuracy == Accuracy::exact ? results[i] : wide[i];
    const Bound bound = result_bound(op, c, operands, dtype);
    const double norm =
        accuracy == Accuracy::normwise
            ? std::max({largest(wide[i]), largest(magnitudes[i]), largest_term(op, operands)})
            : 0;
    for (int64_t j = 0, size = wide[i].size(); j < size; ++j) {
      const double scale = std::max(
          {norm, finite_magnitude(wide[i].real(j)), finite_magnitude(magnitudes[i].real(j))});
      expected.bounds.push_back(bound.relative * scale + bound.absolute);
    }
  }
  return all;
}

/// The operands with the subnormals of each input that has any flushed, and of all of them.
std::vector<HostOperands> flushed_variants(const HostOperands& operands) {
  std::vector<HostOperands> variants;
  HostOperands all{operands.inputs};
  for (size_t i = 0; i < operands.inputs.size(); ++i) {
    if (replace_subnormals(all.inputs[i].values, 0)) {
      variants.push_back({operands.inputs});
      variants.back().inputs[i] = all.inputs[i];
    }
  }
  if (variants.size() > 1) {
    variants.push_back(std::move(all));
  }
  return variants;
}

}  // namespace

Case as_judged(Case c, uint32_t inexact) {
  c.numerics &= inexact | ~kInexactKernels;
  c.reduced_entry &= (inexact & TENON_NUMERICS_REDUCED_PRECISION) != 0;
  return c;
}

bool may_overflow(const Op& op, const Case& c, const std::vector<HostArray>& results) {
  if (!c.declares(TENON_NUMERICS_NARROW_INT64)) {
    return false;
  }
  for (const HostArray& result : results) {
    for (int64_t i = 0; result.dtype == kInt64 && i < result.size(); ++i) {
      if (!fits_in_32_bits(result.load<int64_t>(i))) {
        return true;
      }
    }
  }
  // A result that fits may have come by way of one that does not.
  const bool has_steps = !op.has_kernels() || !selects(op, c) || op.id == TENON_OP_SHIFT_LEFT;
  return has_steps && std::ranges::any_of(c.inputs, [](const OperandSpec& input) {
           return !is_floating_point(input.dtype) && input.spread > Spread::coarse;
         });
}

std::vector<Expectation> expect_results(const Op& op, const Case& c, const HostOperands& operands,
                                        const Oracle& oracle, std::vector<HostArray> results) {
  std::vector<Expectation> all = expect_as_given(op, c, operands, oracle, std::move(results));
  if (!may_flush(op, c)) {
    return all;
  }
  for (const HostOperands& variant : flushed_variants(operands)) {
    Oracle other(op, c, variant.inputs);
    std::vector<Expectation> flushed = expect_as_given(op, c, variant, other, other.results());
    for (size_t i = 0; i < all.size(); ++i) {
      all[i].flushed.push_back(std::move(flushed[i]));
    }
  }
  return all;
}

Expectation expect_derivative(const Op& op, const Case& c, const HostOperands& operands,
                              std::string name, DType dtype, HostArray values) {
  // A gradient may start in a coarser dtype than it ends in.
  const DType start = c.is_backward() ? operands.inputs.back().values.dtype : dtype;
  const Bound bound = derivative_bound(
      op, c, operands, dtype, format_of(start).digits < format_of(dtype).digits ? start : dtype);
  const double scale = std::max(largest(values), largest_input(operands));
  std::vector<double> bounds(values.size(), bound.relative * scale + bound.absolute);
  return {std::move(name), dtype, std::move(values), std::move(bounds)};
}

void compare(const Op& op, const HostOperands& operands, const Expectation& expected,
             const HostArray& got, const std::function<bool(const std::byte*)>& is_unwritten) {
  if (got.dtype != expected.dtype || got.shape != expected.values.shape) {
    reject("{} is {} {}, expected {} {}", expected.name, got.dtype, to_string(got.shape),
           expected.dtype, to_string(expected.values.shape));
  }
  if (expected.bounds.empty() && got.bytes == expected.values.bytes) {
    return;
  }
  const auto was_skipped = [&](int64_t i) { return is_unwritten && is_unwritten(got.address(i)); };
  int64_t first = -1;
  int64_t wrong = 0;
  for (int64_t i = got.size(); i-- > 0;) {
    // Poison is a NaN, so it must not pass for one.
    if (!is_acceptable(expected, got, i) || (std::isnan(got.real(i)) && was_skipped(i))) {
      first = i;
      ++wrong;
    }
  }
  if (wrong == 0) {
    return;
  }
  reject("{}: {} at {} {}, expected {}{}{} ({} of {} elements are wrong)",
         was_skipped(first) ? "KERNEL-2" : "KERNEL-1", expected.name,
         to_string(index_of(first, got.shape)),
         was_skipped(first) ? "was not written"
                            : "is " + show(got, first) + poison_note(got.dtype, got.address(first)),
         show(expected.values, first),
         expected.bounds.empty() ? "" : fmt::format(" +- {:.2g}", expected.bounds[first]),
         arguments_at(op, operands, got.shape, first), wrong, got.size());
}

}  // namespace tenon::conformance
