// Source for a kernel that is still to be written, as a project from `tenon new` takes it.
#pragma once

#include <string>

#include "dispatch/op.hpp"
#include "language.hpp"

namespace tenon::cli {

/// A function that names the operands and attributes, and then fails as not written.
std::string kernel_skeleton(const detail::Op& op, Language language);

/// Its entry in the kernel table.
std::string entry_skeleton(const detail::Op& op, Language language);

}  // namespace tenon::cli
