#include "dispatch/outputs.hpp"

#include "tensor/overlap.hpp"

namespace tenon::detail {

void check_writable(std::string_view op, const Tensor& output) {
  if (impl(output).storage->read_only) {
    fail("{}: this tensor's memory was imported read-only. Write to a clone() of it.", op);
  }
  if (output.is_inference() && !thread_state.inference) {
    fail(
        "{}: an inference tensor cannot be changed in place outside inference mode. Change a "
        "clone() of it.",
        op);
  }
  if (const std::optional<int64_t> dim = self_overlap(output)) {
    fail(
        "{}: cannot write to a tensor that overlaps itself in dimension {} (shape {}, strides {}). "
        "Write to a clone() of it.",
        op, *dim, output.sizes(), output.strides());
  }
}

void check_output(std::string_view op, const Tensor& output, const DeviceState& device, DType dtype,
                  IntArrayRef shape, bool resizes) {
  if (impl(output).device != &device) {
    fail("{}: the output is on {} and the inputs are on {}. Move one with to().", op,
         impl(output).device->label, device.label);
  }
  if (!can_cast(dtype, output.dtype())) {
    fail<TypeError>("{}: the result is {}, which cannot be stored in {}", op, dtype,
                    output.dtype());
  }
  if (output.sizes() != shape && !(resizes && output.numel() == 0)) {
    fail("{}: the result has the shape {}, and the output {}", op, shape, output.sizes());
  }
  if (output.sizes() != shape && impl(output).node != nullptr) {
    fail("{}: cannot resize an output that takes part in autograd", op);
  }
  check_writable(op, output);
}

}  // namespace tenon::detail
