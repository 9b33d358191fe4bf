#pragma once

#include <string_view>

namespace tenon::detail {

/// Whether TENON_LOG admits `level`, a TENON_LOG_* value.
bool logs(int level);

/// Writes one line to standard error, if it does.
void log_line(int level, std::string_view message);

}  // namespace tenon::detail
