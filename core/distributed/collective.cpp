#include "distributed/collective.hpp"

#include <tenon/functions.hpp>

#include "dispatch/transfer.hpp"
#include "tensor/overlap.hpp"
#include "tensor/tensor_impl.hpp"

namespace tenon::detail {

std::string describe_operand(const Tensor& tensor) {
  return fmt::format("{} {}", tensor.dtype(), tensor.sizes());
}

Tensor as_operand(std::string_view name, const Tensor& tensor, bool is_written) {
  spoil_recording("it communicates with other ranks");
  if (!tensor.defined()) {
    fail<ValueError>("{}: a tensor is undefined", name);
  }
  refuse_sparse(name, tensor);
  refuse_batched(name, tensor);
  if (tensor.is_quantized()) {
    fail<TypeError>("{}: {} has a scale that would stay behind. Send its int_repr().", name,
                    tensor.dtype());
  }
  if (is_written) {
    if (impl(tensor).storage->read_only) {
      fail("{}: the output's memory is read-only", name);
    }
    if (const std::optional<int64_t> dim = self_overlap(tensor)) {
      fail("{}: the output overlaps itself in dimension {}", name, *dim);
    }
    impl(tensor).storage->note_write();
  }
  const WithoutLayers plain;
  const Tensor alias = make_alias(tensor);
  return tensor.is_complex() ? view_as_real(alias) : alias.view(carrier_of(tensor.dtype()));
}

Event mark_current_stream(const Tensor& tensor) {
  Event event;
  if (impl(tensor).device->asynchronous) {
    event.record(current_stream(tensor.device()));
  }
  return event;
}

PackedBuffer::PackedBuffer(std::vector<Tensor> parts, bool on_host, bool must_copy)
    : parts_(std::move(parts)) {
  const Tensor& first = parts_[0];
  DeviceState& device = *impl(first).device;
  const bool can_stay = !on_host || (device.is_host_addressable() && !device.asynchronous);
  is_copy_ = must_copy || !can_stay || parts_.size() > 1 || !first.is_contiguous();
  int64_t count = 0;
  for (const Tensor& part : parts_) {
    count += part.numel();
  }
  if (!is_copy_) {
    flat_ = make_alias(first, {count}, {1}, first.storage_offset());
  } else if (on_host && device.asynchronous && count > 0) {
    flat_ = allocate_pinned(device, first.dtype(), {count}, {1});
  } else {
    flat_ = allocate(on_host ? host_device().state() : device, first.dtype(), {count});
  }
}

void PackedBuffer::copy_parts(bool inwards) const {
  int64_t offset = flat_.storage_offset();
  for (const Tensor& part : parts_) {
    if (is_copy_ && part.numel() > 0) {
      const Tensor place =
          make_alias(flat_, part.sizes(), contiguous_strides(part.sizes()), offset);
      (inwards ? place : part).copy_(inwards ? part : place);
      offset += part.numel();
    }
  }
}

void PackedBuffer::pack() const { copy_parts(true); }

void PackedBuffer::unpack() const { copy_parts(false); }

char* PackedBuffer::bytes() const {
  return flat_.numel() > 0 ? static_cast<char*>(flat_.data_ptr()) : nullptr;
}

}  // namespace tenon::detail
