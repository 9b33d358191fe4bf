// Copies: between layouts, dtypes and devices, and to and from the host's own memory.
#include <cstring>

#include "dispatch/outputs.hpp"
#include "dispatch/transfer.hpp"
#include "ops/define.hpp"

namespace tenon {
namespace {

const Op copy_op({
    .signature = "copy(x: any) -> out",
    .id = 1,
    .doc =
        "x, converted to T. The kernel's dtypes must hold both. Within one dtype the bits stay "
        "(but a bool may become 0 or 1). To bool: x != 0. Integers wrap. A float truncates to an "
        "integer; NaN, or a value out of range, gives any value and does not trap. To a 16-bit "
        "float, a value may round through float32.",
    .family = Family::elementwise,
    .needs_output = true,
    .derivatives = {kIdentity},
    .samples = "* -> *",
});

const Op transfer_op({
    .signature = "transfer(x: any) -> out",
    .doc = "A copy from another device, through the host.",
    .needs_output = true,
    .run =
        [](const Call& call) {
          const Tensor& target = call.out();
          if (broadcast_shapes("copy", target.sizes(), call.in(0).sizes()) != target.sizes()) {
            fail("copy: cannot broadcast {} to the output's shape, {}", call.in(0).sizes(),
                 target.sizes());
          }
          check_writable("copy", target);
          impl(target).storage->note_write();
          transfer(target, call.in(0));
        },
    .derivatives = {kIdentity},
});

}  // namespace

/// Copies `source`, which is broadcast and converted, from any device.
/// @op method_only
const Tensor& copy_(const Tensor& self, const Tensor& source) {
  call(self.device() == source.device() ? copy_op : transfer_op, {source}, {}, in_place(self));
  return self;
}

/// A copy without gaps. By default its dimensions are laid out in the same order.
/// @op method
Tensor clone(const Tensor& self, MemoryFormat memory_format /*= MemoryFormat::Preserve*/) {
  return empty_like(self, {}, memory_format).copy_(self);
}

/// The tensor itself if it has that format, and otherwise a copy that does.
/// @op method_only
Tensor contiguous(const Tensor& self, MemoryFormat memory_format /*= MemoryFormat::Contiguous*/) {
  if (self.is_contiguous(memory_format)) {
    return self;
  }
  return self.clone(memory_format == MemoryFormat::Preserve ? MemoryFormat::Contiguous
                                                            : memory_format);
}

/// The tensor itself if it has that device and dtype, and otherwise a copy that does.
/// @op method_only
Tensor to(const Tensor& self, Device device, std::optional<DType> dtype /*= {}*/) {
  const DType wanted = dtype.value_or(self.dtype());
  if (device == self.device() && wanted == self.dtype()) {
    return self;
  }
  return allocate_in_order_of(self, device.state(), wanted, self.sizes()).copy_(self);
}

/// @op method_only
Tensor to(const Tensor& self, DType dtype) { return to(self, self.device(), dtype); }

/// @op method_only
Tensor to(const Tensor& self, const TensorOptions& options) {
  return to(self, options.device_opt().value_or(self.device()), options.dtype_opt());
}

/// @op method_only
Tensor cpu(const Tensor& self) { return to(self, host_device()); }

Scalar Tensor::item() const {
  if (numel() != 1) {
    fail("item: a tensor of the shape {} is not one element", sizes());
  }
  int64_t element = 0;
  download(&element, *this);
  return load_element(dtype(), &element);
}

void Tensor::read(DType as, void* target) const {
  if (numel() == 0) {
    return;
  }
  if (as == dtype() && is_contiguous() && as != kBool) {
    download(target, *this);
    return;
  }
  const ScopedValue writable(thread_state.inference, false);
  transfer(from_blob(target, sizes(), as), *this);
}

Tensor detail::tensor_from(const void* values, DType dtype, int64_t count,
                           const TensorOptions& options) {
  const DType natural = is_floating_point(dtype) ? kFloat32 : (dtype == kBool ? kBool : kInt64);
  const Tensor result =
      empty({count}, options.dtype(options.dtype_opt().value_or(natural)).requires_grad(false));
  if (count > 0 && dtype == result.dtype()) {
    upload(result, values);
  } else {
    transfer(result, from_blob(const_cast<void*>(values), {count}, dtype));
  }
  return result.requires_grad_(options.requires_grad());
}

Tensor tensor(Scalar value, const TensorOptions& options) { return full({}, value, options); }

}  // namespace tenon
