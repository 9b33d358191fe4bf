// The host's promises in <tenon/extensions/compile.h>, checked.
#pragma once

#include <span>
#include <string>

#include "schedule/schedule.hpp"

namespace tenon::detail {

/// Empty if the kernel is well formed, keeps every promise and is within the target's limits.
/// Otherwise, the first that it breaks. `arrays` are its schedule's. It visits every element that
/// a step reads or writes in an output, so it is for tests.
std::string broken_promise(const FusedKernel& kernel, std::span<const Formula::Array> arrays,
                           const Target& target);

}  // namespace tenon::detail
