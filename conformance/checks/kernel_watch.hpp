// Which of the selected plugin's kernels a call through core reaches.
#pragma once

#include <cstdint>

namespace tenon::conformance {

/// Puts a recorder in front of each kernel entry. Call it before the device is opened.
void watch_kernels();

/// Sees the kernels that this thread runs during its life.
struct KernelWatch {
  explicit KernelWatch(uint32_t watched_op);
  ~KernelWatch();
  KernelWatch(const KernelWatch&) = delete;
  KernelWatch& operator=(const KernelWatch&) = delete;

  const uint32_t op;
  bool any_ran = false;
  bool own_ran = false;
  bool own_declined = false;
};

}  // namespace tenon::conformance
