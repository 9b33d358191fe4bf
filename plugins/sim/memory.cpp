#include "memory.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <tenon/sdk/status.hpp>

namespace tenon::sim {

using sdk::Failure;

Buffer::Buffer(uint64_t bytes)
    : size_(bytes),
      handle_(mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0)),
      bytes_(static_cast<std::byte*>(handle_ == MAP_FAILED ? nullptr : std::malloc(bytes))) {
  if (bytes_ == nullptr) {
    if (handle_ != MAP_FAILED) {
      munmap(handle_, size_);
    }
    throw std::bad_alloc();
  }
  // The host's fresh pages are zero, which would hide a read of memory that was never written.
  std::memset(bytes_, 0xff, std::min<uint64_t>(bytes, 2 << 20));
}

Buffer::~Buffer() {
  munmap(handle_, size_);
  std::free(bytes_);
}

std::byte* Buffer::bytes() const {
  if (released_) {
    throw Failure(TENON_FAILED, "a buffer was released before this work could use it");
  }
  return bytes_;
}

void* Memory::allocate(uint64_t bytes) {
  const std::scoped_lock lock(mutex_);
  if (bytes > total_ - used_) {
    throw Failure(TENON_OUT_OF_MEMORY,
                  "the device's memory is full; the option sim.memory sets its size");
  }
  const auto buffer = std::make_shared<Buffer>(bytes);
  buffers_.emplace(buffer->handle_, buffer);
  used_ += bytes;
  return buffer->handle_;
}

void Memory::release(void* handle) {
  const std::scoped_lock lock(mutex_);
  if (const auto node = buffers_.extract(handle)) {
    node.mapped()->released_ = true;
    used_ -= node.mapped()->size_;
  } else {
    sdk::host->log(TENON_LOG_ERROR, "sim: asked to release a buffer that is not this device's");
  }
}

std::shared_ptr<const Buffer> Memory::find(void* handle, int64_t begin, int64_t end) {
  const std::scoped_lock lock(mutex_);
  const auto found = buffers_.find(handle);
  if (found == buffers_.end()) {
    throw Failure(TENON_FAILED, "the buffer was released, or is another device's");
  }
  if (begin < 0 || static_cast<uint64_t>(end) > found->second->size_) {
    throw Failure(TENON_FAILED, "bytes " + std::to_string(begin) + " to " + std::to_string(end) +
                                    " are outside a buffer of " +
                                    std::to_string(found->second->size_));
  }
  return found->second;
}

uint64_t Memory::available() {
  const std::scoped_lock lock(mutex_);
  return total_ - used_;
}

}  // namespace tenon::sim
