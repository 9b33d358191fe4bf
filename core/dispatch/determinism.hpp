// How use_deterministic_algorithms changes the choice of a route.
#pragma once

#include "dispatch/job.hpp"

namespace tenon::detail {

/// Whether a kernel that is not deterministic has to be passed over now. That counts as a decline,
/// so that no route is remembered as having failed.
bool passes_over_nondeterministic();

inline bool is_passed_over(const TenonKernel& kernel) {
  return (kernel.flags & TENON_KERNEL_NONDETERMINISTIC) != 0 && passes_over_nondeterministic();
}

/// Whether the job's op has a kernel that the mode rules out.
bool avoids_a_kernel(const Job& job);

/// Under `warn_only`: tries `run` with the kernels that were passed over, and warns if it works.
bool run_with_warning(const Job& job, bool (*run)(const Job&));

}  // namespace tenon::detail
