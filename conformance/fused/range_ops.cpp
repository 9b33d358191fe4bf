#include "fused/range_ops.hpp"

#include <algorithm>
#include <cmath>

#include "checks/device_access.hpp"
#include "checks/oracle.hpp"
#include "dispatch/dispatch.hpp"

namespace tenon::conformance {
namespace {

using detail::Expectation;
using detail::Form;
using detail::JudgedCall;

bool is_point(const Range& range) { return range.low.bytes == range.high.bytes; }

double width_at(const Range& range, int64_t i) {
  const double low = range.low.real(i);
  const double high = range.high.real(i);
  return low < high ? high - low : 0;
}

bool has_both_signs(const Range& range, int64_t i) {
  return std::signbit(range.low.real(i)) != std::signbit(range.high.real(i));
}

/// The contract of one call, as for the op's own kernel.
Expectation contract_of(const JudgedCall& call, detail::Attrs attrs, DType dtype) {
  const auto evaluate = [&](Form form, const std::vector<const HostArray*>& inputs) {
    std::vector<Tensor> tensors;
    for (const HostArray* input : inputs) {
      tensors.push_back(upload(
          oracle_device(), form == Form::own ? *input : widen(*input, form == Form::magnitudes)));
    }
    const Tensor out = call.op.needs_output
                           ? detail::allocate(oracle_device(), dtype, inputs[0]->shape)
                           : Tensor();
    return Arrays{download(invoke(call.op, attrs, tensors, {out})[0])};
  };
  Expectation expected = std::move(detail::expect_results(call, {&dtype, 1}, evaluate)[0]);
  expected.canonical_bools = true;
  return expected;
}

/// The least intervals that hold all that several calls may give.
class Hull {
 public:
  /// `slack` is empty, or for each element how much more to allow on both sides.
  Hull(DType dtype, std::vector<bool> open, std::vector<double> slack = {})
      : slack_(std::move(slack)) {
    range_.low = range_.high = HostArray(dtype, {std::ssize(open)});
    range_.open = std::move(open);
  }

  void include(const Expectation& expected, bool is_flushed = false) {
    const bool is_float = is_floating_point(expected.dtype);
    const double normal = is_float ? detail::format_of(expected.dtype).smallest_normal() : 0;
    for (int64_t i = 0; i < std::ssize(range_.open); ++i) {
      if (!expected.open.empty() && expected.open[i]) {
        range_.open[i] = true;
      } else if (is_float) {
        include_float(expected, i, normal, is_flushed);
      } else {
        include_integer(expected, i);
      }
    }
    is_first_ = false;
    for (const Expectation& other : expected.flushed) {
      include(other, true);
    }
  }

  Range take() { return std::move(range_); }

 private:
  void include_integer(const Expectation& expected, int64_t i) {
    const auto value = expected.values.at(i).to<int64_t>();
    if ((expected.wraps && value != static_cast<int32_t>(value)) ||
        (!is_first_ && value != range_.low.at(i).to<int64_t>())) {
      range_.open[i] = true;
    }
    range_.low.set(i, value);
    range_.high.set(i, value);
  }

  void include_float(const Expectation& expected, int64_t i, double normal, bool is_flushed) {
    const double truth = expected.values.real(i);
    double error =
        (expected.bounds.empty() ? 0 : expected.bounds[i]) + (slack_.empty() ? 0 : slack_[i]);
    // What was compared as zero may still be moved as it is.
    error = is_flushed && truth == 0 ? std::max(error, normal) : error;
    double low = error > 0 ? truth - error : truth;
    double high = error > 0 ? truth + error : truth;
    const double zero = expected.flushes ? normal : 0;
    if (low == 0 ? !expected.signed_zero : low > 0 && low < zero) {
      low = -0.0;
    }
    if (high == 0 ? !expected.signed_zero : high < 0 && high > -zero) {
      high = 0.0;
    }
    if ((expected.either_non_finite && !std::isfinite(truth)) ||
        (!is_first_ && std::isnan(truth) != std::isnan(range_.low.real(i)))) {
      range_.open[i] = true;
    }
    if (is_first_ || is_below(low, range_.low.real(i))) {
      range_.low.set(i, low);
    }
    if (is_first_ || is_below(range_.high.real(i), high)) {
      range_.high.set(i, high);
    }
  }

