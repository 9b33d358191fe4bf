// The kernel tier: all that an entry declares, and nothing that the host would not pass it.
#include <algorithm>

#include "cases/catalog.hpp"
#include "cases/samples.hpp"
#include "cases/variations.hpp"

namespace tenon::conformance {
namespace {

using detail::Family;

std::span<const Layout> declared_layouts(const KernelDescription& kernel) {
  const Layout last = kernel.layout == TENON_LAYOUT_STRIDED ? kLayouts.back()
                      : kernel.layout == TENON_LAYOUT_DENSE ? Layout::channels_last
                                                            : Layout::offset;
  return std::span(kLayouts).first(static_cast<size_t>(last) + 1);
}

/// Brings a case into the form that the host promises kernels, if it can be.
std::optional<Case> as_promised(const Op& op, const KernelDescription& kernel, Case c) {
  if (takes_any_shape(op, c)) {
    Shape shape = broadcast_shape(c);
    if (shape.empty()) {
      shape = {1};
    }
    while (shape.size() > kernel.max_rank) {
      shape[1] *= shape[0];
      shape.erase(shape.begin());
    }
    c = with_shape(std::move(c), shape);
  } else if (op.family == Family::along_dim) {
    c.attrs[0] = std::to_string(line_dim(c));
  }
  for (OperandSpec& output : c.outputs) {
    output.layout = output.layout == Layout::fresh ? Layout::contiguous : output.layout;
  }
  const auto is_promised = [&](const OperandSpec& input) {
    return input.layout == Layout::absent ||
           (!input.shape.empty() && input.shape.size() <= kernel.max_rank &&
            element_count(input.shape) > 0);
  };
  return std::ranges::all_of(c.inputs, is_promised) ? std::optional(std::move(c)) : std::nullopt;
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

void add_sizes(Variations& cases) {
  size_t turn = static_cast<size_t>(cases.dtype);
  for (const Variant& sample : cases.distinct_samples()) {
    for (const Variant& size : edge_sizes(cases.op, sample.c)) {
      const std::string name = sample.name + '_' + size.name;
      cases.add(name, size.c);
      if (size.c.inputs.empty() || size.c.inputs[0].shape.size() > 1) {
        cases.add_mixed(name + "_mixed", with_given_outputs(size.c));
      }
    }
    // Large cases take most of a run's time, so only float32 meets all of them.
    const std::vector<Variant> large = large_sizes(cases.op, sample.c);
    ++turn;
    for (size_t i = 0; i < large.size(); ++i) {
      const std::string name = sample.name + '_' + large[i].name;
      if (cases.dtype == kFloat32 || i == turn % large.size()) {
        cases.add(name, large[i].c);
      }
      if (cases.dtype == kFloat32) {
        cases.add_mixed(name + "_mixed", with_given_outputs(large[i].c));
      }
    }
  }
  if (cases.dtype == kFloat32) {
    for (const Variant& size : huge_sizes(cases.op, cases.samples[0])) {
      cases.add("sample0_" + size.name, size.c);
    }
  }
}

void add_in_place(Variations& cases, std::span<const Layout> layouts) {
  const Op& op = cases.op;
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    const bool allowed = op.family == Family::elementwise || (op.in_place_inputs >> i & 1) != 0;
    for (const Layout layout : layouts) {
      Case c = cases.next_sample();
      if (allowed && is_writable(layout) && c.inputs[i].dtype == c.outputs[0].dtype) {
        // Long enough for a kernel that handles its tail by redoing the last whole vector.
        c = takes_any_shape(op, c) ? with_shape(std::move(c), {3, 67}) : c;
        c.inputs[i].layout = layout;
        c.outputs[0].layout = Layout::in_place;
        c.outputs[0].shares = static_cast<int>(i);
        cases.add(fmt::format("in{}_{}_in_place", i, name_of(layout)), std::move(c));
      }
    }
  }
}

void add_scalars(Variations& cases) {
  Case all = with_shape(cases.samples[0], {3, 67});
  for (size_t i = 0; i < all.inputs.size(); ++i) {
    Case c = with_given_outputs(with_shape(cases.next_sample(), {3, 67}));
    c.inputs[i].layout = all.inputs[i].layout = Layout::number;
    cases.add(fmt::format("in{}_scalar", i), c);
    cases.add_mixed(fmt::format("in{}_scalar_mixed", i), c);
    if (cases.op.accuracy <= detail::Accuracy::approximated) {
      c = with_spread(std::move(c), Spread::special);
      cases.add(fmt::format("in{}_scalar_special", i), c);
      // Small whole numbers and halves have shortcuts: x * 1, x / 2, pow(x, 0.5).
      c.inputs[i].spread = Spread::coarse;
      cases.add(fmt::format("in{}_scalar_coarse", i), c);
    }
  }
  if (all.inputs.size() > 1) {
    cases.add("all_scalars", all);
  }
}

void add_all(Variations& cases, const KernelDescription& kernel) {
  for (size_t i = 0; i < cases.samples.size(); ++i) {
    cases.add(fmt::format("sample{}", i), cases.samples[i]);
    cases.add_mixed(fmt::format("sample{}_mixed", i), with_given_outputs(cases.samples[i]));
  }
  add_layouts(cases, declared_layouts(kernel));
  add_sizes(cases);
  cases.add_values();
  cases.add_casts();
  cases.add_invalid_values();
  if ((kernel.flags & TENON_KERNEL_IN_PLACE) != 0) {
    add_in_place(cases, declared_layouts(kernel));
  }
  if ((kernel.flags & TENON_KERNEL_SCALARS) != 0 && cases.op.family == Family::elementwise) {
    add_scalars(cases);
  }
}

}  // namespace

void generate_kernel_cases(const BackendInfo& backend, const LabelledOp& op, DType dtype,
                           uint64_t seed, const CaseSink& sink) {
  int ordinal = 0;
  for (size_t entry = 0; entry < backend.kernels.size(); ++entry) {
    const KernelDescription& kernel = backend.kernels[entry];
    if (kernel.op != op.op.id) {
      continue;
    }
    ++ordinal;
    if (!detail::contains(kernel.dtypes, dtype)) {
      continue;
    }
    TenonDTypes dtypes = kernel.dtypes;
    for (const detail::TensorParameter& input : op.op.inputs) {
      dtypes |= detail::set_of(input.dtype_in(dtype));
    }
    Variations cases(
        {.op = op,
         .tier = Tier::kernel,
         .suite = "kernel." + op.label + (ordinal == 1 ? "" : fmt::format("_entry{}", ordinal)),
         .dtype = dtype,
         .dtypes = dtypes & backend.device().dtypes,
         .layouts = declared_layouts(kernel),
         .deterministic = (kernel.flags & TENON_KERNEL_NONDETERMINISTIC) == 0,
         .seed = seed},
        [&](Case c) {
          c.entry = static_cast<int>(entry);
          if (std::optional<Case> promised = as_promised(op.op, kernel, std::move(c))) {
            sink(std::move(*promised));
          }
        });
    add_all(cases, kernel);
  }
}

}  // namespace tenon::conformance
