// The kernel tier: all that an entry declares, and nothing that the host would not pass it.
#include <algorithm>
#include <set>
#include <utility>

#include "cases/samples.hpp"
#include "cases/variations.hpp"

namespace tenon::conformance {
namespace {

using detail::Family;

/// No input of a smoke case has more elements.
constexpr int64_t kSmokeElements = 1024;

bool declares(const Variations& cases, uint32_t flag) {
  return (cases.scope.kernel.flags & flag) != 0;
}

bool may_be_in_place(const Op& op, const Case& c, size_t input) {
  return (op.family == Family::elementwise || (op.in_place_inputs >> input & 1) != 0) &&
         c.inputs[input].dtype == c.outputs[0].dtype;
}

Case in_place_on(Case c, size_t input, size_t output = 0) {
  c.outputs[output].layout = Layout::in_place;
  c.outputs[output].shares = static_cast<int>(input);
  return c;
}

/// One small call in each dtype, and in the main one, one for each thing that the entry declares.
void add_smoke(Variations& cases) {
  const Op& op = cases.op;
  const auto is_small = [&](const Case& sample) {
    return sample.largest_operand() <= kSmokeElements && as_promised(cases.scope, sample);
  };
  const auto found = std::ranges::find_if(cases.samples, is_small);
  if (found == cases.samples.end()) {
    return;
  }
  // The entry may take too few dimensions for the usual size.
  const Case sized = is_small(small(op, *found)) ? small(op, *found) : *found;
  const Case c = at_level(Level::smoke, with_given_outputs(sized));
  cases.add("smoke", c);
  if (!cases.scope.is_main_dtype) {
    return;
  }
  for (const Layout layout : cases.scope.layouts.subspan(1)) {
    cases.add(fmt::format("smoke_{}", name_of(layout)), with_layout(c, layout));
  }
  if (declares(cases, TENON_KERNEL_IN_PLACE) && !c.inputs.empty() && may_be_in_place(op, c, 0)) {
    cases.add("smoke_in_place", in_place_on(c, 0));
  }
  if (declares(cases, TENON_KERNEL_SCALARS) && op.family == Family::elementwise &&
      !c.inputs.empty()) {
    Case with_scalar = c;
    with_scalar.inputs.back().layout = Layout::number;
    cases.add("smoke_scalar", with_scalar);
  }
}

/// Each operand alone in each layout, since fast paths look at some operands and forget others.
void add_layouts(Variations& cases, std::span<const Layout> layouts) {
  for (const Layout layout : layouts.subspan(1)) {
    cases.add(name_of(layout), with_layout(with_given_outputs(cases.next_sample()), layout));
    for (size_t i = 0; i < cases.op.inputs.size(); ++i) {
      if (Case c = cases.next_sample(); is_tensor(c.inputs[i].layout)) {
        c.inputs[i].layout = layout;
        cases.add(fmt::format("in{}_{}", i, name_of(layout)), std::move(c));
      }
    }
    for (size_t i = 0; i < cases.op.outputs.size() && is_writable(layout); ++i) {
      Case c = cases.next_sample();
      c.outputs[i].layout = layout;
      cases.add(fmt::format("out{}_{}", i, name_of(layout)), std::move(c));
    }
  }
}

/// One operand transposed, over several tiles with tails both ways: kernels tile just that.
void add_transposed_tiles(Variations& cases) {
  const Case& sample = cases.samples[0];
  if (cases.op.family != Family::elementwise || !takes_any_shape(cases.op, sample) ||
      std::ranges::count(cases.scope.layouts, Layout::transposed) == 0) {
    return;
  }
  Case c = with_given_outputs(with_shape(sample, {131, 67}));
  for (auto* operands : {&c.inputs, &c.outputs}) {
    for (size_t i = 0; i < operands->size(); ++i) {
      if (Layout& layout = (*operands)[i].layout; is_tensor(layout)) {
        const Layout usual = std::exchange(layout, Layout::transposed);
        cases.add(fmt::format("{}{}_transposed_tiles", operands == &c.inputs ? "in" : "out", i), c);
        layout = usual;
      }
    }
  }
}

/// A reduction along the first dimension leaves two that can be transposed.
void add_transposed_planes(const Variations& cases) {
  if (cases.op.family != Family::along_dim || cases.op.inputs.size() != 1 ||
      std::ranges::count(cases.scope.layouts, Layout::transposed) == 0) {
    return;
  }
  for (const Variant& sample : cases.distinct_samples()) {
    Case c = with_given_outputs(boxy(cases.op, sample.c));
    c.attrs[0] = "0";
    cases.add(sample.name + "_transposed_planes", with_layout(std::move(c), Layout::transposed));
  }
}

/// An innermost dimension of one element, whose stride may then be anything.
void add_columns(Variations& cases) {
  const Case& sample = cases.samples[0];
  if (cases.scope.is_main_dtype && takes_any_shape(cases.op, sample)) {
    for (const Layout layout : cases.scope.layouts.subspan(1)) {
      cases.add(fmt::format("column_{}", name_of(layout)),
                with_layout(with_given_outputs(with_shape(sample, {3, 5, 1})), layout));
    }
  }
}

/// Large cases take most of a run's time, so by default only the main dtype meets all of them.
void add_large_sizes(Variations& cases, const Variant& sample, size_t turn) {
  const Op& op = cases.op;
  const std::vector<Variant> large = large_sizes(op, sample.c);
  for (size_t i = 0; i < large.size(); ++i) {
    const bool by_default =
        cases.scope.is_main_dtype || is_matrix_product(op) || i == turn % large.size();
    const std::string name = sample.name + '_' + large[i].name;
    Case c = at_level(by_default ? Level::standard : Level::full, large[i].c);
    // Only an exact sum shows that one of so many terms is missing.
    if (combiner_of(op, c) == "sum" || is_matrix_product(op)) {
      cases.add(name + "_inexact", at_level(cases.scope.is_main_dtype ? c.level : Level::full, c));
      c = with_spread(std::move(c), Spread::coarse);
    }
    cases.add(name, c);
    cases.add_mixed(name + "_mixed", with_given_outputs(c));
  }
}

void add_huge_sizes(const Variations& cases) {
  std::set<std::string> seen;
  for (const Variant& sample : cases.distinct_samples()) {
    for (const Variant& size : huge_sizes(cases.op, sample.c)) {
      // The oracle takes too long over a million elements of the other ops.
      const bool is_cheap =
          size.c.largest_operand() < 1 << 20 ||
          (cases.op.accuracy <= detail::Accuracy::rounded && cases.op.inputs.size() < 2);
      if (cases.scope.is_main_dtype && seen.insert(size.name).second) {
        cases.add(sample.name + '_' + size.name,
                  at_level(is_cheap ? Level::standard : Level::full, size.c));
      }
    }
  }
}

void add_kernel_sizes(Variations& cases) {
  const Op& op = cases.op;
  const auto add_both = [&](const std::string& name, const Case& c) {
    cases.add(name, c);
    cases.add_mixed(name + "_mixed", with_given_outputs(c));
  };
  // Where each sample has sizes of its own, the dtypes share them out.
  const bool shared_out = op.family == Family::other && !op.inputs.empty() &&
                          !is_matrix_product(op) && !cases.scope.is_main_dtype;
  size_t turn = static_cast<size_t>(cases.dtype);
  for (const Variant& sample : cases.distinct_samples()) {
    const std::vector<Variant> edges = edge_sizes(op, sample.c);
    ++turn;
    for (size_t i = 0; i < edges.size(); ++i) {
      const bool by_default = !shared_out || sample.name == "sample0" || (i + turn) % 4 == 0;
      add_both(sample.name + '_' + edges[i].name,
               at_level(by_default ? Level::standard : Level::full, edges[i].c));
    }
    add_large_sizes(cases, sample, turn);
    if (cases.wants(Level::full)) {
      for (const Variant& size : more_sizes(op, sample.c)) {
        add_both(sample.name + '_' + size.name, at_level(Level::full, size.c));
      }
    }
  }
  add_huge_sizes(cases);
}

/// Offsets that need more than 32 bits.
void add_far_operands(const Variations& cases) {
  if (!cases.scope.is_main_dtype) {
    return;
  }
  Case c = at_level(Level::full, with_given_outputs(cases.samples[0]));
  for (auto* operands : {&c.inputs, &c.outputs}) {
    for (size_t i = 0; i < operands->size(); ++i) {
      if (OperandSpec& operand = (*operands)[i]; is_tensor(operand.layout)) {
        operand.far = true;
        cases.add(fmt::format("{}{}_far", operands == &c.inputs ? "in" : "out", i), c);
        operand.far = false;
      }
    }
  }
}

void add_in_place(Variations& cases) {
  const Op& op = cases.op;
  // Long enough for a kernel that handles its tail by redoing the last whole vector.
  const auto next = [&] {
    const Case& c = cases.next_sample();
    return takes_any_shape(op, c) ? with_shape(c, {3, 67}) : c;
  };
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    for (const Layout layout : cases.scope.layouts) {
      if (Case c = next(); is_writable(layout) && may_be_in_place(op, c, i)) {
        c.inputs[i].layout = layout;
        cases.add(fmt::format("in{}_{}_in_place", i, name_of(layout)), in_place_on(c, i));
      }
    }
  }
  // As an optimizer calls them: each `new_x` in the memory of `x`.
  for (size_t sample = 0; sample < cases.samples.size() && op.outputs.size() > 1; ++sample) {
    Case c = next();
    for (size_t output = 0; output < op.outputs.size(); ++output) {
      for (size_t i = 0; i < op.inputs.size(); ++i) {
        if (op.outputs[output].name == fmt::format("new_{}", op.inputs[i].name) &&
            may_be_in_place(op, c, i)) {
          c = in_place_on(std::move(c), i, output);
        }
      }
    }
    cases.add(fmt::format("all_in_place{}", sample), std::move(c));
  }
}

void add_scalars(Variations& cases) {
  Case all = with_shape(cases.samples[0], {3, 67});
  for (size_t i = 0; i < all.inputs.size(); ++i) {
    Case c = with_given_outputs(with_shape(cases.next_sample(), {3, 67}));
    c.inputs[i].layout = all.inputs[i].layout = Layout::number;
    cases.add(fmt::format("in{}_scalar", i), c);
    cases.add_mixed(fmt::format("in{}_scalar_mixed", i), c);
    if (cases.op.accuracy > detail::Accuracy::approximated) {
      continue;
    }
    c = with_spread(std::move(c), Spread::special);
    cases.add(fmt::format("in{}_scalar_special", i), c);
    if (all.inputs.size() != 2) {
      continue;
    }
    // Each has its shortcuts: x * 1, x + 0, x / 2, pow(x, 0.5).
    constexpr std::array kConstants = {"0",   "1",    "-1",   "2",   "3",  "-2",
                                       "0.5", "-0.5", "-0.0", "nan", "inf"};
    c.inputs[i].spread = Spread::constant;
    for (size_t k = 0; k < (is_floating_point(cases.dtype) ? kConstants.size() : 6); ++k) {
      c.inputs[i].constant = kConstants[k];
      cases.add(fmt::format("in{}_scalar_value{}", i, k), c);
    }
  }
  if (all.inputs.size() > 1) {
    cases.add("all_scalars", all);
  }
}

}  // namespace

void generate_kernel_cases(const Scope& scope, Level level, const CaseSink& sink) {
  Variations cases(scope, level, sink);
  add_smoke(cases);
  for (size_t i = 0; i < cases.samples.size(); ++i) {
    cases.add(fmt::format("sample{}", i), cases.samples[i]);
    cases.add_mixed(fmt::format("sample{}_mixed", i), with_given_outputs(cases.samples[i]));
  }
  add_layouts(cases, scope.layouts);
  add_transposed_tiles(cases);
  add_transposed_planes(cases);
  add_columns(cases);
  add_values(cases);
  add_casts(cases);
  add_invalid_values(cases);
  add_aliases(cases);
  if (declares(cases, TENON_KERNEL_IN_PLACE)) {
    add_in_place(cases);
  }
  if (declares(cases, TENON_KERNEL_SCALARS) && cases.op.family == Family::elementwise) {
    add_scalars(cases);
  }
  add_kernel_sizes(cases);
  add_model_heads(cases);
  add_siblings(cases);
  if (!scope.shaped) {
    add_far_operands(cases);
    add_giants(cases);
  }
}

}  // namespace tenon::conformance
