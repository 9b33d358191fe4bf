// The parts of Tensor that only look at it.
#include "tensor/tensor_impl.hpp"

namespace tenon {

using namespace detail;

void detail::throw_undefined() { fail("this tensor is undefined"); }

Operand::Operand(Scalar number) : number_(make_number(number)) {}

int64_t Tensor::size(int64_t dim) const { return sizes()[existing_dim("size", *this, dim)]; }

int64_t Tensor::stride(int64_t dim) const {
  refuse_sparse("stride", *this);
  return strides()[existing_dim("stride", *this, dim)];
}

int64_t Tensor::storage_offset() const { return impl(*this).offset; }

Device Tensor::device() const { return Device(*impl(*this).device); }

bool Tensor::is_contiguous(MemoryFormat format) const {
  if (format == MemoryFormat::Contiguous || format == MemoryFormat::Preserve ||
      !is_strided(*this)) {
    return is_contiguous();
  }
  if (dim() != (format == MemoryFormat::ChannelsLast ? 4 : 5)) {
    return false;
  }
  return same_strides(sizes(), strides(), dense_strides(sizes(), format_order(format, dim())));
}

void* Tensor::data_ptr() const {
  refuse_batched("data_ptr", *this);
  spoil_recording("it takes a tensor's address");
  const TensorImpl& self = impl(*this);
  if (!self.device->is_host_addressable()) {
    fail("data_ptr: the host cannot address the memory of {}. Use to_vector(), or to(\"cpu\").",
         self.device->label);
  }
  return numel() == 0 ? nullptr : tenon_data(&self.descriptor);
}

void Tensor::expect_dtype(DType expected) const {
  if (dtype() != expected) {
    fail<TypeError>("data_ptr: the tensor holds {}, not {}", dtype(), expected);
  }
}

Tensor Tensor::detach() const { return make_alias(*this); }

Tensor from_blob(void* data, IntArrayRef sizes, const TensorOptions& options) {
  return from_blob(data, sizes, contiguous_strides(sizes), {}, options);
}

Tensor from_blob(void* data, IntArrayRef sizes, IntArrayRef strides,
                 std::function<void(void*)> deleter, const TensorOptions& options) {
  DeviceState& device = (options.device_opt() ? *options.device_opt() : host_device()).state();
  const DType dtype = options.dtype_opt().value_or(kFloat32);
  const int64_t width = element_size(dtype);
  if (!device.is_host_addressable() || device.asynchronous ||
      (device.info.flags & TENON_DEVICE_BORROWS_HOST_MEMORY) == 0) {
    fail("from_blob: {} cannot use the host's memory. Make the tensor on cpu, and copy it.",
         device.label);
  }
  if (!contains(device.info.dtypes, carrier_of(dtype)) || tenon::is_quantized(dtype)) {
    fail<TypeError>("from_blob: {} has no {}", device.label, dtype);
  }
  if (sizes.size() != strides.size() || sizes.size() > kMaxRank) {
    fail("from_blob: expected as many strides as sizes, and at most {}: got {} and {}", kMaxRank,
         strides, sizes);
  }
  const bool empty = checked_numel(sizes) == 0;
  if (!empty && (data == nullptr ||
                 reinterpret_cast<uintptr_t>(data) % element_size(carrier_of(dtype)) != 0)) {
    fail("from_blob: the address is null, or no multiple of the size of {}", dtype);
  }
  if (options.requires_grad()) {
    fail("from_blob: call requires_grad_() on the result instead of passing the option");
  }
  spoil_recording("it makes a tensor over the program's own memory");
  const Reach span = empty ? Reach() : reach(sizes, strides);
  const auto address = reinterpret_cast<uintptr_t>(data);
  if (!empty && (address <= static_cast<uintptr_t>(-span.low * width) ||
                 UINTPTR_MAX - address < static_cast<uintptr_t>((span.high + 1) * width))) {
    fail("from_blob: the shape {} with strides {} leaves the address space", sizes, strides);
  }
  std::function<void()> on_release;
  if (deleter) {
    on_release = [data, deleter = std::move(deleter)] { deleter(data); };
  }
  StorageRef storage = borrow_storage(device, static_cast<char*>(data) + span.low * width,
                                      empty ? 0 : span.extent() * width, std::move(on_release));
  return make_tensor(std::move(storage), dtype, sizes, strides, -span.low);
}

}  // namespace tenon
