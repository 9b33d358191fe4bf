#include "cases/scope.hpp"

#include <algorithm>
#include <bit>

#include "cases/resize.hpp"
#include "cases/samples.hpp"
#include "exercises/exercises.hpp"

namespace tenon::conformance {
namespace {

using detail::contains;

std::span<const Layout> declared_layouts(const KernelDescription& kernel) {
  const Layout last = kernel.layout == TENON_LAYOUT_STRIDED ? kLayouts.back()
                      : kernel.layout == TENON_LAYOUT_DENSE ? Layout::channels_last
                      : kernel.layout == TENON_LAYOUT_WHOLE ? Layout::contiguous
                                                            : Layout::offset;
  return std::span(kLayouts).first(static_cast<size_t>(last) + 1);
}

DType main_dtype(TenonDTypes dtypes) {
  // A bool has too few values to stand for the others.
  const TenonDTypes numbers = dtypes & detail::dtypes::number;
  return contains(dtypes, kFloat32) ? kFloat32
         : numbers != 0             ? static_cast<DType>(std::countr_zero(numbers))
                                    : kBool;
}

}  // namespace

std::string why_out_of_reach(const BackendInfo& backend, const Op& op, TenonDTypes dtypes) {
  const auto lacks = [&](uint32_t id) {
    return std::ranges::none_of(backend.kernels, [&](const KernelDescription& kernel) {
      return kernel.op == id && (kernel.dtypes & dtypes) != 0;
    });
  };
  if (op.optional && lacks(op.id)) {
    return "has no kernel for this optional op";
  }
  const Exercise* const exercise = exercise_of(op);
  if (exercise == nullptr) {
    return "";
  }
  if (const auto id = std::ranges::find_if(exercise->needs, lacks); id != exercise->needs.end()) {
    return fmt::format("has no kernel for the optional op {}", detail::find_op(*id)->name);
  }
  return (backend.device().numerics & exercise->unsettled_by) != 0
             ? "declares numerics that leave this op's results open"
             : "";
}

std::vector<Scope> scopes_of(const BackendInfo& backend, Tier tier, const LabelledOp& op,
                             DType dtype, uint64_t seed) {
  const DeviceDescription& device = backend.device();
  const TenonDTypes available = op.op.dtypes & device.dtypes;
  if (op.op.samples.empty() || !contains(available, dtype) ||
      !why_out_of_reach(backend, op.op, detail::set_of(dtype)).empty()) {
    return {};
  }
  Scope whole_op{.op = op,
                 .tier = tier,
                 .prefix = fmt::format("op.{}.{}.", op.label, dtype),
                 .dtype = dtype,
                 .is_main_dtype = dtype == main_dtype(available),
                 .dtypes = device.dtypes,
                 .layouts = kLayouts,
                 .deterministic = true,
                 .shaped = device.shaped,
                 .numerics = device.numerics,
                 .seed = seed};
  std::vector<Scope> entries;
  int ordinal = 0;
  for (size_t entry = 0; entry < backend.kernels.size(); ++entry) {
    const KernelDescription& kernel = backend.kernels[entry];
    if (kernel.op != op.op.id) {
      continue;
    }
    ++ordinal;
    const bool deterministic = (kernel.flags & TENON_KERNEL_NONDETERMINISTIC) == 0;
    whole_op.deterministic &= deterministic;
    if (tier != Tier::kernel || !contains(kernel.dtypes, dtype)) {
      continue;
    }
    Scope& scope = entries.emplace_back(whole_op);
    scope.prefix = fmt::format("kernel.{}{}.{}.", op.label,
                               ordinal == 1 ? "" : fmt::format("_entry{}", ordinal), dtype);
    scope.is_main_dtype = dtype == main_dtype(available & kernel.dtypes);
    TenonDTypes dtypes = kernel.dtypes;
    for (const detail::TensorParameter& input : op.op.inputs) {
      dtypes |= detail::set_of(input.dtype_in(dtype));
    }
    scope.dtypes &= dtypes;
    scope.layouts = declared_layouts(kernel);
    scope.deterministic = deterministic;
    scope.kernel = kernel;
    scope.entry = static_cast<int>(entry);
  }
  return tier == Tier::kernel ? entries : std::vector{whole_op};
}

std::optional<Case> as_promised(const Scope& scope, Case c) {
  const Op& op = scope.op.op;
  const size_t max_rank = scope.kernel.max_rank;
  if (takes_any_shape(op, c)) {
    Shape shape = broadcast_shape(c);
    if (shape.empty()) {
      shape = {1};
    }
    while (shape.size() > max_rank) {
      shape[1] *= shape[0];
      shape.erase(shape.begin());
    }
    c = with_shape(std::move(c), shape);
  } else if (op.family == detail::Family::along_dim) {
    c.attrs[0] = std::to_string(line_dim(c));
  }
  for (OperandSpec& output : c.outputs) {
    output.layout = output.layout == Layout::fresh ? Layout::contiguous : output.layout;
  }
  const auto is_promised = [&](const OperandSpec& input) {
    return input.layout == Layout::absent ||
           (!input.shape.empty() && input.shape.size() <= max_rank &&
            element_count(input.shape) > 0);
  };
  return std::ranges::all_of(c.inputs, is_promised) ? std::optional(std::move(c)) : std::nullopt;
}

}  // namespace tenon::conformance
