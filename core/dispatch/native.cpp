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

bool try_merged(const TenonKernel& kernel, const Job& job) {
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
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    if (call.in(i).defined() && !is_number(call.in(i))) {
      merged.replace_input(i, plan.apply(call.in(i)));
    }
  }
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    merged.replace_output(i, plan.apply(call.out(i)));
  }
  std::vector<Attr> attrs;
  if (family == Family::along_dim) {
    attrs.assign(call.attrs.begin(), call.attrs.end());
    attrs[0] = std::ranges::find(plan.starts, call.integer(0)) - plan.starts.begin();
    merged.replace_attrs(attrs);
  }
  const Job smaller{merged.call(), job.device, job.dtype, job.in_place};
  return takes(kernel, smaller) && launch(kernel, smaller);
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

bool takes(const TenonKernel& kernel, const Tensor& operand) {
  if (is_number(operand)) {
    return (kernel.flags & TENON_KERNEL_SCALARS) != 0;
  }
  const TenonTensor& descriptor = impl(operand).descriptor;
  return static_cast<uint32_t>(descriptor.dl.ndim) <= kernel.max_rank &&
         (descriptor.dl.byte_offset & (kernel.alignment - 1)) == 0 &&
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
  return takes(kernel, job) ? launch(kernel, job) : try_merged(kernel, job);
}

bool run_native(const Job& job) {
  return std::ranges::any_of(job.device.kernels(job.call.op.id, job.dtype),
                             [&](const TenonKernel* kernel) {
                               return kernel != job.declined_by && try_kernel(*kernel, job);
                             });
}

}  // namespace tenon::detail
