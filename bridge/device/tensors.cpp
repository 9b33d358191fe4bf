#include "device/tensors.hpp"

#include <mutex>
#include <tenon/tenon.hpp>

#include "device/devices.hpp"
#include "device/memory.hpp"
#include "device/running_capture.hpp"
#include "dispatch/transfer.hpp"
#include "tensor/tensor_impl.hpp"

namespace tenon::bridge {
namespace {

constexpr std::array<c10::ScalarType, detail::kAllDTypes.size()> kTorchDTypes = {
    c10::kBool, c10::kByte, c10::kChar,     c10::kShort, c10::kInt,
    c10::kLong, c10::kHalf, c10::kBFloat16, c10::kFloat, c10::kDouble};

/// PyTorch's storages have no dtype, and a shaped buffer has one. So when a storage is read as
/// another, as in loading and saving, its bytes move through the host into a buffer of that dtype.
detail::StorageRef reformatted(const detail::StorageRef& memory, const at::Tensor& like,
                               DType dtype) {
  if (const BelowLayers below; detail::recorder() != nullptr) {
    abandon_capture("it reads a shaped buffer as another dtype");
  }
  TORCH_CHECK(memory->references == 1, memory->device->label,
              " keeps each storage in one dtype at a time, and this one is in use as ",
              memory->form->dtype, " and as ", dtype, ". Use a clone() for one of them.");
  const detail::BufferForm& form = *memory->form;
  const auto bytes = static_cast<int64_t>(memory->bytes);
  const int64_t count = (bytes + element_size(dtype) - 1) / element_size(dtype);
  const Tensor old = detail::make_tensor(memory, form.dtype, form.shape,
                                         detail::contiguous_strides(form.shape), 0);
  std::vector<char> staged(std::max(count * element_size(dtype), old.numel() * old.element_size()));
  detail::download(staged.data(), old);
  const bool fills = like.is_contiguous() && like.numel() == count;
  const Tensor made =
      detail::allocate(*memory->device, dtype, fills ? dims(like.sizes()) : IntArrayRef(count));
  detail::upload(made, staged.data());
  return detail::impl(made).storage;
}

/// `sizes`, `strides` and `offset` count elements of `dtype`.
Tensor over_memory_of(const at::Tensor& tensor, DType dtype, IntArrayRef sizes, IntArrayRef strides,
                      int64_t offset) {
  const c10::Storage& storage = tensor.storage();
  if (tensor.numel() != 0) {
    int64_t last = tensor.storage_offset();
    for (int64_t d = 0; d < tensor.dim(); ++d) {
      last += (tensor.sizes()[d] - 1) * tensor.strides()[d];
    }
    TORCH_CHECK((last + 1) * tensor.itemsize() <= storage.nbytes(), "a tensor of the shape ",
                tensor.sizes(), " reaches past its storage of ", storage.nbytes(), " bytes");
  }
  const auto [memory, byte_offset] = place_of(storage.data_ptr());
  if (tensor.is_cpu()) {
    detail::spoil_recording("one of its ops uses a tensor on PyTorch's CPU");
  }
  if (memory == nullptr && tensor.is_cpu()) {
    return detail::make_tensor(
        detail::borrow_storage(host_device().state(), const_cast<void*>(storage.data()),
                               storage.nbytes(), {}),
        dtype, sizes, strides, offset);
  }
  if (memory == nullptr && tensor.numel() == 0) {
    return detail::allocate(device_at(tensor.device()).state(), dtype, sizes);
  }
  TORCH_CHECK(memory != nullptr && byte_offset % element_size(dtype) == 0, "this tensor on ",
              tensor.device(), " is not in memory that Tenon allocated, or not aligned");
  static std::mutex reformatting;
  std::unique_lock lock(reformatting, std::defer_lock);
  if (!tensor.is_cpu() && device_at(tensor.device()).state().has_shaped_buffers()) {
    lock.lock();
    if (tensor.numel() != 0 && (*memory)->form->dtype != dtype) {
      *memory = reformatted(*memory, tensor, dtype);
    }
  }
  return detail::make_tensor(*memory, dtype, sizes, strides,
                             offset + byte_offset / element_size(dtype));
}

}  // namespace

c10::ScalarType torch_dtype(DType dtype) {
  const auto index = static_cast<size_t>(dtype);
  TORCH_CHECK_TYPE(index < kTorchDTypes.size(), "a tensor of ", dtype,
                   " cannot be handed to PyTorch");
  return kTorchDTypes[index];
}

std::optional<DType> dtype_on(Device device, c10::ScalarType dtype) {
  const auto* const found = std::ranges::find(kTorchDTypes, dtype);
  if (found == kTorchDTypes.end()) {
    return std::nullopt;
  }
  const DType own = detail::kAllDTypes[found - kTorchDTypes.begin()];
  return device.supports(own) ? std::optional(own) : std::nullopt;
}

Tensor seen_by_tenon(const at::Tensor& tensor, DType dtype) {
  return over_memory_of(tensor, dtype, dims(tensor.sizes()), dims(tensor.strides()),
                        tensor.storage_offset());
}

Tensor bytes_of(const at::Tensor& tensor) {
  const int64_t width = tensor.element_size();
  detail::Dims sizes = dims(tensor.sizes());
  detail::Dims strides = dims(tensor.strides());
  for (int64_t& stride : strides) {
    stride *= width;
  }
  sizes.push_back(width);
  strides.push_back(1);
  return over_memory_of(tensor, kUInt8, sizes, strides, tensor.storage_offset() * width);
}

at::Tensor handed_over(const Tensor& tensor) {
  const detail::StorageRef& memory = detail::impl(tensor).storage;
  return seen_by_pytorch(tensor, {c10::Storage::use_byte_size_t(), memory->bytes,
                                  pointer_to(memory), &device_allocator(), /*resizable=*/true});
}

at::Tensor seen_by_pytorch(const Tensor& tensor, c10::Storage storage, int64_t byte_offset) {
  const detail::TensorImpl& own = detail::impl(tensor);
  at::Tensor made = at::detail::make_tensor<c10::TensorImpl>(
      std::move(storage), c10::DispatchKeySet(c10::DispatchKey::PrivateUse1),
      c10::scalarTypeToTypeMeta(torch_dtype(own.dtype)));
  made.unsafeGetTensorImpl()->set_sizes_and_strides(dims(own.shape()), dims(own.steps()),
                                                    own.offset - byte_offset / made.element_size());
  return made;
}

}  // namespace tenon::bridge
