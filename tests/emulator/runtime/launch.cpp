// Holds a launch to the documented limits, and queues it.
#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>

#include "device/symbols.hpp"
#include "runtime/devices.hpp"
#include "runtime/memory.hpp"
#include "runtime/streams.hpp"

namespace emulator {
namespace {

std::mutex mutex;
/// The dynamic shared memory that a kernel opted in to, on one device.
auto& opted_in = *new std::map<std::pair<KernelAddress, int>, size_t>;

/// The limit on static and dynamic memory together. Throws if the dynamic part is too much.
size_t shared_limit(const Launch& request, int device) {
  const DeviceModel& model = model_of(device);
  const std::lock_guard lock(mutex);
  const auto found = opted_in.find({request.kernel, device});
  const bool has_opted_in = found != opted_in.end();
  require(request.dynamic_shared <= (has_opted_in ? found->second : model.shared), kInvalidValue,
          "more dynamic shared memory than the kernel is allowed");
  return has_opted_in ? model.opt_in_shared : model.shared;
}

bool fits(Dim3 size, Dim3 limit) {
  return std::min({size.x, size.y, size.z}) > 0 && size.x <= limit.x && size.y <= limit.y &&
         size.z <= limit.z;
}

void check_sizes(const Launch& request) {
  const Dim3 grid = request.grid;
  const Dim3 block = request.block;
  require(fits(grid, kPlatform.max_grid), kInvalidConfiguration, "the grid is empty or too large");
  const unsigned threads = block.x * block.y * block.z;
  require(fits(block, kPlatform.max_block) && threads <= kMaxBlockThreads, kInvalidConfiguration,
          "the block is empty or too large");
  require(threads <= launch_bound(request.kernel), kLaunchOutOfResources,
          "the block is larger than the kernel's launch bounds");
  const uint64_t longest = std::max(
      {uint64_t{grid.x} * block.x, uint64_t{grid.y} * block.y, uint64_t{grid.z} * block.z});
  require(kPlatform.vendor != Vendor::hip || longest <= UINT32_MAX, kInvalidConfiguration,
          "the grid has 2^32 threads or more along one dimension");
}

/// A launch's parameters, copied as the call returns.
class Parameters {
 public:
  explicit Parameters(const Launch& request) {
    size_t bytes = 0;
    for (size_t i = 0; request.sizes[i] != 0; ++i) {
      const auto* first = static_cast<const std::byte*>(request.parameters[i]);
      values_.emplace_back(first, first + request.sizes[i]);
      bytes += request.sizes[i];
    }
    require(bytes <= kPlatform.max_parameter_bytes, kInvalidValue, "the parameters are too large");
  }

  std::vector<void*> addresses() {
    std::vector<void*> all;
    for (std::vector<std::byte>& value : values_) {
      all.push_back(value.data());
    }
    return all;
  }

 private:
  std::vector<std::vector<std::byte>> values_;
};

void check_and_enqueue(const Launch& request, Stream* stream, int device) {
  require(device == current_device(), kInvalidHandle, "the stream is not the current device's");
  check_sizes(request);
  enqueue(stream,
          [queued = request, parameters = Parameters(request), reach = Grants::reach(device),
           limit = shared_limit(request, device), device]() mutable {
            const std::vector<void*> addresses = parameters.addresses();
            queued.parameters = addresses.data();
            const Access access(std::move(reach));
            run_grid(queued, model_of(device).warp_size, limit);
          });
}

}  // namespace

Error launch(const Launch& request, Stream* stream) {
  return runtime_call([&] {
    const int device = device_of(stream);
    try {
      check_and_enqueue(request, stream, device);
    } catch (const Fault& fault) {
      throw Fault{fault.error, name_of(request.kernel) + ": " + fault.what};
    }
  });
}

Error allow_dynamic_shared(KernelAddress kernel, int bytes) {
  return runtime_call([&] {
    require(bytes >= 0 && static_cast<size_t>(bytes) <= model_of(current_device()).opt_in_shared,
            kInvalidValue, "the device has not that much shared memory for a block");
    const std::lock_guard lock(mutex);
    opted_in[{kernel, current_device()}] = bytes;
  });
}

}  // namespace emulator
