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
  /// Those of kInexactKernels that touch a kernel which ran.
  uint32_t inexact = 0;
  /// Whether a kernel, an upload or a synchronisation returned TENON_DOES_NOT_FIT.
  bool met_unfit_value = false;
};

}  // namespace tenon::conformance
