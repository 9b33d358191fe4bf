#include "dispatch/transfer.hpp"

#include <cstring>

#include "dispatch/job.hpp"

namespace tenon::detail {
namespace {

/// Up to this many bytes of ordinary memory are copied to pinned memory, to spare the host a wait.
constexpr int64_t kMostStaged = int64_t{64} << 20;

constexpr int64_t kLeastSavedElements = 1 << 16;

int64_t bytes_of(const Tensor& tensor) { return tensor.numel() * tensor.element_size(); }

bool is_byte_copy(const Tensor& target, const Tensor& source) {
  return target.dtype() == source.dtype() && target.sizes() == source.sizes() && is_dense(target) &&
         same_strides(target.sizes(), target.strides(), source.strides());
}

/// For tensors of one device and shape that share no memory. It never falls back to the host.
bool try_copy_kernel(const Tensor& target, const Tensor& source) {
  return run_native({{*find_op(TENON_OP_COPY), {source}, {}, {const_cast<Tensor*>(&target)}},
                     *impl(target).device,
                     target.dtype(),
                     false});
}

/// The stream on which a copy is about to use the tensor.
StreamState& stream_for(const Tensor& tensor, Use use) {
  DeviceState& device = *impl(tensor).device;
  StreamState& stream = device.current_stream();
  if (device.asynchronous && device.is_shut_down()) {
    fail("{} was shut down, as the process is exiting", device.label);
  }
  device.allocator.note_use(*impl(tensor).storage, stream, use);
  return stream;
}

/// Keeps a pinned tensor's memory from being reused before the copies on `stream` have finished.
void hold(const Tensor& pinned, const StreamState& stream) {
  const StorageRef& storage = impl(pinned).storage;
  stream.device.in_flight.hold(std::make_shared<StorageRef>(storage), storage->bytes, stream);
}

/// Queues uploads of `run_bytes` from consecutive host memory, to each offset that `sizes` and
/// `strides` give, and leaves the gaps between them alone.
const StreamState& queue_runs(const Tensor& target, const void* source, IntArrayRef sizes,
                              IntArrayRef strides, int64_t run_bytes) {
  const StreamState& stream = stream_for(target, Use::write);
  const DeviceState& device = stream.device;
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
                                            static_cast<const char*>(source) + run * run_bytes,
                                            run_bytes);
  }
  // Even after a failure, the runs that were queued must not outlive their source.
  if (status != TENON_OK) {
    stream.drain();
    device.check(status, "uploading");
  }
  return stream;
}

const StreamState& queue_upload(const Tensor& target, const void* source) {
  return queue_runs(target, source, {}, {}, bytes_of(target));
}

/// `source` holds the target's elements in row-major order.
const StreamState& queue_upload_with_gaps(const Tensor& target, const void* source) {
  DeviceState& device = *impl(target).device;
  if (!device.kernels(TENON_OP_COPY, target.dtype()).empty()) {
    const Tensor dense = allocate(device, target.dtype(), target.sizes());
    const StreamState& stream = queue_upload(dense, source);
    try {
      if (try_copy_kernel(target, dense)) {
        return stream;
      }
    } catch (...) {
      stream.drain();
      throw;
    }
  }
  size_t outer = target.dim();
  int64_t run = 1;
  while (outer > 0 && (target.sizes()[outer - 1] == 1 || target.strides()[outer - 1] == run)) {
    run *= target.sizes()[--outer];
  }
  return queue_runs(target, source, target.sizes().slice(0, outer),
                    target.strides().slice(0, outer), run * target.element_size());
}

const StreamState& queue_download(void* target, const Tensor& source) {
  const StreamState& stream = stream_for(source, Use::read);
  const DeviceState& device = stream.device;
  const DLTensor& place = impl(source).descriptor.dl;
  const Reach span = reach(source.sizes(), source.strides());
  device.check(
      device.plugin.allocator.download(device.handle, stream.handle, target, place.data,
                                       place.byte_offset + span.low * source.element_size(),
                                       span.extent() * source.element_size()),
      "downloading");
  return stream;
}

