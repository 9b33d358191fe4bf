#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tenon_cpu {

inline void append(std::string& text, std::string_view piece) { text += piece; }
inline void append(std::string& text, int64_t number) { text += std::to_string(number); }

// Strings and integers, one after the other.
template <class... Pieces>
std::string join(const Pieces&... pieces) {
  std::string text;
  (append(text, pieces), ...);
  return text;
}

}  // namespace tenon_cpu
