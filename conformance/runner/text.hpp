// Text for terminals, shells and markup.
#pragma once

#include <tenon/plugin.h>

#include <string>
#include <string_view>
#include <vector>

namespace tenon::conformance {

/// Escapes control characters and bytes that are not UTF-8, so that a plugin's text stays text.
std::string printable(std::string_view text);

/// As text or as an attribute's value, in HTML or XML. Line feeds stay.
std::string markup_escaped(std::string_view text);

/// "<b>text</b>", with the text escaped.
std::string in_tag(std::string_view name, std::string_view text);

/// printable(), but line feeds stay.
std::string printable_lines(std::string_view text);

/// Puts two spaces before each line, and ends the last one.
std::string indented(std::string_view text);

/// "1 case", "2 cases"
std::string counted(int64_t count, std::string_view noun);

/// As one word of a POSIX shell.
std::string shell_quoted(std::string_view word);

/// "all", "floats", "bool, integers, float32"
std::string dtype_summary(TenonDTypes dtypes);

/// Joins words into lines of up to 100 columns. The text starts at, and is indented to, `column`.
std::string wrapped(const std::vector<std::string>& words, size_t column);

}  // namespace tenon::conformance
