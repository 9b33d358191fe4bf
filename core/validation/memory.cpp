// Buffers, pinned memory and copies.
#include <algorithm>

#include "runtime/dtypes.hpp"
#include "validation/tables.hpp"

namespace tenon::detail::validation {
namespace {

constexpr uint64_t kPinnedAlignment = 64;

uintptr_t number_of(const void* address) { return reinterpret_cast<uintptr_t>(address); }

/// The memory that shares a byte with this range, or null. Its handles are addresses.
const Memories::value_type* find_overlapping(const Memories& all, const void* start,
                                             uint64_t bytes) {
  const auto next = all.upper_bound(start);
  if (next != all.begin()) {
    const auto& before = *std::prev(next);
    if (number_of(start) - number_of(before.first) < before.second->bytes) {
      return &before;
    }
  }
  return next != all.end() && number_of(next->first) - number_of(start) < bytes ? &*next : nullptr;
}

std::optional<BufferForm> checked_form(const DeviceRecord& device, const TenonAllocation& request) {
  if (!device.has(TENON_DEVICE_SHAPED_BUFFERS)) {
    if (request.dtype != 0 || request.rank != 0 || request.shape != nullptr) {
      host_broke(kContract, "the request has a dtype or a shape, and buffers here are not shaped");
    }
    return std::nullopt;
  }
  // A workspace is bytes, whatever the device's tensors can be.
  const TenonDTypes dtypes = device.info.dtypes | set_of(kUInt8);
  if (request.dtype >= kAllDTypes.size() || (dtypes & TENON_DTYPE(request.dtype)) == 0) {
    host_broke("ALLOC-7", "the device lacks the dtype {}", request.dtype);
  }
  if (request.rank == 0 || request.rank > TENON_MAX_RANK || request.shape == nullptr) {
    host_broke("ALLOC-7", "a shaped buffer needs a shape, and the rank is {}", request.rank);
  }
  BufferForm form{static_cast<DType>(request.dtype), {request.shape, request.shape + request.rank}};
  uint64_t room = request.bytes / element_size(form.dtype);
  for (const int64_t size : form.shape) {
    room = size > 0 ? room / size : 0;
  }
  if (room == 0) {
    host_broke("ALLOC-7", "{} {} is empty, or needs more than {} bytes", form.dtype,
               IntArrayRef(form.shape), request.bytes);
  }
  return form;
}

std::shared_ptr<MemoryRecord> checked_range(Ledger& ledger, TenonDevice* device, void* buffer,
                                            uint64_t offset, uint64_t bytes,
                                            std::string_view what) {
  std::shared_ptr<MemoryRecord> record = ledger.buffer(device, buffer, what);
  if (bytes == 0) {
    host_broke(kContract, "the copy is empty");
  }
  if (record && (offset > record->usable_bytes() || bytes > record->usable_bytes() - offset)) {
    host_broke(kContract, "{} bytes at offset {} of {} leave its buffer of {}", bytes, offset, what,
               record->usable_bytes());
  }
  if (record && record->form && (offset | bytes) % element_size(record->form->dtype) != 0) {
    host_broke("ALLOC-7", "{} bytes at offset {} are not whole elements of {}", bytes, offset,
               record->form->dtype);
  }
  return record;
}

/// The pinned memory that a copy's host side is in, if any.
std::shared_ptr<MemoryRecord> checked_host_side(const Ledger& ledger, const void* address,
                                                uint64_t bytes, std::string_view what) {
  require_pointer(address, what);
  const auto* pinned = find_overlapping(ledger.pinned, address, bytes);
  if (pinned == nullptr) {
    return nullptr;
  }
  if (address < pinned->first ||
      bytes > pinned->second->bytes - (number_of(address) - number_of(pinned->first))) {
    host_broke(kContract, "the {} bytes of `{}` leave their pinned memory", bytes, what);
  }
  return pinned->second;
}

/// `check` runs under the ledger's lock, and gives what the copy uses.
Status queue_copy(Ledger& ledger, TenonDevice* device, TenonStream* stream,
                  const std::function<Resources()>& check,
                  const std::function<TenonStatus()>& function, Answer answer = Answer::none) {
  std::unique_lock lock(ledger.mutex);
  const std::shared_ptr<StreamRecord> queue = ledger.stream(device, stream);
  const Resources used = check();
  lock.unlock();
  Status status = ask(ledger.plugin, function, answer);
  if (status.ok()) {
    lock.lock();
    ledger.note_queued(queue.get(), used);
  }
  return status;
}

Resources between(std::shared_ptr<MemoryRecord> target, std::shared_ptr<MemoryRecord> source) {
  if (target && source && target->form && source->form &&
      target->form->dtype != source->form->dtype) {
    host_broke("ALLOC-7", "it copies from a buffer of {} to one of {}", source->form->dtype,
               target->form->dtype);
  }
  return {std::move(target), std::move(source)};
}

void forget(const Ledger& ledger, Memories& all, const void* handle, std::string_view what) {
  const auto found = all.find(handle);
  if (found == all.end()) {
    host_broke(kContract, "{} {} was released before, or never allocated here", what,
               fmt::ptr(handle));
  }
  if (!ledger.finished.includes(found->second->uses)) {
    host_broke("ALLOC-4", "it has not waited for all the work that uses {} {}", what,
               fmt::ptr(handle));
  }
  all.erase(found);
}

}  // namespace

Status allocate(Ledger& ledger, TenonDevice* device, const TenonAllocation* request,
                void** buffer) {
  require_struct(request, "request");
  require_pointer(buffer, "buffer");
  std::unique_lock lock(ledger.mutex);
  DeviceRecord& owner = ledger.device(device);
  lock.unlock();
  const uint64_t alignment = owner.info.alignment;
  const uint64_t bytes = request->bytes;
  if (request->alignment != alignment) {
    host_broke(kContract, "the alignment is {}, and the device's {}", request->alignment,
               alignment);
  }
  if (bytes == 0 || bytes % alignment != 0 || bytes > owner.info.max_allocation) {
    host_broke(kContract, "{} bytes are not a multiple of {}, above 0 and at most {}", bytes,
               alignment, owner.info.max_allocation);
  }
  const MemoryRecord record{{}, bytes, checked_form(owner, *request), device};

  Status status =
      ask(ledger.plugin, [&] { return ledger.plugin.allocator.allocate(device, request, buffer); });
  if (!status.ok()) {
    return status;
  }
  if (*buffer == nullptr) {
    plugin_broke("ALLOC-3", "it returned TENON_OK and a NULL buffer for {} bytes", bytes);
  }
  const bool is_address = owner.has(TENON_DEVICE_HOST_ADDRESSABLE);
  if (is_address && number_of(*buffer) % alignment != 0) {
    plugin_broke("ALLOC-2", "the buffer at {} is not aligned to {}", fmt::ptr(*buffer), alignment);
  }
  lock.lock();
  if (is_address ? find_overlapping(owner.buffers, *buffer, bytes) != nullptr
                 : owner.buffers.contains(*buffer)) {
    plugin_broke("ALLOC-1", "the buffer {} shares memory with one that is alive",
                 fmt::ptr(*buffer));
  }
  owner.buffers.emplace(*buffer, std::make_shared<MemoryRecord>(record));
  return status;
}

void release(Ledger& ledger, TenonDevice* device, void* buffer) {
  {
    const std::scoped_lock lock(ledger.mutex);
    forget(ledger, ledger.device(device).buffers, buffer, "the buffer");
  }
  tell([&] { ledger.plugin.allocator.release(device, buffer); });
}

Status upload(Ledger& ledger, TenonDevice* device, TenonStream* stream, void* buffer,
              uint64_t offset, const void* source, uint64_t bytes) {
  const auto check = [&] {
    return Resources{checked_range(ledger, device, buffer, offset, bytes, "the target"),
                     checked_host_side(ledger, source, bytes, "source")};
  };
  return queue_copy(ledger, device, stream, check, [&] {
    return ledger.plugin.allocator.upload(device, stream, buffer, offset, source, bytes);
  });
}

Status download(Ledger& ledger, TenonDevice* device, TenonStream* stream, void* target,
                void* buffer, uint64_t offset, uint64_t bytes) {
  const auto check = [&] {
    return Resources{checked_range(ledger, device, buffer, offset, bytes, "the source"),
                     checked_host_side(ledger, target, bytes, "target")};
  };
  return queue_copy(ledger, device, stream, check, [&] {
    return ledger.plugin.allocator.download(device, stream, target, buffer, offset, bytes);
  });
}

Status copy(Ledger& ledger, TenonDevice* device, TenonStream* stream, void* target,
            uint64_t target_offset, void* source, uint64_t source_offset, uint64_t bytes) {
  const auto check = [&] {
    Resources used =
        between(checked_range(ledger, device, target, target_offset, bytes, "the target"),
                checked_range(ledger, device, source, source_offset, bytes, "the source"));
    const uint64_t to = number_of(target) + target_offset;
    const uint64_t from = number_of(source) + source_offset;
    if ((target == source || ledger.device(device).has(TENON_DEVICE_HOST_ADDRESSABLE)) &&
        std::min(to - from, from - to) < bytes) {
      host_broke(kContract, "the ranges of {} bytes at offsets {} and {} overlap", bytes,
                 target_offset, source_offset);
    }
    return used;
  };
  return queue_copy(ledger, device, stream, check, [&] {
    return ledger.plugin.allocator.copy(device, stream, target, target_offset, source,
                                        source_offset, bytes);
  });
}

Status copy_to_peer(Ledger& ledger, TenonDevice* device, TenonStream* stream, TenonDevice* peer,
                    void* target, uint64_t target_offset, void* source, uint64_t source_offset,
                    uint64_t bytes) {
  const auto check = [&] {
    if (peer == device && ledger.device(device).indices.size() == 1) {
      host_broke("ALLOC-8", "the peer is the device itself");
    }
    return between(checked_range(ledger, peer, target, target_offset, bytes, "the target"),
                   checked_range(ledger, device, source, source_offset, bytes, "the source"));
  };
  const auto function = [&] {
    return ledger.plugin.allocator.copy_to_peer(device, stream, peer, target, target_offset, source,
                                                source_offset, bytes);
  };
  return queue_copy(ledger, device, stream, check, function, Answer::declined);
}

Status memory_info(Ledger& ledger, TenonDevice* device, TenonMemoryInfo* info) {
  require_struct(info, "info");
  {
    const std::scoped_lock lock(ledger.mutex);
    ledger.device(device);
  }
  Status status =
      ask(ledger.plugin, [&] { return ledger.plugin.allocator.memory_info(device, info); });
  if (status.ok() && info->free_bytes > info->total_bytes) {
    plugin_broke(kContract, "it has {} bytes free of {}", info->free_bytes, info->total_bytes);
  }
  return status;
}

Status allocate_pinned(Ledger& ledger, TenonDevice* device, uint64_t bytes, void** address) {
  require_pointer(address, "address");
  std::unique_lock lock(ledger.mutex);
  ledger.device(device);
  lock.unlock();
  Status status = ask(ledger.plugin, [&] {
    return ledger.plugin.allocator.allocate_pinned(device, bytes, address);
  });
  if (!status.ok()) {
    return status;
  }
  if (*address == nullptr || number_of(*address) % kPinnedAlignment != 0) {
    plugin_broke("ALLOC-9", "the address {} is NULL, or not aligned to {}", fmt::ptr(*address),
                 kPinnedAlignment);
  }
  lock.lock();
  if (find_overlapping(ledger.pinned, *address, bytes) != nullptr) {
    plugin_broke("ALLOC-1", "{} shares pinned memory that is alive", fmt::ptr(*address));
  }
  ledger.pinned.emplace(*address,
                        std::make_shared<MemoryRecord>(MemoryRecord{{}, bytes, {}, device}));
  return status;
}

void release_pinned(Ledger& ledger, TenonDevice* device, void* address) {
  {
    const std::scoped_lock lock(ledger.mutex);
    ledger.device(device);
    forget(ledger, ledger.pinned, address, "the pinned memory");
  }
  tell([&] { ledger.plugin.allocator.release_pinned(device, address); });
}

}  // namespace tenon::detail::validation
