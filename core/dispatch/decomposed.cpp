// The decomposed route: a fused op in terms of other ops.
#include "dispatch/job.hpp"

namespace tenon::detail {

bool run_decomposed(const Job& job) {
  const Call& call = job.call;
  const Op& op = call.op;
  if (op.decompose == nullptr) {
    return false;
  }
  // Widened once here, so that no step in between rounds to 16 bits.
  const bool widens =
      op.accuracy != Accuracy::exact && contains(job.device.info.dtypes, widened(job.dtype));
  const DType dtype = widens ? widened(job.dtype) : job.dtype;
  Operands settled(call);
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    const Tensor& input = call.in(i);
    const DType wanted = op.inputs[i].dtype_in(dtype);
    if (!input.defined()) {
      continue;
    }
    if (is_number(input)) {
      const Tensor element = allocate(job.device, wanted, {});
      fill_with(element, rounded_to(number_value(input), op.inputs[i].dtype.value_or(job.dtype)));
      settled.replace_input(i, expanded(element, call.out().sizes()));
    } else if (input.dtype() != wanted) {
      settled.replace_input(i, converted(input, wanted));
    }
  }

  const WithoutLayers below_all;
  const ScopedValue whole(thread_state.blamed, blamed_for(op));
  const Results results = op.decompose(settled.call());
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    copy_into(call.out(i), results[i]);
  }
  return true;
}

}  // namespace tenon::detail