/// The strides in which a copy's bytes travel: the target's, unless it has gaps.
Dims travelling_strides(const Tensor& target) {
  return is_dense(target) ? Dims(target.strides()) : contiguous_strides(target.sizes());
}

/// Uploads a pinned tensor as it is, in its turn, and converts or rearranges it on the device.
bool try_arranging_on_device(const Tensor& target, const Tensor& pinned) {
  DeviceState& device = *impl(target).device;
  if (!is_dense(pinned) || device.kernels(TENON_OP_COPY, pinned.dtype()).empty()) {
    return false;
  }
  const Tensor mirror = allocate(device, pinned.dtype(), pinned.sizes(), pinned.strides());
  hold(pinned, queue_upload(mirror, pinned.data_ptr()));
  return try_copy_kernel(target, expanded(mirror, target.sizes()));
}

void copy_from_host(const Tensor& target, const Tensor& source, bool non_blocking) {
  DeviceState& device = *impl(target).device;
  const bool as_it_is = is_byte_copy(target, source);
  // A queued download may have yet to fill a pinned source, so the host must not read it early.
  if (!as_it_is && device.asynchronous && impl(source).storage->pinned_by == &device.source) {
    if (non_blocking && try_arranging_on_device(target, source)) {
      return;
    }
    device.current_stream().synchronize();
  }
  const bool from_pinned = as_it_is && impl(source).storage->pinned_by == &device.source;
  const bool waits =
      !non_blocking || !device.asynchronous || (!from_pinned && bytes_of(target) > kMostStaged);
  Tensor staged = source;
  if (waits ? !as_it_is : !from_pinned) {
    const Dims strides = travelling_strides(target);
    staged = waits ? allocate(host_device().state(), target.dtype(), target.sizes(), strides)
                   : allocate_pinned(device, target.dtype(), target.sizes(), strides);
    copy_into(staged, source);
  }
  const StreamState& stream = is_dense(target) ? queue_upload(target, staged.data_ptr())
                                               : queue_upload_with_gaps(target, staged.data_ptr());
  if (waits) {
    stream.synchronize();
  } else {
    hold(staged, stream);
  }
}

/// `source` on its own device, in the dtype, shape and strides of the dense `target`. Undefined if
/// that would take the host's help.
Tensor arranged_as(const Tensor& target, const Tensor& source) {
  if (is_byte_copy(target, source)) {
    return source;
  }
  DeviceState& device = *impl(source).device;
  if (device.kernels(TENON_OP_COPY, target.dtype()).empty()) {
    return {};
  }
  const Tensor arranged = allocate(device, target.dtype(), target.sizes(), target.strides());
  return try_copy_kernel(arranged, expanded(source, target.sizes())) ? arranged : Tensor();
}

bool try_queueing_download(const Tensor& pinned, const Tensor& source) {
  const Tensor arranged = is_dense(pinned) ? arranged_as(pinned, source) : Tensor();
  if (arranged.defined()) {
    hold(pinned, queue_download(pinned.data_ptr(), arranged));
  }
  return arranged.defined();
}

/// On the source's stream, in its turn among the work on the target's.
bool try_copying_to_peer(const Tensor& target, const Tensor& source) {
  DeviceState& device = *impl(source).device;
  DeviceState& peer = *impl(target).device;
  if (!is_dense(target) && peer.kernels(TENON_OP_COPY, target.dtype()).empty()) {
    return false;
  }
  const Tensor landing = is_dense(target) ? target : allocate(peer, target.dtype(), target.sizes());
  const Tensor arranged = arranged_as(landing, source);
  if (!arranged.defined()) {
    return false;
  }
  const StreamState& sending = stream_for(arranged, Use::read);
  const StreamState& receiving = stream_for(landing, Use::write);
  const DLTensor& to = impl(landing).descriptor.dl;
  const DLTensor& from = impl(arranged).descriptor.dl;
  sending.wait_for(receiving);
  const TenonStatus status = device.plugin.allocator.copy_to_peer(
      device.handle, sending.handle, peer.handle, to.data, to.byte_offset, from.data,
      from.byte_offset, bytes_of(landing));
  if (status == TENON_DECLINED) {
    return false;
  }
  device.check(status, "copying to another device");
  receiving.wait_for(sending);
  if (!landing.is_same(target)) {
    copy_into(target, landing);
  }
  return true;
}

}  // namespace