  Range range_;
  std::vector<double> slack_;
  bool is_first_ = true;
};

/// Of each interval, the end that is farther from zero, or the point that is nearest to it.
HostArray by_magnitude(const Range& range, bool farthest) {
  HostArray values = range.low;
  for (int64_t i = 0; i < values.size(); ++i) {
    const double low = range.low.real(i);
    const double high = range.high.real(i);
    if (low < high) {
      values.set(i, farthest ? (-low > high ? low : high) : std::clamp(0.0, low, high));
    }
  }
  return values;
}

/// The values of an argument at which the result can be least or greatest.
Arrays corners_of(const Range& arg) {
  if (is_point(arg)) {
    return {arg.low};
  }
  Arrays corners = {arg.low, arg.high};
  for (int64_t i = 0; i < arg.low.size() && corners.size() == 2; ++i) {
    if (arg.low.real(i) < 0 && arg.high.real(i) > 0) {
      corners.push_back(by_magnitude(arg, false));
    }
  }
  return corners;
}

/// Whether the op is not monotonic, but its second derivative is at most 1, times `grad`.
bool bends(uint32_t op) {
  return op == TENON_OP_SIN || op == TENON_OP_COS ||
         (op >= TENON_OP_GELU && op <= TENON_OP_SILU_BACKWARD);
}

/// Whether the corners say nothing of the values between them.
bool may_jump(uint32_t op, const std::vector<Range>& args, int64_t i) {
  const Range& a = args.front();
  const Range& b = args.back();
  switch (op) {
    case TENON_OP_DIV:
      return has_both_signs(b, i);
    case TENON_OP_POW:
      // A negative base has powers only at whole exponents, and only a base of 1 has one at NaN.
      return has_both_signs(a, i) || (std::signbit(a.low.real(i)) && width_at(b, i) > 0) ||
             (std::isnan(b.low.real(i)) && width_at(a, i) > 0);
    case TENON_OP_ATAN2:
      return has_both_signs(a, i);
    case TENON_OP_FMOD:
      return width_at(a, i) + width_at(b, i) > 0;
    case TENON_OP_EQ:
      return width_at(a, i) + width_at(b, i) > 0 && a.low.real(i) <= b.high.real(i) &&
             b.low.real(i) <= a.high.real(i);
    default:
      return bends(op) && width_at(b, i) > 1;
  }
}

bool has_open_argument(uint32_t op, const std::vector<Range>& args, int64_t i) {
  if (op == TENON_OP_WHERE) {
    return args[0].open[i] || args[args[0].low.real(i) != 0 ? 1 : 2].open[i];
  }
  return std::ranges::any_of(args, [&](const Range& arg) { return arg.open[i]; });
}

/// The formula of a normwise op may overflow on the way, so its kernels meet no such values either.
bool is_beyond_its_formula(const Op& op, const std::vector<Range>& args, int64_t i) {
  return op.accuracy == detail::Accuracy::normwise &&
         std::ranges::any_of(args, [&](const Range& arg) {
           return std::abs(arg.low.real(i)) > 0x1p20 || std::abs(arg.high.real(i)) > 0x1p20;
         });
}

uint32_t touching(const Op& op, DType t, uint32_t numerics) {
  return numerics & (detail::inexact_in(op, t) | ~detail::kInexactKernels);
}

}  // namespace

Range applied(const Op& op, DType dtype, const std::vector<Range>& args, uint32_t numerics) {
  const bool exact = std::ranges::all_of(args, is_point);
  std::vector<bool> open(args[0].open.size());
  std::vector<double> slack(!exact && bends(op.id) ? open.size() : 0);
  for (int64_t i = 0; i < std::ssize(open); ++i) {
    open[i] = has_open_argument(op.id, args, i) || is_beyond_its_formula(op, args, i) ||
              (!exact && may_jump(op.id, args, i));
    if (const double width = slack.empty() ? 0 : width_at(args.back(), i); width > 0) {
      const double grad = args.size() == 1 ? 1
                                           : std::max(std::abs(args[0].low.real(i)),
                                                      std::abs(args[0].high.real(i)));
      slack[i] = grad * width * width / 8;
      open[i] = open[i] || !std::isfinite(grad);
    }
  }

  std::vector<Arrays> corners;
  size_t count = 1;
  for (const Range& arg : args) {
    count *= corners.emplace_back(corners_of(arg)).size();
  }
  const DType t = op.id == TENON_OP_COPY ? dtype : args.back().low.dtype;
  Hull hull(dtype, std::move(open), std::move(slack));
  std::shared_ptr<Range::OneOp> one_op;
  for (size_t corner = 0; corner < count; ++corner) {
    JudgedCall call{.op = op, .dtype = t, .numerics = touching(op, t, numerics)};
    size_t rest = corner;
    for (const Arrays& choices : corners) {
      call.inputs.push_back(&choices[rest % choices.size()]);
      rest /= choices.size();
    }
    Expectation expected = contract_of(call, {}, dtype);
    hull.include(expected);
    if (exact) {
      one_op = std::make_shared<Range::OneOp>(op, Arrays(), std::move(expected));
      for (Arrays& choices : corners) {
        one_op->inputs.push_back(std::move(choices[0]));
      }
    }
  }
  Range result = hull.take();
  result.one_op = std::move(one_op);
  return result;
}

Range reduced(uint32_t combiner, const Range& terms, int64_t length, bool drawn,
              uint32_t numerics) {
  const DType dtype = terms.low.dtype;
  const int64_t lines = terms.low.size() / length;
  const bool multiplies = combiner == TENON_COMBINE_PROD && !is_point(terms);
  std::vector<bool> open(lines);
  for (int64_t i = 0; i < lines * length; ++i) {
    if (terms.open[i] || (multiplies && has_both_signs(terms, i) && width_at(terms, i) > 0)) {
      open[i / length] = true;
    }
  }
  // A product rises with the magnitudes of its terms, and the others with the terms.
  Arrays corners = multiplies        ? Arrays{by_magnitude(terms, false), by_magnitude(terms, true)}
                   : is_point(terms) ? Arrays{terms.low}
                                     : Arrays{terms.low, terms.high};
  const Op& op = *detail::find_op(TENON_OP_REDUCE);
  Hull hull(dtype, std::move(open));
  for (HostArray& corner : corners) {
    corner.shape = {lines, length};
    const JudgedCall call{.op = op,
                          .dtype = dtype,
                          .inputs = {&corner},
                          .combiner = detail::kCombinerNames.at(combiner),
                          .line_dim = 1,
                          .numerics = touching(op, dtype, numerics),
                          .from_program = !drawn};
    hull.include(contract_of(call, {1, combiner}, dtype));
  }
  return hull.take();
}

}  // namespace tenon::conformance
