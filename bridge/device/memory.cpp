#include "device/memory.hpp"

#include <c10/core/CachingDeviceAllocator.h>

#include <mutex>
#include <tenon/tenon.hpp>

#include "device/devices.hpp"
#include "errors.hpp"
#include "tensor/tensor_impl.hpp"

namespace tenon::bridge {
namespace {

using detail::StorageRef;

/// What a pointer owns. It is in a list, as pickling and is_pinned() have only its address:
/// entering one costs every tensor less than entering a tree would.
class Share {
 public:
  struct List {
    detail::SpinLock lock;
    Share* first = nullptr;
  };

  static c10::DataPtr make(List& list, StorageRef memory, void* address, c10::Device device) {
    return {address, new Share(list, std::move(memory), address), release, device};
  }
  static void release(void* share) { delete static_cast<Share*>(share); }

  static Place find(List& list, const void* address) {
    const std::scoped_lock lock(list.lock);
    for (Share* share = list.first; share != nullptr; share = share->next_) {
      const uint64_t offset = reinterpret_cast<uintptr_t>(address) - share->start_;
      if (offset < share->bytes_) {
        return {&share->memory, static_cast<int64_t>(offset)};
      }
    }
    return {};
  }

  Share(const Share&) = delete;
  Share& operator=(const Share&) = delete;

  StorageRef memory;

 private:
  Share(List& list, StorageRef owned, void* address)
      : memory(std::move(owned)),
        list_(list),
        start_(reinterpret_cast<uintptr_t>(address)),
        bytes_(memory->bytes),
        link_(&list.first) {
    const std::scoped_lock lock(list_.lock);
    next_ = std::exchange(list_.first, this);
    if (next_ != nullptr) {
      next_->link_ = &next_;
    }
  }
  ~Share() {
    const std::scoped_lock lock(list_.lock);
    *link_ = next_;
    if (next_ != nullptr) {
      next_->link_ = link_;
    }
  }

  List& list_;
  const uintptr_t start_;
  const uint64_t bytes_;
  Share** link_;  ///< what points at this one
  Share* next_ = nullptr;
};

constinit Share::List device_shares;
constinit Share::List pinned_shares;

char* host_address(const detail::Storage& memory) {
  return static_cast<char*>(memory.buffer) + memory.offset;
}

/// Programs compare addresses to find tensors that share memory, and a buffer is only a handle.
/// These ranges do not overlap, and no processor maps them, so reading one faults.
void* made_up_address(uint64_t bytes) {
  constexpr uint64_t kFirst = uint64_t{1} << 62;
  constexpr uint64_t kAlignment = 256;
  static std::atomic<uint64_t> next = 0;
  const uint64_t start = next.fetch_add((bytes / kAlignment + 1) * kAlignment);
  return reinterpret_cast<void*>(kFirst + start % (kFirst / 2));  // NOLINT(*-no-int-to-ptr)
}

class OnDevice final : public c10::DeviceAllocator {
 public:
  c10::DataPtr allocate(size_t bytes) override {
    return guarded("allocating a storage", [&] {
      const Tensor line =
          detail::allocate(device_at(std::nullopt).state(), kUInt8, static_cast<int64_t>(bytes));
      return pointer_to(detail::impl(line).storage);
    });
  }
  void copy_data(void* /*to*/, const void* /*from*/, size_t /*bytes*/) const override {
    TORCH_CHECK_NOT_IMPLEMENTED(false, "tenon's memory cannot be copied by its address");
  }

  bool initialized() override { return true; }
  void emptyCache(c10::MempoolId_t /*pool*/) override {
    guarded("empty_cache", [] { device_at(std::nullopt).empty_cache(); });
  }
  /// Tenon's allocator sees every stream that uses a block.
  void recordStream(const c10::DataPtr& /*pointer*/, c10::Stream /*stream*/) override {}

  c10::CachingDeviceAllocator::DeviceStats getDeviceStats(c10::DeviceIndex index) override {
    const MemoryStats own = device_at(index).memory_stats();
    c10::CachingDeviceAllocator::DeviceStats stats;
    stats.allocated_bytes[0] = {.current = own.allocated_bytes, .peak = own.peak_allocated_bytes};
    stats.reserved_bytes[0] = {.current = own.reserved_bytes, .peak = own.peak_reserved_bytes};
    stats.active_bytes = stats.allocated_bytes;
    return stats;
  }
  /// No totals are kept.
  void resetAccumulatedStats(c10::DeviceIndex /*index*/) override {}
  void resetPeakStats(c10::DeviceIndex index) override {
    device_at(index).reset_peak_memory_stats();
  }
  std::pair<size_t, size_t> getMemoryInfo(c10::DeviceIndex index) override {
    const Device device = device_at(index);
    const std::optional<MemoryInfo> info =
        guarded("get_memory_info", [&] { return device.memory_info(); });
    TORCH_CHECK_NOT_IMPLEMENTED(info, device.str(), " gives no figures of its memory");
    return {info->free_bytes, info->total_bytes};
  }
};

class Pinned final : public c10::Allocator {
 public:
  c10::DataPtr allocate(size_t bytes) override {
    StorageRef memory = guarded("pin_memory", [&] {
      return device_at(std::nullopt).state().pinned.allocate(std::max<size_t>(bytes, 1));
    });
    char* const start = host_address(*memory);
    return Share::make(pinned_shares, std::move(memory), start, c10::kCPU);
  }
  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }
};

}  // namespace

c10::Allocator& device_allocator() {
  static auto* const instance = new OnDevice;
  return *instance;
}

c10::Allocator& pinned_allocator() {
  static auto* const instance = new Pinned;
  return *instance;
}

bool is_pinned_address(const void* address) {
  return Share::find(pinned_shares, address).memory != nullptr;
}

c10::DataPtr pointer_to(StorageRef memory) {
  detail::DeviceState& device = *memory->device;
  void* const address = memory->bytes == 0             ? nullptr
                        : device.is_host_addressable() ? host_address(*memory)
                                                       : made_up_address(memory->bytes);
  return Share::make(device_shares, std::move(memory), address, torch_device(Device(device)));
}

Place place_of(const c10::DataPtr& pointer) {
  if (pointer.get_deleter() == Share::release) [[likely]] {
    return {&static_cast<Share*>(pointer.get_context())->memory};
  }
  return pointer.device().is_cpu() ? Place() : Share::find(device_shares, pointer.get());
}

void resize_storage(const c10::Storage& storage, size_t bytes, DType dtype) {
  const StorageRef* const memory = place_of(storage.data_ptr()).memory;
  TORCH_CHECK(storage.resizable() && memory != nullptr, "this storage cannot be resized");
  if (storage.nbytes() != 0) {
    // A shaped buffer can only be read in its own dtype.
    dtype = (*memory)->form != nullptr ? (*memory)->form->dtype : kUInt8;
  }
  const auto count = [&](size_t of) {
    return (static_cast<int64_t>(of) + element_size(dtype) - 1) / element_size(dtype);
  };
  const Tensor resized = detail::allocate(*(*memory)->device, dtype, count(bytes));
  if (const int64_t kept = count(std::min(bytes, storage.nbytes())); kept > 0) {
    resized.narrow(0, 0, kept).copy_(detail::make_tensor(*memory, dtype, kept, 1, 0));
  }
  storage.set_data_ptr_noswap(pointer_to(detail::impl(resized).storage));
  storage.set_nbytes(bytes);
}

}  // namespace tenon::bridge
