#include <memory>
#include <tenon/dlpack.hpp>

#include "tensor/tensor_impl.hpp"

namespace tenon {

using namespace detail;

namespace {

template <class Managed>
Managed* lend(const Tensor& tensor) {
  refuse_batched("to_dlpack", tensor);
  if (tensor.is_quantized()) {
    fail<TypeError>("to_dlpack: DLPack has no {}. Share its int_repr() or dequantize().",
                    tensor.dtype());
  }
  const DeviceState& device = *impl(tensor).device;
  if (!device.is_host_addressable() || device.asynchronous ||
      device.dl_device.device_type != kDLCPU) {
    fail("to_dlpack: only the host's memory can be shared, and this tensor is on {}. Use cpu().",
         device.label);
  }
  struct Loan {
    /// An alias, as the tensor itself may be given other memory or another shape.
    Tensor alias;
    Managed managed{};
  };
  auto loan = std::make_unique<Loan>(tensor.detach());
  TensorImpl& alias = impl(loan->alias);
  // Several consumers ignore byte_offset.
  loan->managed.dl_tensor = {.data = loan->alias.data_ptr(),
                             .device = {kDLCPU, 0},
                             .ndim = alias.rank,
                             .dtype = detail::to_dlpack(alias.dtype),
                             .shape = alias.sizes,
                             .strides = alias.strides};
  loan->managed.manager_ctx = loan.get();
  loan->managed.deleter = [](Managed* self) { delete static_cast<Loan*>(self->manager_ctx); };
  return &loan.release()->managed;
}

DType dtype_from(DLDataType type) {
  // The quantized dtypes have the codes of the integers, which come first.
  for (size_t i = 0; i < kDTypeCount; ++i) {
    const auto dtype = static_cast<DType>(i);
    const DLDataType known = detail::to_dlpack(dtype);
    if (type.code == known.code && type.bits == known.bits && type.lanes == known.lanes) {
      return dtype;
    }
  }
  fail<TypeError>(
      "from_dlpack: no dtype has DLPack's code {}, {} bits and {} lanes. There are {}, "
      "complex64, complex128, float8_e4m3fn, float8_e5m2.",
      type.code, type.bits, type.lanes, dtype_names(dtypes::all));
}

template <class Managed>
Tensor borrow(Managed* managed) {
  const DLTensor& source = managed->dl_tensor;
  const DLDeviceType place = source.device.device_type;
  if (place != kDLCPU && place != kDLCUDAHost && place != kDLROCMHost) {
    fail(
        "from_dlpack: only the host's memory can be shared, and this is on DLPack's device type {}",
        static_cast<int>(place));
  }
  if (source.ndim < 0 || std::cmp_greater(source.ndim, kMaxRank) ||
      (source.ndim > 0 && source.shape == nullptr)) {
    fail("from_dlpack: expected a shape of 0 to {} dimensions; ndim is {}", kMaxRank, source.ndim);
  }
  const DType dtype = dtype_from(source.dtype);
  const IntArrayRef sizes(source.shape, source.ndim);
  checked_numel(sizes);
  const Dims strides = source.strides != nullptr ? Dims(IntArrayRef(source.strides, source.ndim))
                                                 : contiguous_strides(sizes);
  const auto start = reinterpret_cast<uintptr_t>(source.data);
  if (source.byte_offset > PTRDIFF_MAX || source.byte_offset > UINTPTR_MAX - start) {
    fail("from_dlpack: a byte_offset of {} leaves the address space", source.byte_offset);
  }
  void* first = start != 0 ? reinterpret_cast<void*>(start + source.byte_offset) : nullptr;
  const auto give_back = [managed](void*) {
    if (managed->deleter != nullptr) {
      managed->deleter(managed);
    }
  };
  return from_blob(first, sizes, strides, give_back, dtype);
}

}  // namespace

DLManagedTensorVersioned* to_dlpack(const Tensor& tensor) {
  auto* managed = lend<DLManagedTensorVersioned>(tensor);
  managed->version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
  managed->flags = impl(tensor).storage->read_only ? DLPACK_FLAG_BITMASK_READ_ONLY : 0;
  return managed;
}

DLManagedTensor* to_dlpack_legacy(const Tensor& tensor) {
  if (impl(tensor).storage->read_only) {
    fail("to_dlpack: this memory is read-only, which DLPack before 1.0 cannot say. Use a clone().");
  }
  return lend<DLManagedTensor>(tensor);
}

Tensor from_dlpack(DLManagedTensorVersioned* managed) {
  if (managed->version.major != DLPACK_MAJOR_VERSION) {
    fail("from_dlpack: cannot read DLPack {}.{}, only {}.x", managed->version.major,
         managed->version.minor, DLPACK_MAJOR_VERSION);
  }
  Tensor tensor = borrow(managed);
  impl(tensor).storage->read_only = (managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0;
  return tensor;
}

Tensor from_dlpack(DLManagedTensor* managed) { return borrow(managed); }

}  // namespace tenon
