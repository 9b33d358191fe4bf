#include "validation/stand_in.hpp"

#include <algorithm>
#include <cstring>

#include "validation/tables.hpp"

namespace tenon::detail::validation {
namespace {

constexpr int64_t kGuardBytes = 4096;
/// The host holds three copies of each operand.
constexpr int64_t kMostBytes = int64_t{256} << 20;

void check_size(uint64_t bytes) {
  if (bytes > kMostBytes + 4 * kGuardBytes) {
    throw CannotRehearse{fmt::format("an operand spans more than {} MiB", kMostBytes >> 20)};
  }
}

void transfer(const KernelCall& launch, const std::function<TenonStatus()>& function) {
  const Status status = ask(launch.ledger.plugin, function);
  if (!launch.wait_for_earlier_work() || !status.ok()) {
    throw CannotRehearse{"a copy between the host and the device failed. " + status.message};
  }
}

}  // namespace

Image Image::read(const KernelCall& launch, void* buffer, Range range) {
  check_size(range.size());
  Image image{range, std::vector<unsigned char>(range.size())};
  transfer(launch, [&] {
    return launch.ledger.plugin.allocator.download(launch.call.device, launch.call.stream,
                                                   image.bytes.data(), buffer, range.begin,
                                                   range.size());
  });
  return image;
}

std::optional<int64_t> Image::difference(const Image& other, Range part) const {
  const unsigned char* first = at(part.begin);
  if (part.size() <= 0 || std::memcmp(first, other.at(part.begin), part.size()) == 0) {
    return std::nullopt;
  }
  return part.begin + (std::mismatch(first, at(part.end), other.at(part.begin)).first - first);
}

StandIn::StandIn(const KernelCall& launch, const TenonTensor& original)
    : tensor(original), launch_(launch) {
  const Range extent = extent_of(original).value_or(Range());
  check_size(extent.size());
  window_ = {extent.begin - kGuardBytes, extent.end + kGuardBytes};
  std::unique_lock lock(launch.ledger.mutex);
  const auto memory = launch.ledger.buffer(launch.call.device, original.dl.data, "an output");
  lock.unlock();
  if (memory && memory->form) {
    window_ = {std::max<int64_t>(window_.begin, 0),
               std::min<int64_t>(window_.end, static_cast<int64_t>(memory->usable_bytes()))};
    // An int64 of -1 fits a device that narrows them.
    guard_byte_ = original.dtype == TENON_INT64 ? 0xff : guard_byte_;
    allocate(memory->bytes, memory->form);
    return;
  }
  // The window starts within one alignment of the buffer's start.
  const auto alignment = static_cast<int64_t>(launch.device->info.alignment);
  shift_ = -(window_.begin & -alignment);
  tensor.dl.byte_offset += shift_;
  allocate(window_.end + shift_, std::nullopt);
}

StandIn::StandIn(const KernelCall& launch, uint64_t bytes) : launch_(launch) {
  check_size(bytes);
  shift_ = std::max(kGuardBytes, static_cast<int64_t>(launch.device->info.alignment));
  window_ = {-kGuardBytes, static_cast<int64_t>(bytes) + kGuardBytes};
  tensor.dl.byte_offset = shift_;
  const int64_t size = window_.end + shift_;
  allocate(size, launch.device->has(TENON_DEVICE_SHAPED_BUFFERS)
                     ? std::optional(BufferForm{kUInt8, {size}})
                     : std::nullopt);
}

void StandIn::allocate(uint64_t bytes, const std::optional<BufferForm>& form) {
  const TenonDeviceInfo& info = launch_.device->info;
  TenonAllocation request{.struct_size = sizeof request,
                          .bytes = (bytes + info.alignment - 1) / info.alignment * info.alignment,
                          .alignment = info.alignment};
  if (form) {
    request.dtype = static_cast<uint32_t>(form->dtype);
    request.rank = static_cast<uint32_t>(form->shape.size());
    request.shape = form->shape.data();
  }
  if (request.bytes > info.max_allocation ||
      !validation::allocate(launch_.ledger, launch_.call.device, &request, &tensor.dl.data).ok()) {
    throw CannotRehearse{"the device has no room for a second copy of what the kernel writes"};
  }
  tensor.buffer_bytes = request.bytes;
}

StandIn::~StandIn() {
  serve_host(launch_.ledger.plugin, "release",
             [&] { release(launch_.ledger, launch_.call.device, tensor.dl.data); });
}

Image StandIn::guards() const {
  return {window_, std::vector<unsigned char>(window_.size(), guard_byte_)};
}

TenonStatus StandIn::upload(const Image& image) const {
  return launch_.ledger.plugin.allocator.upload(launch_.call.device, launch_.call.stream,
                                                tensor.dl.data, window_.begin + shift_,
                                                image.bytes.data(), window_.size());
}

void StandIn::write(const Image& image) const {
  transfer(launch_, [&] { return upload(image); });
}

Status StandIn::queue_guards() {
  queued_ = guards();
  return ask(launch_.ledger.plugin, [&] { return upload(queued_); });
}

Image StandIn::read() const {
  Image image =
      Image::read(launch_, tensor.dl.data, {window_.begin + shift_, window_.end + shift_});
  image.range = window_;
  return image;
}

}  // namespace tenon::detail::validation
