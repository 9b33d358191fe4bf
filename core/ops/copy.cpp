// Copies: between layouts, dtypes and devices, and to and from the host's own memory.
#include <cstring>

#include "dispatch/job.hpp"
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
        "(but a bool must become 0 or 1). To bool: x != 0. Integers wrap. A float truncates to an "
        "integer; NaN, or a value out of range, gives any value and does not trap. To a 16-bit "
        "float, a value may round through float32.",
    .family = Family::elementwise,
    .needs_output = true,
    .derivatives = {kIdentity},
    .samples = "* -> *",
});

const Op transfer_op({
    .signature = "transfer(x: any; non_blocking: bool) -> out",
    .doc = "A copy from another device.",
    .family = Family::elementwise,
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
          if (Recorder* const recording = recorder()) [[unlikely]] {
            recording->transfer(call);
          } else {
            transfer(target, call.in(0), call.integer(0) != 0);
          }
        },
    .derivatives = {kIdentity},
});

Tensor pinned_like(const Tensor& like, Device device, DType dtype, MemoryFormat format) {
  const Dims order = format == MemoryFormat::Preserve && !like.is_contiguous()
                         ? memory_order(like.sizes(), like.strides())
                         : format_order(format, like.dim());
  return allocate_pinned(device.state(), dtype, like.sizes(), dense_strides(like.sizes(), order));
}

void tell_recorder_of_read(const Tensor& tensor) {
  if (Recorder* const recording = recorder()) [[unlikely]] {
    recording->read(tensor);
  }
}

void copy_sparse(const Tensor& self, const Tensor& other, bool non_blocking) {
  if (is_strided(self) || is_strided(other)) {
    throw_sparse("copy_ to or from a strided tensor");
  }
  if (self.layout() != other.layout() || self.sizes() != other.sizes()) {
    fail("copy_: sparse tensors need one layout and shape, not {} {} and {} {}",
         self.is_sparse() ? "COO" : "CSR", self.sizes(), other.is_sparse() ? "COO" : "CSR",
         other.sizes());
  }
  const Tensor copied = sparse_converted(other, self.device(), self.dtype(),
                                         non_blocking && self.device() != host_device());
  if (self.requires_grad() && !is_on(kAutogradLayer) && !have_same_indices(self, copied)) {
    self.set_data(copied);
  } else {
    deliver("copy_", copied, in_place(self));
  }
}

}  // namespace

/// Copies `other`, which is broadcast and converted, from any device. With `non_blocking`, a copy
/// from the host or into pinned memory is only queued: leave a pinned tensor alone until it is
/// done. A sparse tensor takes the entries of another of its layout and shape.
/// @op method_only sparse
const Tensor& copy_(const Tensor& self, const Tensor& other, bool non_blocking /*= false*/) {
  if (any_sparse(self, other)) [[unlikely]] {
    copy_sparse(self, other, non_blocking);
  } else if (self.device() == other.device()) {
    call(copy_op, {other}, {}, in_place(self));
  } else {
    call(transfer_op, {other}, {non_blocking}, in_place(self));
  }
  return self;
}

/// Whether it is a host tensor in memory that copies can use while the host goes on.
/// @op method_only
bool is_pinned(const Tensor& self) { return impl(self).storage->pinned_by != nullptr; }

/// A host tensor itself if it is pinned, and otherwise a copy in memory that `device` has pinned:
/// by default, the default device.
/// @op method_only
Tensor pin_memory(const Tensor& self, std::optional<Device> device /*= {}*/) {
  if (self.device() != host_device()) {
    fail("pin_memory: only a tensor on cpu can be pinned, and this one is on {}",
         self.device().str());
  }
  refuse_batched("pin_memory", self);
  const Device pinning = device ? *device : default_device();
  if (is_pinned(self) && impl(self).storage->pinned_by == &pinning.state().source) {
    return self;
  }
  return pinned_like(self, pinning, self.dtype(), MemoryFormat::Preserve).copy_(self);
}

