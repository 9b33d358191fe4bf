// Evenly spaced values, and the windows of signal processing. They are worked out on the host in
// float64 and rounded once, so they are the same on every device.
#include <cmath>
#include <numbers>

#include "ops/formula.hpp"

namespace tenon {
namespace {

using std::numbers::pi;

/// 0, 1, ..., count - 1
Tensor ramp(std::string_view op, int64_t count) {
  if (count < 0) {
    fail("{}: the length is {}; expected 0 or more", op, count);
  }
  return arange(count, TensorOptions(kFloat64).device(host_device()));
}

Tensor placed(const Tensor& values, const TensorOptions& options) {
  return values.to(options.dtype_opt().value_or(get_default_dtype()))
      .to(device_in(options), {}, /*non_blocking=*/true)
      .requires_grad_(options.requires_grad());
}

double end_point(std::string_view op, const Tensor& end) {
  if (end.dim() != 0) {
    fail("{}: an end has the shape {}; expected a number", op, end.sizes());
  }
  refuse_complex(op, end.dtype());
  return (is_number(end) ? number_value(end) : end.item()).to<double>();
}

/// Each value is measured from the nearer end, so that both ends are exact.
Tensor evenly_spaced(std::string_view op, double start, double end, int64_t steps) {
  const Tensor i = ramp(op, steps);
  if (steps <= 1) {
    return i + start;
  }
  const double step = (end - start) / static_cast<double>(steps - 1);
  return where(i < steps / 2, start + step * i, end - step * (steps - 1 - i));
}

/// The positions of a window's points, from -1 to 1. One that is not symmetric stops a step short.
Tensor window_points(std::string_view op, int64_t length, bool symmetric,
                     const TensorOptions& options) {
  require_floating(op, options.dtype_opt().value_or(get_default_dtype()));
  const Tensor i = ramp(op, length);
  const int64_t span = symmetric ? length - 1 : length;
  return length == 1 ? i : (2 * i - span) / span;
}

/// The distances of a window's points from its centre, in steps.
Tensor from_centre(std::string_view op, int64_t length, bool symmetric,
                   const TensorOptions& options) {
  const auto span = static_cast<double>(symmetric ? length - 1 : length);
  return window_points(op, length, symmetric, options) * (span / 2);
}

}  // namespace

/// `steps` evenly spaced values from `start` to `end`, both included.
/// @op out
Tensor linspace(const Operand& start, const Operand& end, int64_t steps,
                const TensorOptions& options /*= {}*/) {
  const double first = end_point("linspace", *start);
  const double last = end_point("linspace", *end);
  // As in PyTorch, an integer dtype truncates the ends first.
  const bool whole = !is_continuous(options.dtype_opt().value_or(get_default_dtype()));
  return placed(evenly_spaced("linspace", whole ? std::trunc(first) : first,
                              whole ? std::trunc(last) : last, steps),
                options);
}

/// `base` to the power of linspace(start, end, steps).
/// @op out
Tensor logspace(const Operand& start, const Operand& end, int64_t steps, double base /*= 10*/,
                const TensorOptions& options /*= {}*/) {
  const double first = end_point("logspace", *start);
  const double last = end_point("logspace", *end);
  const bool whole = !is_continuous(options.dtype_opt().value_or(get_default_dtype()));
  return placed(pow(base, evenly_spaced("logspace", whole ? std::trunc(first) : first,
                                        whole ? std::trunc(last) : last, steps)),
                options);
}

/// The sum of a[k] * cos(k * t), with t from -pi to pi.
/// @op functional
Tensor general_cosine_window(int64_t window_length, std::span<const double> a,
                             bool periodic /*= true*/, const TensorOptions& options /*= {}*/) {
  const Tensor t = window_points("general_cosine_window", window_length, !periodic, options);
  if (a.empty()) {
    fail("general_cosine_window: there are no coefficients");
  }
  Tensor total = full_like(t, window_length == 1 ? 1 : a[0]);
  for (size_t k = 1; k < a.size() && window_length > 1; ++k) {
    total += a[k] * cos_pi(t * k);
  }
  return placed(total, options);
}

/// A periodic window is the symmetric one that is one longer, without its last point.
/// @op
Tensor hamming_window(int64_t window_length, bool periodic /*= true*/, double alpha /*= 0.54*/,
                      double beta /*= 0.46*/, const TensorOptions& options /*= {}*/) {
  return general_cosine_window(window_length, std::array{alpha, beta}, periodic, options);
}

/// @op
Tensor hann_window(int64_t window_length, bool periodic /*= true*/,
                   const TensorOptions& options /*= {}*/) {
  return hamming_window(window_length, periodic, 0.5, 0.5, options);
}

/// @op
Tensor blackman_window(int64_t window_length, bool periodic /*= true*/,
                       const TensorOptions& options /*= {}*/) {
  return general_cosine_window(window_length, std::array{0.42, 0.5, 0.08}, periodic, options);
}

/// A triangle.
/// @op
Tensor bartlett_window(int64_t window_length, bool periodic /*= true*/,
                       const TensorOptions& options /*= {}*/) {
  const Tensor t = window_points("bartlett_window", window_length, !periodic, options);
  return placed(1 - abs(t), options);
}

/// i0(beta * sqrt(1 - t^2)) / i0(beta), with t from -1 to 1.
/// @op
Tensor kaiser_window(int64_t window_length, bool periodic /*= true*/, double beta /*= 12*/,
                     const TensorOptions& options /*= {}*/) {
  const Tensor t = window_points("kaiser_window", window_length, !periodic, options);
  const Tensor peak = full({}, std::abs(beta), t.options());
  const Tensor x = peak * sqrt(1 - t * t);
  return placed(special_i0e(x) / special_i0e(peak) * exp(x - peak), options);
}

/// Half a period of the cosine, sampled at the middles of equal steps.
/// @op functional
Tensor cosine_window(int64_t window_length, bool periodic /*= true*/,
                     const TensorOptions& options /*= {}*/) {
  const Tensor offsets = from_centre("cosine_window", window_length, !periodic, options);
  return placed(cos(offsets * pi / (periodic ? window_length + 1 : window_length)), options);
}

/// exp(-|n - center| / tau). By default the centre is the middle.
/// @op functional
Tensor exponential_window(int64_t window_length, bool periodic /*= true*/, double tau /*= 1*/,
                          std::optional<double> center /*= {}*/,
                          const TensorOptions& options /*= {}*/) {
  if (!(tau > 0) || (center && !periodic)) {
    fail("exponential_window: tau must be positive, and a symmetric window takes no center");
  }
  const Tensor offsets = from_centre("exponential_window", window_length, !periodic, options);
  return placed(exp(abs(center ? ramp("", window_length) - *center : offsets) / -tau), options);
}

/// exp(-(n / std)^2 / 2), with n counted from the middle.
/// @op functional
Tensor gaussian_window(int64_t window_length, bool periodic /*= true*/, double std /*= 1*/,
                       const TensorOptions& options /*= {}*/) {
  if (!(std > 0)) {
    fail("gaussian_window: the standard deviation is {}; expected more than 0", std);
  }
  const Tensor offsets = from_centre("gaussian_window", window_length, !periodic, options);
  return placed(exp(square(offsets / std) / -2), options);
}

}  // namespace tenon
