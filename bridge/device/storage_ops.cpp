#include "device/storage_ops.hpp"

#include <ATen/EmptyTensor.h>
#include <ATen/MemoryOverlap.h>
#include <ATen/native/Resize.h>
#include <ATen/ops/_reshape_alias_native.h>
#include <ATen/ops/as_strided_native.h>
#include <ATen/ops/is_set_to_native.h>
#include <ATen/ops/set_native.h>
#include <ATen/ops/unfold_native.h>
#include <ATen/ops/view_as_complex_native.h>
#include <ATen/ops/view_as_real_native.h>
#include <ATen/ops/view_native.h>
#include <c10/core/DeviceGuard.h>

#include <tenon/tenon.hpp>

#include "device/devices.hpp"
#include "device/memory.hpp"
#include "device/tensors.hpp"
#include "dispatch/job.hpp"
#include "errors.hpp"

namespace tenon::bridge {
namespace {

at::Tensor new_strided(c10::IntArrayRef size, c10::IntArrayRef stride,
                       std::optional<c10::ScalarType> dtype, std::optional<c10::Layout> /*layout*/,
                       std::optional<c10::Device> where, std::optional<bool> pinned) {
  TORCH_CHECK(!pinned.value_or(false), "only a tensor on the CPU can be pinned");
  TORCH_CHECK(size.size() == stride.size(), "the sizes ", size, " and the strides ", stride,
              " differ in length");
  at::detail::check_size_nonnegative(size);
  at::detail::check_size_nonnegative(stride);
  const Device device = device_at(where);
  const c10::ScalarType type = c10::dtype_or_default(dtype);
  if (const std::optional<DType> own = dtype_on(device, type)) {
    return guarded("aten::empty", [&] {
      return handed_over(detail::allocate(device.state(), *own, dims(size), dims(stride)));
    });
  }
  const DeviceGuard there(device);
  return at::detail::empty_strided_generic(
      size, stride, &device_allocator(), c10::DispatchKeySet(c10::DispatchKey::PrivateUse1), type);
}

detail::Dims strides_in(c10::IntArrayRef size, std::optional<c10::MemoryFormat> format) {
  const MemoryFormat own = format == c10::MemoryFormat::ChannelsLast ? MemoryFormat::ChannelsLast
                           : format == c10::MemoryFormat::ChannelsLast3d
                               ? MemoryFormat::ChannelsLast3d
                               : MemoryFormat::Contiguous;
  at::detail::check_size_nonnegative(size);
  return guarded("aten::empty", [&] {
    detail::checked_numel(dims(size));
    return detail::dense_strides(dims(size), detail::format_order(own, size.size()));
  });
}

at::Tensor new_dense(c10::IntArrayRef size, std::optional<c10::ScalarType> dtype,
                     std::optional<c10::Layout> layout, std::optional<c10::Device> where,
                     std::optional<bool> pinned, std::optional<c10::MemoryFormat> format) {
  return new_strided(size, dims(strides_in(size, format)), dtype, layout, where, pinned);
}

/// Grows the storage if the layout needs that.
void lay_out(const at::Tensor& self, c10::IntArrayRef size, c10::IntArrayRef stride,
             int64_t offset) {
  const size_t bytes = at::detail::computeStorageNbytes(size, stride, self.itemsize(), offset);
  if (bytes > self.storage().nbytes()) {
    const BelowLayers below;
    guarded("aten::resize_", [&] {
      resize_storage(self.storage(), bytes,
                     dtype_on(device_at(self.device()), self.scalar_type()).value_or(kUInt8));
    });
  }
  self.unsafeGetTensorImpl()->set_sizes_and_strides(size, stride, offset);
}

const at::Tensor& resize(const at::Tensor& self, c10::IntArrayRef size,
                         std::optional<c10::MemoryFormat> format) {
  if (self.sizes() != size || format) {
    lay_out(self, size, dims(strides_in(size, format)), self.storage_offset());
  }
  return self;
}

at::Tensor& set_storage(at::Tensor& self, c10::Storage storage, int64_t offset,
                        c10::IntArrayRef size, c10::IntArrayRef stride) {
  const detail::Dims steps = stride.empty() ? strides_in(size, {}) : detail::Dims(dims(stride));
  at::native::checkSetStorage(self, std::move(storage), offset, size, dims(steps), false);
  lay_out(self, size, dims(steps), offset);
  return self;
}

at::Tensor& set_nothing(at::Tensor& self) {
  return set_storage(self, self.new_empty({0}).storage(), 0, {0}, {});
}

Device home_of(const at::Tensor& tensor) {
  return tensor.is_cpu() ? host_device() : device_at(tensor.device());
}

/// The tensor on PyTorch's CPU, with its conjugate and negative bits.
at::Tensor on_cpu(const at::Tensor& tensor) {
  if (tensor.is_cpu()) {
    return tensor;
  }
  at::Tensor copy = at::detail::empty_cpu(tensor.sizes(), tensor.scalar_type());
  bytes_of(copy).copy_(bytes_of(tensor));
  copy._set_conj(tensor.is_conj());
  copy._set_neg(tensor.is_neg());
  return copy;
}

/// A copy that converts to or from a dtype that the device lacks: PyTorch's CPU converts.
void convert_on_cpu(const at::Tensor& source, const at::Tensor& target) {
  detail::spoil_recording(c10::str("PyTorch's CPU converts ", name_of(source.scalar_type()), " to ",
                                   name_of(target.scalar_type()), " for it"));
  if (target.is_cpu()) {
    target.copy_(on_cpu(source));
    return;
  }
  if (!source.is_cpu()) {
    detail::admit_fallback("aten::copy_", home_of(target).state(), [&] {
      return c10::str("the device cannot convert, conjugate or negate ",
                      name_of(source.scalar_type()), " into ", name_of(target.scalar_type()));
    });
  }
  const at::Tensor staged = at::detail::empty_cpu(target.sizes(), target.scalar_type());
  staged._set_conj(target.is_conj());
  staged._set_neg(target.is_neg());
  staged.copy_(on_cpu(source));
  if (const std::optional<DType> own = dtype_on(home_of(target), target.scalar_type())) {
    seen_by_tenon(target, *own).copy_(seen_by_tenon(staged, *own));
  } else {
    bytes_of(target).copy_(bytes_of(staged));
  }
}

at::Tensor& copy(at::Tensor& target, const at::Tensor& source, bool non_blocking) {
  TORCH_CHECK(!target._is_zerotensor(), "a ZeroTensor cannot be changed. Change a clone() of it.");
  if (source._is_zerotensor()) {
    return target.zero_();
  }
  for (const at::Tensor& side : {source, target}) {
    TORCH_CHECK(side.is_cpu() || side.is_privateuseone(), "cannot copy between ", source.device(),
                " and ", target.device(), ". Go through the CPU.");
  }
  const BelowLayers below;
  guarded("aten::copy_", [&] {
    const std::optional<DType> from = dtype_on(home_of(source), source.scalar_type());
    const std::optional<DType> to = dtype_on(home_of(target), target.scalar_type());
    const bool is_plain =
        source.is_conj() == target.is_conj() && source.is_neg() == target.is_neg();
    if (is_plain && from && to) {
      seen_by_tenon(target, *to).copy_(seen_by_tenon(source, *from), non_blocking);
    } else if (is_plain && source.dtype() == target.dtype()) {
      bytes_of(target).copy_(bytes_of(source), non_blocking);
    } else {
      convert_on_cpu(source, target);
    }
  });
  return target;
}

/// The operands of a fallback. One with gaps keeps gaps: the factors that det saves for its
/// derivative depend on whether its input is contiguous.
std::vector<at::Tensor> operands_on_cpu(at::TensorList tensors) {
  std::vector<at::Tensor> copies;
  for (const at::Tensor& tensor : tensors) {
    if (tensor.is_cpu() || tensor.is_non_overlapping_and_dense()) {
      copies.push_back(tensor.cpu());
    } else {
      std::vector<int64_t> pairs = tensor.sizes().vec();
      pairs.push_back(2);
      const at::Tensor room = at::detail::empty_cpu(pairs, tensor.scalar_type());
      copies.push_back(room.select(-1, 0).copy_(tensor));
    }
  }
  return copies;
}

at::Tensor copy_from_and_resize(const at::Tensor& source, const at::Tensor& target) {
  return target.resize_(source.sizes()).copy_(source);
}

c10::Scalar only_element(const at::Tensor& self) {
  return guarded("aten::item", [&]() -> c10::Scalar {
    const std::optional<DType> own = dtype_on(home_of(self), self.scalar_type());
    if (!own) {
      return on_cpu(self).item();
    }
    const Scalar value = seen_by_tenon(self, *own).item();
    if (value.is_floating_point()) {
      return value.to<double>();
    }
    return *own == kBool ? c10::Scalar(value.to<bool>()) : c10::Scalar(value.to<int64_t>());
  });
}

/// Whether `x.data = y` is allowed. Without that, Module.to() would replace every parameter, which
/// unties shared weights and leaves an optimizer with the old ones.
bool can_take_data(const at::Tensor& self, const at::Tensor& from) {
  const auto is_plain = [](const at::Tensor& x) {
    return x.key_set().has(c10::DispatchKey::Dense) && (x.is_cpu() || x.is_privateuseone());
  };
  return is_plain(self) && is_plain(from);
}

}  // namespace

void register_storage_ops(torch::Library& aten, torch::Library& aten_on_cpu) {
  aten.impl("empty.memory_format", new_dense);
  aten.impl("empty_strided", new_strided);
  aten.impl("resize_", resize);
  aten.impl("set_", set_nothing);
  aten.impl("set_.source_Storage", at::native::set_);
  aten.impl("set_.source_Storage_storage_offset", set_storage);
  aten.impl("set_.source_Tensor", at::native::set_tensor_);
  aten.impl("_has_compatible_shallow_copy_type", can_take_data);
  aten.impl("is_set_to", at::native::is_set_to);
  // Tenon's allocator sees every stream that uses a block.
  aten.impl("record_stream", [](at::Tensor& /*self*/, c10::Stream /*stream*/) {});

  aten.impl("as_strided", at::native::as_strided_tensorimpl);
  aten.impl("view", at::native::view);
  aten.impl("_reshape_alias", at::native::_reshape_alias);
  aten.impl("unfold", at::native::unfold);
  aten.impl("view_as_real", at::native::view_as_real);
  aten.impl("view_as_complex", at::native::view_as_complex);

  aten.impl("copy_", copy);
  aten.impl("_to_cpu", operands_on_cpu);
  aten.impl("_copy_from_and_resize", copy_from_and_resize);
  // A fallback may write a tensor that is on the CPU already.
  aten_on_cpu.impl("_copy_from_and_resize", copy_from_and_resize);
  aten.impl("_local_scalar_dense", only_element);
}

}  // namespace tenon::bridge
