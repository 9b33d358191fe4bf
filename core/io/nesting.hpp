#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace tenon::io::detail {

/// The first byte at which JSON has more than `deepest` levels, or a NUL, which the parser would
/// take for the end. Copying or comparing parsed values recurses, so this comes before the parser.
inline std::optional<size_t> find_excess_nesting(std::string_view text, int deepest) {
  int64_t depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    i += in_string && c == '\\' ? 1 : 0;
    in_string = in_string != (c == '"');
    depth += in_string ? 0 : (c == '[' || c == '{') - (c == ']' || c == '}');
    if (depth > deepest || c == '\0') {
      return i;
    }
  }
  return std::nullopt;
}

}  // namespace tenon::io::detail
