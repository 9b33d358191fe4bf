#include "device/tensors.hpp"

#include <tenon/tenon.hpp>

#include "device/devices.hpp"
#include "device/memory.hpp"
#include "dispatch/transfer.hpp"
#include "tensor/tensor_impl.hpp"

namespace tenon::bridge {
namespace {

constexpr std::array<c10::ScalarType, kAllDTypes.size()> kTorchDTypes = {
    c10::kBool, c10::kByte, c10::kChar,     c10::kShort, c10::kInt,
    c10::kLong, c10::kHalf, c10::kBFloat16, c10::kFloat, c10::kDouble};

/// PyTorch's storages have no dtype, and a shaped buffer has one. So when a storage is read as
/// another, as in loading and saving, its bytes move through the host into a buffer of that dtype.
detail::StorageRef reformatted(const detail::StorageRef& memory, const at::Tensor& like,
                               DType dtype) {
  const detail::BufferForm& form = *memory->form;
  const auto bytes = static_cast<int64_t>(like.storage().nbytes());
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

detail::StorageRef memory_of(const at::Tensor& tensor, DType dtype) {
  const c10::Storage& storage = tensor.storage();
  detail::StorageRef* const memory = memory_behind(storage.data_ptr());
  if (tensor.numel() != 0) {
    int64_t last = tensor.storage_offset();
    for (int64_t d = 0; d < tensor.dim(); ++d) {
      last += (tensor.sizes()[d] - 1) * tensor.strides()[d];
    }
    TORCH_CHECK((last + 1) * tensor.itemsize() <= storage.nbytes(), "a tensor of the shape ",
                tensor.sizes(), " reaches past its storage of ", storage.nbytes(), " bytes");
  }
  if (memory == nullptr) {
    TORCH_CHECK(tensor.is_cpu(), "this tensor on ", tensor.device(),
                " is not in memory that Tenon allocated");
    return detail::borrow_storage(host_device().state(), const_cast<void*>(storage.data()),
                                  storage.nbytes(), {});
  }
  if ((*memory)->form != nullptr && (*memory)->form->dtype != dtype && tensor.numel() != 0) {
    *memory = reformatted(*memory, tensor, dtype);
  }
  return *memory;
}

}  // namespace

c10::ScalarType torch_dtype(DType dtype) { return kTorchDTypes[static_cast<size_t>(dtype)]; }

std::optional<DType> dtype_on(Device device, c10::ScalarType dtype) {
  const auto* const found = std::ranges::find(kTorchDTypes, dtype);
  if (found == kTorchDTypes.end()) {
    return std::nullopt;
  }
  const DType own = kAllDTypes[found - kTorchDTypes.begin()];
  return device.supports(own) ? std::optional(own) : std::nullopt;
}

Tensor seen_by_tenon(const at::Tensor& tensor, DType dtype) {
  return detail::make_tensor(memory_of(tensor, dtype), dtype, dims(tensor.sizes()),
                             dims(tensor.strides()), tensor.storage_offset());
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
  return detail::make_tensor(memory_of(tensor, kUInt8), kUInt8, sizes, strides,
                             tensor.storage_offset() * width);
}

at::Tensor handed_over(const Tensor& tensor) {
  const detail::TensorImpl& own = detail::impl(tensor);
  c10::Storage storage(c10::Storage::use_byte_size_t(), own.storage->bytes, pointer_to(own.storage),
                       &device_allocator(), /*resizable=*/true);
  at::Tensor made = at::detail::make_tensor<c10::TensorImpl>(
      std::move(storage), c10::DispatchKeySet(c10::DispatchKey::PrivateUse1),
      c10::scalarTypeToTypeMeta(torch_dtype(own.dtype)));
  made.unsafeGetTensorImpl()->set_sizes_and_strides(dims(own.shape()), dims(own.steps()),
                                                    own.offset);
  return made;
}

}  // namespace tenon::bridge
