// Text for terminals and shells.
#pragma once

#include <tenon/plugin.h>

#include <string>
#include <string_view>
#include <vector>

namespace tenon::conformance {

/// Escapes control characters and bytes that are not UTF-8, so that a plugin's text stays text.
std::string printable(std::string_view text);

/// As one word of a POSIX shell.
std::string shell_quoted(std::string_view word);

/// "all", "floats", "bool, integers, float32"
std::string dtype_summary(TenonDTypes dtypes);

/// Joins words into lines of up to 100 columns. The text starts at, and is indented to, `column`.
std::string wrapped(const std::vector<std::string>& words, size_t column);

}  // namespace tenon::conformance
