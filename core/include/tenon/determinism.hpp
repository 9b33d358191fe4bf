// Which kernels the program accepts.
#pragma once

#include <string_view>

namespace tenon {

/// For the whole process: passes over every kernel that declares TENON_KERNEL_NONDETERMINISTIC.
/// Such a call takes the next route: another kernel, the decomposition, or the host. Where the
/// fallback policy forbids that, it is an error that names the op.
///
/// With `warn_only`, a call that has no deterministic route on its device uses the kernel after
/// all, and logs a warning once per op and backend.
void use_deterministic_algorithms(bool mode, bool warn_only = false);

bool are_deterministic_algorithms_enabled();
bool is_deterministic_algorithms_warn_only_enabled();

/// For the whole process. "high" and "medium" admit kernels that declare
/// TENON_KERNEL_REDUCED_PRECISION, in convolution and attention too. It starts at "highest".
void set_float32_matmul_precision(std::string_view precision);
std::string_view get_float32_matmul_precision();

}  // namespace tenon
