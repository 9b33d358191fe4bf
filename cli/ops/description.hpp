// What `tenon ops --describe` prints.
#pragma once

#include <string>

#include "language.hpp"

namespace tenon::cli {

/// Loads no plugin but the oracle, which it makes the selected backend. Throws SetupError.
std::string describe_op(const std::string& name, Language language);

}  // namespace tenon::cli
