#include "checks/expectation.hpp"

#include <fmt/ranges.h>

#include <cmath>
#include <cstring>

#include "cases/samples.hpp"
#include "checks/scene.hpp"
#include "checks/verdict.hpp"

namespace tenon::conformance {
namespace {

using detail::Accuracy;
using detail::Family;

/// Half the distance from 1 to the next number.
double roundoff(DType dtype) {
  return dtype == kFloat64   ? 0x1p-53
         : dtype == kFloat32 ? 0x1p-24
         : dtype == kFloat16 ? 0x1p-11
                             : 0x1p-8;
}

double smallest_subnormal(DType dtype) {
  return dtype == kFloat64   ? 0x1p-1074
         : dtype == kFloat32 ? 0x1p-149
         : dtype == kFloat16 ? 0x1p-24
                             : 0x1p-133;
}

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

/// How many terms one element of a result can have, beyond the first.
double reduction_length(const Op& op, const Case& c, const HostOperands& operands) {
  if (op.family == Family::elementwise && !c.is_backward()) {
    return 0;
  }
  const bool by_family = op.has_kernels() && !c.is_backward();
  int64_t length = 0;
  for (const HostOperand& input : operands.inputs) {
    const Shape& shape = input.values.shape;
    if (by_family && op.family == Family::matrix) {
      return static_cast<double>(shape.back());
    }
    const bool line = by_family && op.family == Family::along_dim && !shape.empty();
    length = std::max(length, line ? shape[line_dim(c)] : input.values.size());
  }
  return static_cast<double>(length);
}

Accuracy accuracy_of(const Op& op, const Case& c) {
  const std::string_view combiner = combiner_of(op, c);
  return combiner.empty() || combiner == "sum" || combiner == "prod" ? op.accuracy
                                                                     : Accuracy::exact;
}

/// An error of `relative * scale + absolute`.
struct Bound {
  double relative;
  double absolute;
};

/// `steps` is the dtype that values are rounded to between the ops of a composite or a derivative.
Bound bound_for(Accuracy accuracy, DType dtype, double length, std::optional<DType> steps) {
  const DType working = detail::widened(dtype);
  const double base = accuracy == Accuracy::accumulated    ? 4
                      : accuracy == Accuracy::approximated ? 8
                                                           : 16;
  Bound bound{(base + 4 * std::sqrt(length)) * roundoff(working),
              (4 + length) * smallest_subnormal(working)};
  if (steps) {
    bound.relative += 8 * roundoff(*steps);
    bound.absolute += 4 * smallest_subnormal(*steps);
  }
  return bound;
}

bool is_acceptable(const Expectation& expected, const HostArray& got, int64_t i) {
  if (!is_floating_point(got.dtype)) {
    const bool canonical = got.dtype != kBool || std::to_integer<int>(*got.address(i)) <= 1;
    return got.at(i).to<int64_t>() == expected.values.at(i).to<int64_t>() &&
           (canonical || !expected.canonical_bools);
  }
  const double value = got.real(i);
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
  if (expected.bounds.empty()) {
    return false;
  }
  const auto rounded = [&](double x) { return detail::rounded_to(x, got.dtype).to<double>(); };
  const double bound = expected.bounds[i];
  return std::abs(value - truth) <= bound ||
         (value >= rounded(truth - bound) && value <= rounded(truth + bound));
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

}  // namespace

std::vector<Expectation> expect_results(const Op& op, const Case& c, const HostOperands& operands,
                                        const Oracle& oracle, std::vector<HostArray> results) {
  const Accuracy accuracy = accuracy_of(op, c);
  const bool bounded = accuracy > Accuracy::rounded && is_floating_point(results[0].dtype);
  const std::vector<HostArray> wide = bounded ? oracle.wide_results() : std::vector<HostArray>();
  const std::vector<HostArray> magnitudes =
      bounded && accuracy > Accuracy::approximated ? oracle.magnitudes() : wide;
  const bool rounds_between = op.kind == detail::OpKind::composite ||
                              (op.rounds_midway && detail::is_half(results[0].dtype));

  std::vector<Expectation> all;
  for (size_t i = 0; i < results.size(); ++i) {
    const DType dtype = results[i].dtype;
    Expectation& expected = all.emplace_back(std::string(op.outputs[i].name), dtype);
    expected.signed_zero = op.has_kernels() && !op.either_zero && combiner_of(op, c).empty() &&
                           accuracy <= Accuracy::approximated;
    expected.either_non_finite = op.either_non_finite;
    // The rule binds kernels. Without one, core may copy bools as bytes.
    expected.canonical_bools = c.tier == Tier::kernel;
    if (!bounded || !is_floating_point(dtype)) {
      expected.values = std::move(results[i]);
      continue;
    }
    expected.values = wide[i];
    const Bound bound =
        bound_for(accuracy, dtype, reduction_length(op, c, operands),
                  rounds_between ? std::optional(c.autocast().value_or(dtype)) : std::nullopt);
    const double norm =
        accuracy == Accuracy::normwise
            ? std::max({largest(wide[i]), largest(magnitudes[i]), largest_input(operands)})
            : 0;
    for (int64_t j = 0, size = wide[i].size(); j < size; ++j) {
      const double scale = std::max(
          {norm, finite_magnitude(wide[i].real(j)), finite_magnitude(magnitudes[i].real(j))});
      expected.bounds.push_back(bound.relative * scale + bound.absolute);
    }
  }
  return all;
}

Expectation expect_gradient(const Op& op, const Case& c, const HostOperands& operands, size_t input,
                            HostArray gradient) {
  const HostOperand& operand = operands.inputs[input];
  const DType dtype = operand.values.dtype;
  const DType start = operands.inputs.back().values.dtype;
  const Bound bound = bound_for(Accuracy::normwise, dtype, reduction_length(op, c, operands),
                                roundoff(start) > roundoff(dtype) ? start : dtype);
  const double scale = std::max(largest(gradient), largest_input(operands));
  std::vector<double> bounds(gradient.size(), bound.relative * scale + bound.absolute);
  return {"the gradient of " + operand.name, dtype, std::move(gradient), std::move(bounds)};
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
