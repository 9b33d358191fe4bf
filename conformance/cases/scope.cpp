#include "cases/scope.hpp"

#include <algorithm>
#include <bit>

#include "cases/resize.hpp"
#include "cases/samples.hpp"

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

std::vector<Scope> scopes_of(const BackendInfo& backend, Tier tier, const LabelledOp& op,
                             DType dtype, uint64_t seed) {
  const DeviceDescription& device = backend.device();
  const TenonDTypes available = op.op.dtypes & device.dtypes;
  if (op.op.samples.empty() || !contains(available, dtype)) {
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
  bool has_kernel = false;
  for (size_t entry = 0; entry < backend.kernels.size(); ++entry) {
    const KernelDescription& kernel = backend.kernels[entry];
    if (kernel.op != op.op.id) {
      continue;
    }
    ++ordinal;
    has_kernel = has_kernel || contains(kernel.dtypes, dtype);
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
  // On the host, an optional op would show nothing of the backend.
  return tier == Tier::kernel || (op.op.optional && !has_kernel) ? entries : std::vector{whole_op};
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
