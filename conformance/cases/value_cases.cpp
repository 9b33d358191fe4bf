// The variations of what a sample's operands and attributes hold.
#include <algorithm>

#include "cases/numerics.hpp"
#include "cases/samples.hpp"
#include "cases/variations.hpp"

namespace tenon::conformance {
namespace {

using detail::Accuracy;
using detail::Family;

bool has_attr(const Op& op, std::string_view name) {
  return std::ranges::count(op.attrs, name, &detail::AttrParameter::name) != 0;
}

void add_attribute_values(const Variations& cases, const Variant& sample) {
  if (cases.op.id != TENON_OP_FILL) {
    return;
  }
  constexpr std::array reals = {"-0.0", "nan", "-inf", "1e-7", "1e-40", "0.1"};
  constexpr std::array integers = {
      "0", "-1", "16777217", "9007199254740993", "128", "-9223372036854775808"};
  for (size_t i = 0; i < reals.size(); ++i) {
    Case c = sample.c;
    c.attrs[TENON_FILL_VALUE] = is_floating_point(cases.dtype) ? reals[i] : integers[i];
    cases.add(fmt::format("{}_value{}", sample.name, i), std::move(c));
  }
}

/// A weight or a statistic has so few elements that chance may never make one of them infinite.
void add_lone_infinities(const Variations& cases) {
  const Case& sample = cases.samples[0];
  if (cases.op.family != Family::other || !is_floating_point(cases.dtype) ||
      std::ranges::count(spreads_for(cases.op, sample), Spread::sparse) == 0) {
    return;
  }
  for (size_t i = 1; i < sample.inputs.size(); ++i) {
    for (const Spread spread : {Spread::lone_lowest, Spread::lone_highest}) {
      Case c = sample;
      c.inputs[i].spread = spread;
      if (is_tensor(c.inputs[i].layout) && is_floating_point(c.inputs[i].dtype)) {
        cases.add(fmt::format("in{}_{}", i, name_of(spread)), std::move(c));
      }
    }
  }
}

/// Short tails and long lines have code of their own, which the values of a roomy case miss.
void add_values_at_other_sizes(const Variations& cases, const Variant& sample,
                               const std::vector<Spread>& spreads) {
  const auto has = [&](Spread spread) { return std::ranges::count(spreads, spread) != 0; };
  const auto add = [&](const std::vector<Variant>& sizes, Spread spread) {
    for (const Variant& size : sizes) {
      cases.add(fmt::format("{}_{}_{}", sample.name, size.name, name_of(spread)),
                with_values(cases.op, size.c, spread));
    }
  };
  if (has(Spread::special)) {
    add(short_sizes(cases.op, sample.c), Spread::singular);
  }
  const std::vector<Variant> lines = long_lines(cases.op, sample.c);
  if (has(Spread::sparse) && is_floating_point(cases.dtype)) {
    add(lines, Spread::lone_nan);
  }
  // A vector loop may sum in fewer bits than the dtype has, or saturate.
  if (has(Spread::wide) && cases.op.accuracy == Accuracy::accumulated &&
      !selects(cases.op, sample.c)) {
    add(lines, Spread::wide);
  }
  for (const Spread spread :
       {Spread::coarse, Spread::masked, Spread::ascending, Spread::descending}) {
    if (has(spread)) {
      add(lines, spread);
    }
  }
}

}  // namespace

std::vector<Spread> spreads_for(const Op& op, const Case& sample) {
  const bool picks = selects(op, sample);
  if (sample.inputs.empty() || is_factorisation(op)) {
    return {};
  }
  if (!op.has_kernels()) {
    // Between its steps, a composite may overflow or cast where its float64 oracle does not.
    return picks ? std::vector{Spread::coarse, Spread::special} : std::vector<Spread>{};
  }
  if (picks || !is_floating_point(sample.dtype) ||
      (op.family == Family::elementwise && op.accuracy == Accuracy::approximated)) {
    std::vector spreads = {Spread::coarse, Spread::wide, Spread::special, Spread::sparse};
    if (picks && op.family != Family::elementwise) {
      // A search that starts from a value short of the dtype's end returns that value.
      spreads.insert(spreads.end(),
                     {Spread::lowest, Spread::highest, Spread::ascending, Spread::descending});
    }
    return spreads;
  }
  // Sums get no values that overflow in one order and not in another.
  if (combiner_of(op, sample) == "prod") {
    return {Spread::sparse};
  }
  std::vector spreads = {Spread::coarse};
  if (op.accuracy == Accuracy::accumulated) {
    spreads.insert(spreads.end(), {Spread::large_mean, Spread::tiny});
  } else if (sample.inputs.size() == 1) {
    spreads.insert(spreads.end(), {Spread::large_mean, Spread::low_mean});
  }
  if (op.name.ends_with("softmax")) {
    spreads.push_back(Spread::masked);
  }
  // Whether padding, or a key that is masked, times an infinity contributes NaN is open.
  // So is whether a Fourier transform multiplies one by the zero in a root of unity.
  if (!has_attr(op, "padding") && !has_attr(op, "causal") && op.id != TENON_OP_FFT) {
    spreads.push_back(Spread::sparse);
  }
  return spreads;
}

Case with_values(const Op& op, Case sample, Spread spread) {
  // A product of two subnormals is nothing.
  if ((spread == Spread::tiny && multiplies_factors(op)) || spread == Spread::lone_nan) {
    sample.inputs[0].spread = spread;
    return sample;
  }
  return with_spread(std::move(sample), spread);
}

void add_values(const Variations& cases) {
  const bool of_kernel = cases.scope.tier == Tier::kernel;
  if (of_kernel) {
    add_lone_infinities(cases);
  }
  for (const Variant& sample : cases.distinct_samples()) {
    add_attribute_values(cases, sample);
    const std::vector<Spread> spreads = spreads_for(cases.op, sample.c);
    for (const Spread spread : spreads) {
      const Case c = with_values(cases.op, roomy(cases.op, sample.c), spread);
      const std::string name = fmt::format("{}_{}", sample.name, name_of(spread));
      cases.add(name, c);
      // Strided operands often take a scalar loop, with arithmetic of its own.
      if (of_kernel && cases.scope.layouts.size() == kLayouts.size()) {
        cases.add(name + "_stepped", with_layout(c, Layout::stepped));
      }
    }
    if (of_kernel && !spreads.empty()) {
      add_values_at_other_sizes(cases, sample, spreads);
    }
  }
}

void add_casts(const Variations& cases) {
  if (cases.op.inputs.empty() || !is_converted(cases.op, 0)) {
    return;
  }
  for (const DType source : detail::kAllDTypes) {
    Case c = roomy(cases.op, cases.samples[0]);
    c.inputs[0].dtype = source;
    for (const Spread spread : {Spread::ordinary, Spread::wide, Spread::special}) {
      const std::string name = fmt::format("from_{}_{}", source, name_of(spread));
      cases.add(name, with_spread(c, spread));
      cases.add_mixed(name + "_mixed", with_spread(c, spread));
    }
  }
}

void add_invalid_values(const Variations& cases) {
  const Op& op = cases.op;
  const bool narrow = (cases.scope.numerics & TENON_NUMERICS_NARROW_INT64) != 0;
  const bool takes_numbers =
      op.has_kernels() && op.family == Family::elementwise && op.inputs.size() > 1 &&
      (cases.scope.tier == Tier::op || (cases.scope.kernel.flags & TENON_KERNEL_SCALARS) != 0);
  for (const Variant& sample : cases.distinct_samples()) {
    for (size_t i = 0; i < sample.c.inputs.size(); ++i) {
      const auto planted = [&](Case c, int64_t value) {
        c.inputs[i].planted = value;
        return c;
      };
      const auto as_number = [&](Case c) {
        c.inputs[i].layout = Layout::number;
        return c;
      };
      const std::string name = fmt::format("{}_in{}_", sample.name, i);
      const OperandSpec& input = sample.c.inputs[i];
      const Case larger = roomy(op, sample.c);
      if (input.domain == Domain::index && op.has_kernels()) {
        cases.add(name + "index_past_end", planted(sample.c, input.limit));
        cases.add(name + "index_negative", planted(sample.c, -1));
        cases.add(name + (narrow ? "index_highest" : "index_past_32_bits"),
                  planted(sample.c, narrow ? INT32_MAX : int64_t{1} << 32));
        cases.add(name + "index_lowest", planted(sample.c, narrow ? INT32_MIN : INT64_MIN));
        cases.add_mixed(name + "index_past_end_roomy", planted(larger, larger.inputs[i].limit));
      } else if (input.domain == Domain::offsets) {
        cases.add(name + "offset_past_end", planted(sample.c, input.limit + 1));
        cases.add(name + "offset_negative", planted(sample.c, -1));
      } else if (input.domain == Domain::index) {
        cases.add(name + "index_far_past_end", planted(sample.c, 1 << 20));
      } else if (input.domain == Domain::nonzero && !is_floating_point(input.dtype) &&
                 op.accuracy <= Accuracy::rounded) {
        cases.add(name + "zero", planted(sample.c, 0));
        if (op.has_kernels()) {
          cases.add_mixed(name + "zero_roomy", planted(larger, 0));
        }
        if (takes_numbers) {
          cases.add(name + "zero_scalar", as_number(planted(sample.c, 0)));
        }
      }
      if (narrow && takes_numbers && cases.dtype == kInt64 && has_call_dtype(op, sample.c, i)) {
        cases.add(name + "does_not_fit", as_number(planted(sample.c, int64_t{1} << 31)));
      }
    }
  }
}

}  // namespace tenon::conformance
