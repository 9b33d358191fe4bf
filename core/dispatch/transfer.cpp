#include "dispatch/transfer.hpp"

#include "dispatch/job.hpp"

namespace tenon::detail {
namespace {

bool is_byte_copy(const Tensor& target, const Tensor& source) {
  return target.dtype() == source.dtype() && target.sizes() == source.sizes() && is_dense(target) &&
         same_strides(target.sizes(), target.strides(), source.strides());
}

/// Uploads runs of `run_bytes` from consecutive host memory, to each offset that `sizes` and
/// `strides` give, and leaves the gaps between them alone.
void upload_runs(const Tensor& target, const char* source, IntArrayRef sizes, IntArrayRef strides,
                 int64_t run_bytes) {
  DeviceState& device = *impl(target).device;
  const StreamState& stream = device.current_stream();
  const DLTensor& place = impl(target).descriptor.dl;
  TenonStatus status = TENON_OK;
  for (int64_t run = 0; run < product(sizes) && status == TENON_OK; ++run) {
    int64_t offset = 0;
    int64_t rest = run;
    for (size_t d = sizes.size(); d-- > 0; rest /= sizes[d]) {
      offset += rest % sizes[d] * strides[d];
    }
    status = device.plugin.allocator.upload(device.handle, stream.handle, place.data,
                                            place.byte_offset + offset * target.element_size(),
                                            source + run * run_bytes, run_bytes);
  }
  // Even after a failure, the runs that were queued must not outlive their source.
  if (status != TENON_OK) {
    stream.drain();
    device.check(status, "uploading");
  }
  stream.synchronize();
}

/// `staged` is a contiguous host tensor of the target's shape and dtype.
void upload_with_gaps(const Tensor& target, const Tensor& staged) {
  DeviceState& device = *impl(target).device;
  const auto copy_kernels = device.kernels(TENON_OP_COPY, target.dtype());
  if (!copy_kernels.empty()) {
    const Tensor dense = allocate(device, target.dtype(), target.sizes());
    upload(dense, staged.data_ptr());
    if (run_native({{*find_op(TENON_OP_COPY), {dense}, {}, {const_cast<Tensor*>(&target)}},
                    device,
                    target.dtype(),
                    false})) {
      return;
    }
  }
  size_t outer = target.dim();
  int64_t run = 1;
  while (outer > 0 && (target.sizes()[outer - 1] == 1 || target.strides()[outer - 1] == run)) {
    run *= target.sizes()[--outer];
  }
  upload_runs(target, static_cast<const char*>(staged.data_ptr()), target.sizes().slice(0, outer),
              target.strides().slice(0, outer), run * target.element_size());
}

}  // namespace

void upload(const Tensor& target, const void* source) {
  upload_runs(target, static_cast<const char*>(source), {}, {},
              target.numel() * target.element_size());
}

void download(void* target, const Tensor& source) {
  DeviceState& device = *impl(source).device;
  const StreamState& stream = device.current_stream();
  const DLTensor& place = impl(source).descriptor.dl;
  const Reach span = reach(source.sizes(), source.strides());
  device.check(
      device.plugin.allocator.download(device.handle, stream.handle, target, place.data,
                                       place.byte_offset + span.low * source.element_size(),
                                       span.extent() * source.element_size()),
      "downloading");
  stream.synchronize();
}

bool try_copying_bytes(const Tensor& target, const Tensor& source) {
  if (!is_byte_copy(target, source)) {
    return false;
  }
  DeviceState& device = *impl(target).device;
  StreamState& stream = device.current_stream();
  const DLTensor& to = impl(target).descriptor.dl;
  const DLTensor& from = impl(source).descriptor.dl;
  if (to.data != from.data || to.byte_offset != from.byte_offset) {
    device.allocator.note_use(*impl(target).storage, stream);
    device.allocator.note_use(*impl(source).storage, stream);
    device.check(device.plugin.allocator.copy(device.handle, stream.handle, to.data, to.byte_offset,
                                              from.data, from.byte_offset,
                                              target.numel() * target.element_size()),
                 "copying");
  }
  return true;
}

Tensor seen_from_host(const Tensor& tensor) {
  DeviceState& host = host_device().state();
  const TensorImpl& source = impl(tensor);
  if (source.device == &host) {
    return tensor;
  }
  if (source.numel == 0) {
    return allocate(host, source.dtype, source.shape());
  }
  if (source.device->is_host_addressable()) {
    source.device->current_stream().synchronize();
    const Storage& memory = *source.storage;
    return make_tensor(borrow_storage(host, static_cast<char*>(memory.buffer) + memory.offset,
                                      memory.bytes, [owner = source.storage] {}),
                       source.dtype, source.shape(), source.steps(), source.offset);
  }
  Tensor copy = allocate(host, source.dtype, source.shape(), source.steps());
  const Storage& memory = *impl(copy).storage;
  download(static_cast<char*>(memory.buffer) + memory.offset, tensor);
  return copy;
}

void transfer(const Tensor& target, const Tensor& source) {
  if (target.numel() == 0) {
    return;
  }
  DeviceState& host = host_device().state();
  const Tensor values = seen_from_host(source);
  if (impl(target).device->is_host_addressable()) {
    copy_into(seen_from_host(target), values);
  } else if (is_byte_copy(target, values)) {
    upload(target, values.data_ptr());
  } else if (is_dense(target)) {
    const Tensor staged = allocate(host, target.dtype(), target.sizes(), target.strides());
    copy_into(staged, values);
    upload(target, staged.data_ptr());
  } else {
    const Tensor staged = allocate(host, target.dtype(), target.sizes());
    copy_into(staged, values);
    upload_with_gaps(target, staged);
  }
}

}  // namespace tenon::detail
