// The native route: kernels that take the operands where they are, if need be with dimensions that
// step evenly through memory merged into one.
#include "dispatch/determinism.hpp"
#include "dispatch/launch.hpp"

namespace tenon::detail {
namespace {

template <class Visit>
void for_each_tensor(const Call& call, Visit visit) {
  for (const Tensor& input : call.inputs) {
    if (input.defined() && !is_number(input)) {
      visit(input);
    }
  }
  for (const Tensor* output : call.outputs) {
    visit(*output);
  }
}

template <class View>
void replace_tensors(Operands& operands, View view) {
  const Call& call = operands.call();
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    if (call.in(i).defined() && !is_number(call.in(i))) {
      operands.replace_input(i, view(call.in(i)));
    }
  }
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    operands.replace_output(i, view(call.out(i)));
  }
}

/// The dimensions of a job's operands in a new order, and where each merged one starts in it.
struct Merging {
  Dims order;
  Dims starts;

  Tensor apply(const Tensor& operand) const {
    Dims sizes(starts.size(), 1);
    Dims strides(starts.size(), 1);
    for (size_t group = 0, i = 0; i < order.size(); ++i) {
      group += group + 1 < starts.size() && static_cast<int64_t>(i) == starts[group + 1] ? 1 : 0;
      if (operand.sizes()[order[i]] != 1) {
        sizes[group] *= operand.sizes()[order[i]];
        strides[group] = operand.strides()[order[i]];
      }
    }
    return make_alias(operand, sizes, strides, impl(operand).offset);
  }
};

/// `fixed` has a bit for each dimension that the op works on, and that therefore stays as it is.
Merging plan_merging(const Call& call, uint32_t fixed) {
  const Tensor& output = call.out();
  Merging plan{.order = fixed == 0 ? memory_order(output.sizes(), output.strides())
                                   : first_dims(output.dim())};
  // The last dimension above size 1 in the current group, or -1 if there is none yet.
  int64_t outer = -1;
  for (size_t i = 0; i < plan.order.size(); ++i) {
    const int64_t dim = plan.order[i];
    const bool is_fixed = (fixed >> dim & 1) != 0;
    bool joins = i > 0 && !is_fixed && (fixed >> plan.order[i - 1] & 1) == 0;
    if (joins && outer >= 0 && output.sizes()[dim] != 1) {
      for_each_tensor(call, [&](const Tensor& operand) {
        joins = joins && operand.strides()[outer] == operand.strides()[dim] * operand.sizes()[dim];
      });
    }
    if (!joins) {
      plan.starts.push_back(static_cast<int64_t>(i));
      outer = -1;
    }
    outer = output.sizes()[dim] != 1 ? dim : outer;
  }
  return plan;
}

/// Lets an elementwise kernel for whole buffers work on permuted or reshaped views of them, if all
/// are viewed alike.
bool try_on_buffers(const TenonKernel& kernel, const Job& job) {
  const Call& call = job.call;
  const Tensor& output = call.out();
  const std::vector<int64_t>& shape = impl(output).storage->form->shape;
  bool alike =
      call.op.family == Family::elementwise && is_dense(output) && output.numel() == product(shape);
  for_each_tensor(call, [&](const Tensor& operand) {
    alike = alike && impl(operand).storage->form->shape == shape &&
            same_strides(output.sizes(), output.strides(), operand.strides());
  });
  if (!alike) {
    return false;
  }
  const Dims strides = contiguous_strides(shape);
  Operands buffers(call);
  replace_tensors(buffers,
                  [&](const Tensor& operand) { return make_alias(operand, shape, strides, 0); });
  const Job whole{buffers.call(), job.device, job.dtype, job.in_place};
  return takes(kernel, whole) && launch(kernel, whole);
}

bool takes_dtypes(const TenonKernel& kernel, const Call& call) {
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    if (call.op.inputs[i].any_dtype && !contains(kernel.dtypes, call.in(i).dtype())) {
      return false;
    }
  }
  return true;
}

}  // namespace

bool run_merged(const Job& job, const std::function<bool(const Job&)>& run) {
  const Call& call = job.call;
  const Family family = call.op.family;
  const int64_t rank = call.out().dim();
  if (family == Family::other || rank < 2) {
    return false;
  }
  uint32_t fixed = 0;
  if (family == Family::along_dim) {
    fixed = 1U << call.integer(0);
  } else if (family == Family::matrix) {
    fixed = 3U << (rank - 2);
  }
  const Merging plan = plan_merging(call, fixed);

  Operands merged(call);
  replace_tensors(merged, [&](const Tensor& operand) { return plan.apply(operand); });
  std::vector<Attr> attrs;
  if (family == Family::along_dim) {
    attrs.assign(call.attrs.begin(), call.attrs.end());
    attrs[0] = std::ranges::find(plan.starts, call.integer(0)) - plan.starts.begin();
    merged.replace_attrs(attrs);
  }
  return run({merged.call(), job.device, job.dtype, job.in_place});
}

bool takes(const TenonKernel& kernel, const Tensor& operand) {
  if (is_number(operand)) {
    return (kernel.flags & TENON_KERNEL_SCALARS) != 0;
  }
  const TenonTensor& descriptor = impl(operand).descriptor;
  if (static_cast<uint32_t>(descriptor.dl.ndim) > kernel.max_rank) {
    return false;
  }
  if (kernel.layout == TENON_LAYOUT_WHOLE) [[unlikely]] {
    return is_whole(operand);
  }
  return (descriptor.dl.byte_offset & (kernel.alignment - 1)) == 0 &&
         (operand.is_contiguous() || kernel.layout == TENON_LAYOUT_STRIDED ||
          (kernel.layout == TENON_LAYOUT_DENSE && is_dense(operand)));
}

bool takes(const TenonKernel& kernel, const Job& job) {
  for (const Tensor& input : job.call.inputs) {
    if (input.defined() && !takes(kernel, input)) {
      return false;
    }
  }
  for (const Tensor* output : job.call.outputs) {
    if (!takes(kernel, *output)) {
      return false;
    }
  }
  return (!job.in_place || (kernel.flags & TENON_KERNEL_IN_PLACE) != 0) &&
         takes_dtypes(kernel, job.call);
}

bool try_kernel(const TenonKernel& kernel, const Job& job) {
  if (is_passed_over(kernel)) [[unlikely]] {
    return false;
  }
  if (takes(kernel, job)) [[likely]] {
    return launch(kernel, job);
  }
  if (kernel.layout == TENON_LAYOUT_WHOLE) {
    return try_on_buffers(kernel, job);
  }
  return run_merged(
      job, [&](const Job& smaller) { return takes(kernel, smaller) && launch(kernel, smaller); });
}

bool run_native(const Job& job) {
  return std::ranges::any_of(job.device.kernels(job.call.op.id, job.dtype),
                             [&](const TenonKernel* kernel) {
                               return kernel != job.declined_by && try_kernel(*kernel, job);
                             });
}

}  // namespace tenon::detail
