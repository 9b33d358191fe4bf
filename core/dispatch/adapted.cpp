// The adapted route: copies to a layout, or a wider dtype, that a kernel takes.
#include "dispatch/determinism.hpp"
#include "dispatch/job.hpp"
#include "dispatch/transfer.hpp"

namespace tenon::detail {
namespace {

/// A number as a tensor of one element on the device.
Tensor placed(Scalar value, DType dtype, DeviceState& device) {
  Tensor element = allocate(device, dtype, {});
  if (device.kernels(TENON_OP_FILL, dtype).empty()) {
    int64_t bytes = 0;
    store_element(value, dtype, &bytes);
    upload(element, &bytes);
  } else {
    fill_with(element, value);
  }
  return element;
}

/// Gives the kernel contiguous stand-ins for the operands that it does not take. With `all`, also
/// for others that could keep dimensions from merging.
bool run_on_copies(const TenonKernel& kernel, const Job& job, bool all) {
  const Call& call = job.call;
  // Merged dimensions are another shape, and so need buffers of their own.
  const bool merges_first = all && kernel.layout == TENON_LAYOUT_WHOLE;
  const auto suits = [&](const Tensor& operand) {
    TenonKernel of_any_rank = kernel;
    of_any_rank.max_rank = TENON_MAX_RANK;
    of_any_rank.layout = merges_first ? uint32_t{TENON_LAYOUT_CONTIGUOUS} : kernel.layout;
    return takes(of_any_rank, operand) && (!all || operand.is_contiguous());
  };
  const auto stand_in_for = [&](const Tensor& operand) {
    return allocate(job.device, operand.dtype(), operand.sizes());
  };

  Operands copies(call);
  bool changed = false;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    if (call.in(i).defined() && is_number(call.in(i)) && !suits(call.in(i))) {
      const DType dtype = call.op.inputs[i].dtype.value_or(job.dtype);
      copies.replace_input(
          i, expanded(placed(number_value(call.in(i)), dtype, job.device), call.out().sizes()));
      changed = true;
    }
    if (copies.in(i).defined() && !suits(copies.in(i))) {
      Tensor copy = stand_in_for(copies.in(i));
      copy_into(copy, copies.in(i));
      copies.replace_input(i, std::move(copy));
      changed = true;
    }
  }
  bool in_place = false;
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    if (!suits(call.out(i)) || (job.in_place && (kernel.flags & TENON_KERNEL_IN_PLACE) == 0)) {
      copies.replace_output(i, stand_in_for(call.out(i)));
      changed = true;
    } else {
      in_place = job.in_place;
    }
  }
  const Job adapted{copies.call(), job.device, job.dtype, in_place};
  const auto run_smaller = [&](const Job& smaller) {
    return run_on_copies(kernel, smaller, /*all=*/false);
  };
  // If nothing changed, the kernel has already declined these very operands.
  if (merges_first ? !run_merged(adapted, run_smaller) : !changed || !try_kernel(kernel, adapted)) {
    return false;
  }
  copies.copy_back(call);
  return true;
}

/// A copy of more dimensions than its kernel takes, as one copy for each index of the shortest.
bool run_in_slices(const Job& job) {
  const Tensor& target = job.call.out();
  const Tensor& source = job.call.in(0);
  const auto lacks_only_rank = [&](const TenonKernel* kernel) {
    return kernel->layout == TENON_LAYOUT_STRIDED && target.dim() > kernel->max_rank &&
           contains(kernel->dtypes, source.dtype());
  };
  if (is_number(source) ||
      std::ranges::none_of(job.device.kernels(TENON_OP_COPY, job.dtype), lacks_only_rank)) {
    return false;
  }
  const IntArrayRef shape = target.sizes();
  const int64_t dim = std::ranges::min_element(shape) - shape.begin();
  const auto slice = [dim](const Tensor& whole, int64_t index) {
    Dims sizes = whole.sizes();
    Dims strides = whole.strides();
    sizes.erase(dim);
    strides.erase(dim);
    return make_alias(whole, sizes, strides, impl(whole).offset + index * whole.strides()[dim]);
  };
  for (int64_t index = 0; index < shape[dim]; ++index) {
    copy_into(slice(target, index), slice(source, index));
  }
  return true;
}

bool run_on_copies(const Job& job) {
  const Call& call = job.call;
  const bool is_copy = call.op.id == TENON_OP_COPY;
  // Adapting is done with plain copies, so they cannot be adapted themselves.
  if (is_copy && call.in(0).dtype() == job.dtype) {
    return run_in_slices(job);
  }
  return std::ranges::any_of(
      job.device.kernels(call.op.id, job.dtype), [&](const TenonKernel* kernel) {
        return (!is_copy || contains(kernel->dtypes, call.in(0).dtype())) &&
               !is_passed_over(*kernel) &&
               run_on_copies(*kernel, job, call.out().dim() > kernel->max_rank);
      });
}

/// The dtypes that hold every value of `dtype`, and give the same result once it is converted back.
std::span<const DType> wider_dtypes(DType dtype) {
  static constexpr std::array kIntegers = {kInt32, kInt64};
  static constexpr std::array kFloats = {kFloat32};
  if (is_floating_point(dtype)) {
    return std::span(kFloats).first(is_half(dtype) ? 1 : 0);
  }
  return std::span(kIntegers).subspan(element_size(dtype) / 4);
}

bool run_widened(const Job& job, DType wider) {
  const Call& call = job.call;
  const Op& op = call.op;
  if (op.id == TENON_OP_COPY || op.id == TENON_OP_RANDOM_BITS ||
      (op.kind == OpKind::vendor && !contains(op.dtypes, wider)) ||
      job.device.kernels(op.id, wider).empty()) {
    return false;
  }
  Operands wide(call);
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    const Tensor& input = call.in(i);
    if (input.defined() && !op.inputs[i].dtype && !op.inputs[i].wide) {
      wide.replace_input(i, is_number(input)
                                ? make_number(rounded_to(number_value(input), job.dtype))
                                : converted(input, wider));
    }
  }
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    wide.replace_output(i, allocate_like(call.out(i), op.output_dtype(i, wider)));
  }
  const Job wide_job{wide.call(), job.device, wider, false};
  if (!run_native(wide_job) && !run_on_copies(wide_job)) {
    return false;
  }
  wide.copy_back(call);
  return true;
}

}  // namespace

bool run_adapted(const Job& job) {
  return run_on_copies(job) || std::ranges::any_of(wider_dtypes(job.dtype), [&](DType wider) {
           return run_widened(job, wider);
         });
}

}  // namespace tenon::detail
