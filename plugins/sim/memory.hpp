// Device memory. A handle is an address that faults; the bytes are elsewhere.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <unordered_map>

namespace tenon::sim {

inline constexpr uint64_t kAlignment = 256;

class Buffer {
 public:
  explicit Buffer(uint64_t bytes);
  ~Buffer();
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  /// For queued work. Throws if the host has released the buffer too early (ALLOC-4).
  std::byte* bytes() const;

 private:
  friend class Memory;

  uint64_t size_;
  void* handle_;
  std::byte* bytes_;
  std::atomic<bool> released_ = false;
};

class Memory {
 public:
  explicit Memory(uint64_t total) : total_(total) {}

  void* allocate(uint64_t bytes);
  void release(void* handle);
  /// Throws unless the handle is this device's, and its buffer holds the bytes from `begin` to
  /// `end`.
  std::shared_ptr<const Buffer> find(void* handle, int64_t begin, int64_t end);

  uint64_t total() const { return total_; }
  uint64_t available();

 private:
  const uint64_t total_;
  std::mutex mutex_;
  uint64_t used_ = 0;
  std::unordered_map<void*, std::shared_ptr<Buffer>> buffers_;
};

}  // namespace tenon::sim
