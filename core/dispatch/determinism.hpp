// How use_deterministic_algorithms and the matmul precision change the choice of a route.
#pragma once

#include "dispatch/job.hpp"

namespace tenon::detail {

/// The flags of kernels that the program's settings can rule out.
inline constexpr uint32_t kNeedsConsent =
    TENON_KERNEL_NONDETERMINISTIC | TENON_KERNEL_REDUCED_PRECISION;

bool lacks_consent(const TenonKernel& kernel);

/// Whether the settings rule the kernel out now. That counts as a decline, so that no route is
/// remembered as having failed.
inline bool is_passed_over(const TenonKernel& kernel) {
  return (kernel.flags & kNeedsConsent) != 0 && lacks_consent(kernel);
}

/// Whether the job's op has a kernel that the mode rules out.
bool avoids_a_kernel(const Job& job);

/// Under `warn_only`: tries `run` with the kernels that were passed over, and warns if it works.
bool run_with_warning(const Job& job, bool (*run)(const Job&));

}  // namespace tenon::detail
