#include "cases/variations.hpp"

#include <algorithm>
#include <set>

#include "cases/samples.hpp"

namespace tenon::conformance {
namespace {

using detail::contains;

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
    if (input.domain == Domain::offsets) {
      // They stay valid at any size, and none may stand for another.
      const Shape& entries = c.inputs[i + 1].shape;
      input.limit = entries.empty() ? 0 : entries[0];
      const bool repeats = input.layout == Layout::expanded || input.layout == Layout::overlapping;
      input.layout = repeats ? Layout::stepped : input.layout;
    }
    if (input.domain == Domain::index || input.domain == Domain::offsets) {
      continue;
    }
    if (combiner == "prod" && input.spread == Spread::ordinary) {
      input.spread = Spread::near_one;
    } else if (combiner == "replace" && !deterministic && i > 0) {
      input.spread = Spread::constant;
    }
  }
}

int priority_of(const Scope& scope, const Case& c) {
  if (c.level == Level::smoke) {
    return 0;
  }
  // The op tier repeats the kernels' work, and other dtypes mostly share the main one's code.
  return 1 + (c.tier == Tier::op ? 2 : 0) + (scope.op.op.has_kernels() ? 0 : 2) +
         (scope.is_main_dtype ? 0 : 1) + (c.largest_operand() > 1 << 14 ? 2 : 0) +
         (c.level == Level::full ? 8 : 0);
}

}  // namespace

Variations::Variations(const Scope& of, Level level, CaseSink sink)
    : scope(of),
      op(of.op.op),
      dtype(of.dtype),
      samples(parse_samples(op, dtype)),
      level_(level),
      sink_(std::move(sink)),
      turn_(static_cast<size_t>(dtype)) {}

void Variations::add(std::string_view name, Case c) const {
  const auto exists = [&](const OperandSpec& operand) {
    const bool on_device = operand.layout != Layout::absent && operand.layout != Layout::number;
    return !on_device || contains(scope.dtypes, operand.dtype);
  };
  if (!wants(c.level) || !std::ranges::all_of(c.inputs, exists)) {
    return;
  }
  const bool differentiates = c.is_derivative() || c.mode == Mode::vmap_backward;
  if (differentiates && std::ranges::count(c.inputs, Domain::singular, &OperandSpec::domain) != 0) {
    return;
  }
  c.name = fmt::format("{}{}", scope.prefix, name);
  c.seed = Random(scope.seed, c.name).bits();
  c.tier = scope.tier;
  c.subject = scope.op.label;
  c.entry = scope.entry;
  c.numerics = scope.numerics;
  c.reduced_entry = (scope.kernel.flags & TENON_KERNEL_REDUCED_PRECISION) != 0;
  c.priority = priority_of(scope, c);
  avoid_open_results(op, scope.deterministic, c);
  if (scope.tier != Tier::kernel) {
    sink_(std::move(c));
  } else if (std::optional<Case> promised = as_promised(scope, std::move(c))) {
    sink_(std::move(*promised));
  }
}

void Variations::add_mixed(std::string_view name, Case c) const {
  // With one layout to draw from, only the values would be new.
  if (scope.layouts.size() == 1 && name.ends_with("_mixed")) {
    return;
  }
  Random random(scope.seed, fmt::format("{}{}", scope.prefix, name), 1);
  // One input is never plain, so that the case is sure to leave a kernel's fast path.
  static constexpr std::array kNeverPlain = {Layout::stepped, Layout::reversed};
  const std::span<const Layout> choices =
      scope.layouts.size() == kLayouts.size() ? kNeverPlain : scope.layouts;
  const size_t odd_one = c.inputs.size() > 1 && is_tensor(c.inputs[1].layout) ? random.below(2) : 0;
  for (size_t i = 0; i < c.inputs.size(); ++i) {
    if (is_tensor(c.inputs[i].layout)) {
      c.inputs[i].layout = random.pick(i == odd_one ? choices : scope.layouts);
    }
  }
  for (OperandSpec& output : c.outputs) {
    if (is_tensor(output.layout)) {
      do {
        output.layout = random.pick(c.inputs.empty() ? choices : scope.layouts);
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
    if (op.family == detail::Family::matrix || is_matrix_product(op)) {
      sort += sample.inputs[0].shape.size() > 2 ? "batched" : "";
      sort += name_of(sample.inputs[0].domain);
    } else if (op.family == detail::Family::other && !sample.inputs.empty()) {
      sort = std::to_string(i);
    }
    if (seen.insert(sort).second) {
      distinct.push_back({fmt::format("sample{}", i), sample});
    }
  }
  return distinct;
}

void add_aliases(Variations& cases) {
  const Op& op = cases.op;
  for (size_t later = 1; later < op.inputs.size() && op.has_kernels(); ++later) {
    for (const Layout layout : {Layout::contiguous, Layout::transposed}) {
      Case c = square(op, cases.next_sample());
      const OperandSpec& first = c.inputs[later - 1];
      OperandSpec& second = c.inputs[later];
      if (std::ranges::count(cases.scope.layouts, layout) != 0 && is_tensor(first.layout) &&
          is_tensor(second.layout) && first.dtype == second.dtype && first.shape == second.shape &&
          first.domain == second.domain) {
        second.alias = later - 1;
        second.layout = layout;
        cases.add(fmt::format("in{}_{}_alias", later, name_of(layout)), std::move(c));
      }
    }
  }
}

bool is_converted(const Op& op, size_t input) {
  return op.needs_output && parameter_of(op, input).any_dtype;
}

Case at_level(Level level, Case c) {
  c.level = level;
  return c;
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