void upload(const Tensor& target, const void* source) {
  if (Recorder* const recording = recorder()) [[unlikely]] {
    recording->uploaded(target, source);
  }
  const Unrecorded once;
  DeviceState& device = *impl(target).device;
  if (!device.asynchronous || bytes_of(target) > kMostStaged) {
    queue_upload(target, source).synchronize();
    return;
  }
  const Tensor staged = allocate_pinned(device, kUInt8, {bytes_of(target)}, {1});
  std::memcpy(staged.data_ptr(), source, bytes_of(target));
  hold(staged, queue_upload(target, staged.data_ptr()));
  impl(target).storage->uploaded = true;
}

void download(void* target, const Tensor& source) { queue_download(target, source).synchronize(); }

bool try_copying_bytes(const Tensor& target, const Tensor& source) {
  if (!is_byte_copy(target, source)) {
    return false;
  }
  DeviceState& device = *impl(target).device;
  const DLTensor& to = impl(target).descriptor.dl;
  const DLTensor& from = impl(source).descriptor.dl;
  if (to.data != from.data || to.byte_offset != from.byte_offset) {
    stream_for(source, Use::read);
    device.check(
        device.plugin.allocator.copy(device.handle, stream_for(target, Use::write).handle, to.data,
                                     to.byte_offset, from.data, from.byte_offset, bytes_of(target)),
        "copying");
  }
  return true;
}

Tensor seen_from_host(const Tensor& tensor) {
  refuse_batched("reading a tensor", tensor);
  DeviceState& host = host_device().state();
  const TensorImpl& source = impl(tensor);
  if (source.device == &host) {
    return tensor;
  }
  if (source.numel == 0) {
    return allocate(host, source.dtype, source.shape());
  }
  if (source.device->is_host_addressable()) {
    stream_for(tensor, Use::write).synchronize();
    const Storage& memory = *source.storage;
    return make_tensor(borrow_storage(host, static_cast<char*>(memory.buffer) + memory.offset,
                                      memory.bytes, [owner = source.storage] {}),
                       source.dtype, source.shape(), source.steps(), source.offset);
  }
  // A column of a large matrix is gathered on the device, so that the gaps need not travel.
  if (reach(source.shape(), source.steps()).extent() > 2 * source.numel + kLeastSavedElements) {
    Tensor dense = allocate(host, source.dtype, source.shape());
    if (const Tensor gathered = arranged_as(dense, tensor); gathered.defined()) {
      download(dense.data_ptr(), gathered);
      return dense;
    }
  }
  Tensor copy = allocate(host, source.dtype, source.shape(), source.steps());
  const Storage& memory = *impl(copy).storage;
  download(static_cast<char*>(memory.buffer) + memory.offset, tensor);
  return copy;
}

Tensor allocate_pinned(DeviceState& device, DType dtype, IntArrayRef sizes, IntArrayRef strides) {
  spoil_recording("it makes a pinned tensor");
  return make_tensor(device.pinned.allocate(product(sizes) * element_size(dtype)), dtype, sizes,
                     strides, 0);
}

void transfer(const Tensor& target, const Tensor& source, bool non_blocking) {
  if (target.numel() == 0) {
    return;
  }
  const DeviceState& from = *impl(source).device;
  const DeviceState& to = *impl(target).device;
  if (from.is_peer_of(to) && try_copying_to_peer(target, source)) {
    return;
  }
  if (non_blocking && from.asynchronous && impl(target).storage->pinned_by == &from.source &&
      try_queueing_download(target, source)) {
    return;
  }
  if (&to == &host_device().state() && !from.is_host_addressable() &&
      is_byte_copy(target, source)) {
    download(target.data_ptr(), source);
  } else if (to.is_host_addressable() && !(non_blocking && to.asynchronous)) {
    const Tensor values = seen_from_host(source);
    copy_into(seen_from_host(target), values);
  } else {
    copy_from_host(target, seen_from_host(source), non_blocking);
  }
}

}  // namespace tenon::detail
