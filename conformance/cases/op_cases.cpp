// The op tier: whatever a program can ask of core, on whichever route that takes.
#include <algorithm>

#include "cases/samples.hpp"
#include "cases/variations.hpp"
#include "exercises/exercises.hpp"

namespace tenon::conformance {
namespace {

using detail::contains;
using detail::OpKind;

/// A view is a new handle to old memory, and cannot go into a given output.
bool takes_outputs(const Op& op) { return op.kind != OpKind::core || op.needs_output; }

Case with_outputs_if_taken(const Op& op, const Case& c) {
  return takes_outputs(op) ? with_given_outputs(c) : c;
}

void add_layouts(Variations& cases) {
  for (const Layout layout : std::span(kLayouts).subspan(1)) {
    cases.add(name_of(layout), with_layout(cases.next_sample(), layout));
    if (cases.op.has_kernels() && is_writable(layout)) {
      Case c = with_given_outputs(cases.next_sample());
      c.outputs[0].layout = layout;
      cases.add(fmt::format("out_{}", name_of(layout)), std::move(c));
    }
  }
  for (int i = 0; i < (cases.op.has_kernels() ? 4 : 2); ++i) {
    cases.add_mixed(fmt::format("mixed{}", i),
                    with_outputs_if_taken(cases.op, cases.next_sample()));
  }
}

void add_overlaps(Variations& cases) {
  const Op& op = cases.op;
  const size_t inputs = op.has_kernels() ? op.inputs.size() : 1;
  for (size_t i = 0; i < inputs && takes_outputs(op); ++i) {
    const auto add = [&](Layout input, Layout output) {
      Case c = with_given_outputs(cases.next_sample());
      if (takes_any_shape(op, c)) {
        c = with_shape(std::move(c), {2, 35});
      }
      if (is_tensor(c.inputs[i].layout) && c.inputs[i].dtype == c.outputs[0].dtype) {
        c.inputs[i].layout = input;
        c.outputs[0].layout = output;
        c.outputs[0].shares = static_cast<int>(i);
        cases.add(fmt::format("in{}_{}_{}", i, name_of(input), name_of(output)), std::move(c));
      }
    };
    add(Layout::contiguous, Layout::in_place);
    add(Layout::contiguous, Layout::shifted);
    if (op.has_kernels()) {
      add(Layout::stepped, Layout::in_place);
      add(Layout::stepped, Layout::shifted);
      add(Layout::contiguous, Layout::mirrored);
    }
  }
}

void add_op_sizes(Variations& cases) {
  const Op& op = cases.op;
  const std::vector<Variant> samples = cases.distinct_samples();
  for (const Variant& sample : std::span(samples).first(op.has_kernels() ? samples.size() : 1)) {
    for (const Variant& size : degenerate_sizes(op, sample.c)) {
      cases.add(sample.name + '_' + size.name, size.c);
    }
    if (!op.has_kernels()) {
      continue;
    }
    // The kernel tier has every size. Here they try core's merging of dimensions, and the
    // decompositions.
    const std::vector<Variant> edges = edge_sizes(op, sample.c);
    for (size_t i = 0; i < edges.size(); ++i) {
      const bool by_default = i % 4 == static_cast<size_t>(cases.dtype) % 4;
      cases.add_mixed(sample.name + '_' + edges[i].name,
                      at_level(by_default ? Level::standard : Level::full, edges[i].c));
    }
    if (cases.dtype == kBFloat16 && op.family != detail::Family::elementwise) {
      const Variant large = large_sizes(op, sample.c).front();
      cases.add(sample.name + '_' + large.name, large.c);
    }
  }
}

/// Broadcasting, numbers and promotion.
void add_unlike_operands(Variations& cases) {
  const Case& sample = cases.samples[0];
  if (cases.op.family != detail::Family::elementwise || sample.inputs.size() < 2) {
    return;
  }
  Case crossed = with_shape(sample, {2, 3, 5});
  for (size_t i = 0; i < sample.inputs.size(); ++i) {
    crossed.inputs[i].shape = i % 2 == 0 ? Shape{2, 1, 5} : Shape{3, 1};
  }
  cases.add_mixed("broadcast", crossed);

  std::vector<size_t> promoted;
  for (size_t i = 0; i < sample.inputs.size(); ++i) {
    if (has_call_dtype(cases.op, sample, i)) {
      promoted.push_back(i);
    }
  }
  if (promoted.size() < 2) {
    return;
  }
  const Case coarse = with_spread(with_shape(sample, {3, 7}), Spread::coarse);
  for (const size_t i : promoted) {
    Case c = coarse;
    c.inputs[i].shape = {};
    cases.add(fmt::format("in{}_no_dims", i), c);
    if (cases.op.has_kernels()) {
      c.inputs[i].layout = Layout::number;
      cases.add(fmt::format("in{}_number", i), c);
      c.inputs[i].dtype = is_floating_point(cases.dtype) ? kInt64 : kFloat64;
      cases.add(fmt::format("in{}_number_of_other_kind", i), c);
    }
  }
  for (const size_t step : {1, 5}) {
    Case c = coarse;
    const DType other =
        detail::kAllDTypes[(static_cast<size_t>(cases.dtype) + step) % detail::kAllDTypes.size()];
    c.inputs[promoted[1]].dtype = other;
    cases.add_mixed(fmt::format("with_{}", other), c);
  }
}

bool may_have_derivatives(const Variations& cases) {
  const Op& op = cases.op;
  const auto has_rule = [](const detail::Derivative& rule) { return rule.vjp != nullptr; };
  return is_floating_point(cases.dtype) && !op.inputs.empty() &&
         (!op.has_kernels() || std::ranges::any_of(op.derivatives, has_rule));
}

void add_backward(Variations& cases) {
  const Op& op = cases.op;
  if (!may_have_derivatives(cases)) {
    return;
  }
  for (size_t i = 0; i < cases.samples.size(); ++i) {
    Case c = cases.samples[i];
    c.mode = cases.dtype == kFloat32 ? Mode::differences : Mode::backward;
    cases.add(fmt::format("sample{}_backward", i), c);
  }
  for (const Layout layout : {Layout::expanded, Layout::transposed, Layout::reversed}) {
    Case c = cases.next_sample();
    c.mode = Mode::backward;
    c.gradient_layout = layout;
    if (layout == Layout::reversed && takes_any_shape(op, c) && c.inputs.size() > 1) {
      c = with_shape(std::move(c), {2, 3, 5});
      c.inputs.back().shape = {3, 1};
    }
    cases.add_mixed(fmt::format("backward_from_{}", name_of(layout)), c);
  }
}

void add_tangents(Variations& cases) {
  if (!may_have_derivatives(cases)) {
    return;
  }
  for (size_t i = 0; i < cases.samples.size(); ++i) {
    Case c = cases.samples[i];
    c.mode = Mode::tangent;
    c.gradient_layout = kLayouts[(i + static_cast<size_t>(cases.dtype)) % kLayouts.size()];
    cases.add(fmt::format("sample{}_tangent", i), c);
  }
}

/// Each case makes up to 22 calls, so by default the other dtypes get one sample each.
void add_vmaps(Variations& cases) {
  const size_t turn = static_cast<size_t>(cases.dtype) % cases.samples.size();
  for (size_t i = 0; i < cases.samples.size() && !cases.op.inputs.empty(); ++i) {
    const bool is_main = cases.dtype == kFloat32 || cases.scope.is_main_dtype;
    Case c = at_level(is_main || i == turn ? Level::standard : Level::full, cases.samples[i]);
    c.mode = Mode::vmap;
    cases.add(fmt::format("sample{}_vmap", i), c);
    if (may_have_derivatives(cases)) {
      c.mode = Mode::vmap_backward;
      cases.add(fmt::format("sample{}_vmap_backward", i),
                at_level(is_main ? Level::standard : Level::full, c));
    }
  }
}

void add_modes(Variations& cases, TenonDTypes device_dtypes) {
  Case c = cases.next_sample();
  c.mode = Mode::inference;
  cases.add_mixed("inference", c);

  for (const Mode mode : {Mode::autocast_float16, Mode::autocast_bfloat16}) {
    c = cases.next_sample();
    c.mode = mode;
    const DType lower = *c.autocast();
    if (contains(device_dtypes, lower) && (cases.dtype == kFloat32 || cases.dtype == lower)) {
      cases.add_mixed(name_of(mode), c);
    }
  }
}

}  // namespace

void generate_op_cases(const Scope& scope, Level level, const CaseSink& sink) {
  Variations cases(scope, level, sink);
  for (size_t i = 0; i < cases.samples.size(); ++i) {
    Case c = cases.samples[i];
    // Core serves an empty call with `fill`, or with nothing.
    c.typical = !c.has_empty_operand();
    cases.add(fmt::format("sample{}", i), std::move(c));
  }
  if (const Variety variety = variety_of(cases.op); variety != Variety::all) {
    if (variety >= Variety::operands) {
      add_layouts(cases);
      add_values(cases);
    }
    if (variety >= Variety::gradients) {
      add_backward(cases);
    }
    return;
  }
  add_layouts(cases);
  add_overlaps(cases);
  add_op_sizes(cases);
  add_unlike_operands(cases);
  add_values(cases);
  add_casts(cases);
  add_invalid_values(cases);
  add_aliases(cases);
  add_backward(cases);
  add_tangents(cases);
  add_vmaps(cases);
  add_modes(cases, scope.dtypes);
  if (cases.op.id == TENON_OP_RANDOM_BITS && (scope.numerics & TENON_NUMERICS_OWN_GENERATOR) != 0) {
    Case c = cases.samples[0];
    c.mode = Mode::statistics;
    cases.add("statistics", c);
  }
}

}  // namespace tenon::conformance