/// A copy without gaps. By default its dimensions are laid out in the same order.
/// @op method sparse
Tensor clone(const Tensor& self, MemoryFormat memory_format /*= MemoryFormat::Preserve*/) {
  if (any_sparse(self)) [[unlikely]] {
    return to(self, self.dtype(), false, /*copy=*/true, memory_format);
  }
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

/// The tensor itself if it has that device, dtype and format and `copy` is false, and otherwise a
/// copy that does. With `non_blocking`, one from an asynchronous device to the host is pinned.
/// @op method_only sparse
Tensor to(const Tensor& self, std::optional<Device> device /*= {}*/,
          std::optional<DType> dtype /*= {}*/, bool non_blocking /*= false*/, bool copy /*= false*/,
          MemoryFormat memory_format /*= MemoryFormat::Preserve*/) {
  const Device target = device ? *device : self.device();
  const DType wanted = dtype.value_or(self.dtype());
  if (!copy && target == self.device() && wanted == self.dtype() &&
      (memory_format == MemoryFormat::Preserve || self.is_contiguous(memory_format))) {
    return self;
  }
  if (any_sparse(self)) [[unlikely]] {
    if (memory_format != MemoryFormat::Preserve) {
      throw_sparse("a memory format");
    }
    return sparse_converted(self, target, wanted, non_blocking);
  }
  const bool pins = non_blocking && target == host_device() && impl(self).device->asynchronous &&
                    !is_batched(self);
  return (pins ? pinned_like(self, self.device(), wanted, memory_format)
               : empty_like(self, TensorOptions(wanted).device(target), memory_format))
      .copy_(self, non_blocking);
}

/// @op method_only sparse
Tensor to(const Tensor& self, Device device, std::optional<DType> dtype /*= {}*/,
          bool non_blocking /*= false*/, bool copy /*= false*/,
          MemoryFormat memory_format /*= MemoryFormat::Preserve*/) {
  return to(self, std::optional(device), dtype, non_blocking, copy, memory_format);
}

/// @op method_only sparse
Tensor to(const Tensor& self, DType dtype, bool non_blocking /*= false*/, bool copy /*= false*/,
          MemoryFormat memory_format /*= MemoryFormat::Preserve*/) {
  return to(self, std::nullopt, dtype, non_blocking, copy, memory_format);
}

/// @op method_only sparse
Tensor to(const Tensor& self, const Tensor& other, bool non_blocking /*= false*/,
          bool copy /*= false*/, MemoryFormat memory_format /*= MemoryFormat::Preserve*/) {
  return to(self, other.device(), other.dtype(), non_blocking, copy, memory_format);
}

/// @op method_only sparse
Tensor type_as(const Tensor& self, const Tensor& other) { return to(self, other); }

/// @op method_only sparse
Tensor to(const Tensor& self, const TensorOptions& options) {
  return to(self, options.device_opt().value_or(self.device()), options.dtype_opt());
}

/// @op method_only sparse
Tensor cpu(const Tensor& self) { return to(self, host_device()); }

Tensor detail::sent_to(const Tensor& x, Device device) {
  if (x.device() == device || x.device() != host_device()) {
    return x.to(device);
  }
  return (is_pinned(x) ? x.clone() : x).to(device, {}, /*non_blocking=*/true);
}

Scalar Tensor::item() const {
  if (numel() != 1) {
    fail("item: a tensor of the shape {} is not one element", sizes());
  }
  refuse_batched("item", *this);
  if (is_quantized()) {
    return dequantize().item();
  }
  tell_recorder_of_read(*this);
  std::array<int64_t, 2> element{};
  download(&element, *this);
  return load_element(dtype(), &element);
}

void Tensor::read(DType as, void* target) const {
  refuse_batched("to_vector", *this);
  if (numel() == 0) {
    return;
  }
  if (is_carried_in_a_byte(dtype())) {
    detach().dequantize().read(as, target);
    return;
  }
  tell_recorder_of_read(*this);
  const Unrecorded by_the_host;
  if (as == dtype() && is_contiguous() && as != kBool) {
    download(target, *this);
    return;
  }
  const ScopedValue writable(thread_state.inference, false);
  if (is_complex() || tenon::is_complex(as)) {
    const WithoutLayers unrecorded;
    from_blob(target, sizes(), as).copy_(*this);
    return;
  }
  transfer(from_blob(target, sizes(), as), *this);
}

Tensor detail::tensor_from(const void* values, DType dtype, int64_t count,
                           const TensorOptions& options) {
  const DType natural = is_floating_point(dtype)
                            ? get_default_dtype()
                            : (dtype == kBool || is_complex(dtype) ? dtype : kInt64);
  const Tensor result =
      empty({count}, options.dtype(options.dtype_opt().value_or(natural)).requires_grad(false));
  if (count > 0 && dtype == result.dtype()) {
    upload(result, values);
  } else if (count > 0) {
    Tensor on_host;
    const void* const address = [&] {
      const Unrecorded by_the_host;
      on_host = converted(from_blob(const_cast<void*>(values), {count}, dtype), result.dtype());
      return on_host.data_ptr();
    }();
    upload(result, address);
  }
  return result.requires_grad_(options.requires_grad());
}

Tensor tensor(Scalar value, const TensorOptions& options) { return full({}, value, options); }

}  // namespace tenon
