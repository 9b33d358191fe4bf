#include "cases/variations.hpp"

#include <algorithm>
#include <set>

#include "cases/samples.hpp"

namespace tenon::conformance {
namespace {

using detail::Accuracy;
using detail::contains;

/// Whether the op converts this input to the dtype of an output that the caller chooses.
bool is_converted(const Op& op, size_t input) {
  return op.needs_output && parameter_of(op, input).any_dtype;
}

/// Keeps the values away from results that <tenon/ops.h> leaves open.
void avoid_open_results(const Op& op, bool deterministic, Case& c) {
  const std::optional<size_t> dtype_attr = attr_of_type(op, "dtype");
  const std::string_view combiner = combiner_of(op, c);
  for (size_t i = 0; i < c.inputs.size(); ++i) {
    OperandSpec& input = c.inputs[i];
    if (is_converted(op, i)) {
      input.cast_to = c.dtype;
    } else if (dtype_attr && !c.attrs[*dtype_attr].empty()) {
      input.cast_to = from_name<DType>(c.attrs[*dtype_attr]);
    }
    if (input.domain == Domain::index) {
      continue;
    }
    if (combiner == "prod" && input.spread == Spread::ordinary) {
      input.spread = Spread::near_one;
    } else if (combiner == "replace" && !deterministic && i > 0) {
      input.spread = Spread::constant;
    }
  }
}

}  // namespace

Variations::Variations(Scope scope, std::function<void(Case)> sink)
    : op(scope.op.op),
      dtype(scope.dtype),
      samples(parse_samples(op, dtype)),
      scope_(std::move(scope)),
      sink_(std::move(sink)),
      turn_(static_cast<size_t>(dtype)) {}

void Variations::add(std::string_view name, Case c) const {
  const auto exists = [&](const OperandSpec& operand) {
    const bool on_device = operand.layout != Layout::absent && operand.layout != Layout::number;
    return !on_device || contains(scope_.dtypes, operand.dtype);
  };
  if (!std::ranges::all_of(c.inputs, exists)) {
    return;
  }
  c.name = fmt::format("{}.{}.{}", scope_.suite, dtype, name);
  c.seed = Random(scope_.seed, c.name).bits();
  c.tier = scope_.tier;
  c.subject = scope_.op.label;
  avoid_open_results(op, scope_.deterministic, c);
  sink_(std::move(c));
}

void Variations::add_mixed(std::string_view name, Case c) const {
  Random random(scope_.seed, fmt::format("{}.{}.{}", scope_.suite, dtype, name), 1);
  for (OperandSpec& input : c.inputs) {
    if (is_tensor(input.layout)) {
      input.layout = random.pick(scope_.layouts);
    }
  }
  for (OperandSpec& output : c.outputs) {
    if (is_tensor(output.layout)) {
      do {
        output.layout = random.pick(scope_.layouts);
      } while (!is_writable(output.layout));
    }
  }
  add(name, std::move(c));
}

const Case& Variations::next_sample() { return samples[turn_++ % samples.size()]; }

std::vector<Variant> Variations::distinct_samples() const {
  std::vector<Variant> distinct;
  std::set<std::string> seen;
  for (size_t i = 0; i < samples.size(); ++i) {
    const Case& sample = samples[i];
    // Resizing replaces shapes and `dim`, so samples that differ only in those become one.
    std::string sort;
    const bool lines = op.has_kernels() && op.family == detail::Family::along_dim;
    for (size_t attr = lines ? 1 : 0; attr < sample.attrs.size(); ++attr) {
      sort += sample.attrs[attr] + ' ';
    }
    if (op.family == detail::Family::matrix) {
      sort += sample.inputs[0].shape.size() > 2 ? "batched" : "";
    } else if (op.family == detail::Family::other && !sample.inputs.empty()) {
      sort = std::to_string(i);
    }
    if (seen.insert(sort).second) {
      distinct.push_back({fmt::format("sample{}", i), sample});
    }
  }
  return distinct;
}

std::vector<Spread> Variations::spreads_for(const Case& sample) const {
  const std::string_view combiner = combiner_of(op, sample);
  const bool selects = op.accuracy <= Accuracy::rounded ||
                       (!combiner.empty() && combiner != "sum" && combiner != "prod");
  if (!op.has_kernels()) {
    // Between its steps, a composite may overflow or cast where its float64 oracle does not.
    return selects ? std::vector{Spread::coarse, Spread::special} : std::vector<Spread>{};
  }
  if (selects || !is_floating_point(dtype) ||
      (op.family == detail::Family::elementwise && op.accuracy == Accuracy::approximated)) {
    std::vector spreads = {Spread::coarse, Spread::wide, Spread::special, Spread::sparse};
    if (selects && op.family != detail::Family::elementwise) {
      // A search that starts from a value short of the dtype's end returns that value.
      spreads.insert(spreads.end(), {Spread::lowest, Spread::highest});
    }
    return spreads;
  }
  // Sums get no values that overflow in one order and not in another.
  if (combiner == "prod") {
    return {Spread::sparse};
  }
  std::vector spreads = {Spread::coarse};
  if (op.accuracy == Accuracy::accumulated || sample.inputs.size() == 1) {
    spreads.push_back(Spread::large_mean);
  }
  // Whether padding, or a key that is masked, times an infinity contributes NaN is open.
  const auto hides_elements = [](const detail::AttrParameter& attr) {
    return attr.name == "padding" || attr.name == "causal";
  };
  if (std::ranges::none_of(op.attrs, hides_elements)) {
    spreads.push_back(Spread::sparse);
  }
  return spreads;
}

void Variations::add_attribute_values(const Variant& sample) const {
  const std::optional<size_t> position = attr_of_type(op, "scalar");
  if (!position || !op.has_kernels()) {
    return;
  }
  constexpr std::array reals = {"-0.0", "nan", "-inf", "1e-7", "1e-40", "0.1"};
  constexpr std::array integers = {
      "0", "-1", "16777217", "9007199254740993", "128", "-9223372036854775808"};
  for (size_t i = 0; i < reals.size(); ++i) {
    Case c = sample.c;
    c.attrs[*position] = is_floating_point(dtype) ? reals[i] : integers[i];
    add(fmt::format("{}_value{}", sample.name, i), std::move(c));
  }
}

void Variations::add_values() const {
  for (const Variant& sample : distinct_samples()) {
    add_attribute_values(sample);
    if (sample.c.inputs.empty()) {
      continue;
    }
    for (const Spread spread : spreads_for(sample.c)) {
      const Case c = with_spread(roomy(op, sample.c), spread);
      const std::string name = fmt::format("{}_{}", sample.name, name_of(spread));
      add(name, c);
      // Strided operands often take a scalar loop, with arithmetic of its own.
      if (scope_.tier == Tier::kernel && scope_.layouts.size() == kLayouts.size()) {
        add(name + "_stepped", with_layout(c, Layout::stepped));
      }
    }
  }
}

void Variations::add_casts() const {
  if (op.inputs.empty() || !is_converted(op, 0)) {
    return;
  }
  for (const DType source : kAllDTypes) {
    Case c = roomy(op, samples[0]);
    c.inputs[0].dtype = source;
    for (const Spread spread : {Spread::ordinary, Spread::wide, Spread::special}) {
      const std::string name = fmt::format("from_{}_{}", source, name_of(spread));
      add(name, with_spread(c, spread));
      add_mixed(name + "_mixed", with_spread(c, spread));
    }
  }
}

void Variations::add_invalid_values() const {
  for (const Variant& sample : distinct_samples()) {
    const auto plant = [&](size_t input, std::string_view name, int64_t value) {
      Case c = sample.c;
      c.inputs[input].planted = value;
      add(fmt::format("{}_in{}_{}", sample.name, input, name), std::move(c));
    };
    for (size_t i = 0; i < sample.c.inputs.size(); ++i) {
      const OperandSpec& input = sample.c.inputs[i];
      if (input.domain == Domain::index && op.has_kernels()) {
        plant(i, "index_past_end", input.limit);
        plant(i, "index_negative", -1);
        plant(i, "index_past_32_bits", int64_t{1} << 32);
        plant(i, "index_lowest", INT64_MIN);
      } else if (input.domain == Domain::index) {
        plant(i, "index_far_past_end", 1 << 20);
      } else if (input.domain == Domain::nonzero && !is_floating_point(input.dtype) &&
                 op.accuracy <= Accuracy::rounded) {
        plant(i, "zero", 0);
      }
    }
  }
}

Case with_given_outputs(Case c) {
  for (OperandSpec& output : c.outputs) {
    output.layout = Layout::contiguous;
  }
  return c;
}

Case with_layout(Case c, Layout layout) {
  for (OperandSpec& input : c.inputs) {
    input.layout = is_tensor(input.layout) ? layout : input.layout;
  }
  for (OperandSpec& output : c.outputs) {
    output.layout = is_tensor(output.layout) && is_writable(layout) ? layout : output.layout;
  }
  return c;
}

Case with_spread(Case c, Spread spread) {
  for (OperandSpec& input : c.inputs) {
    input.spread = spread;
  }
  return c;
}

bool has_call_dtype(const Op& op, const Case& c, size_t input) {
  const OperandSpec& operand = c.inputs[input];
  return is_tensor(operand.layout) && !parameter_of(op, input).dtype &&
         operand.domain != Domain::index && operand.domain != Domain::boolean;
}

}  // namespace tenon::conformance
