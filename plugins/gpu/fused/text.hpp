// Source text from patterns. The oldest HIP's standard library has no <format>.
#pragma once

#include <string>
#include <string_view>
#include <type_traits>

namespace tenon::gpu {

/// The pattern, with `$0` to `$9` replaced by the strings or integers that follow it.
template <class... Parts>
std::string filled(std::string_view pattern, const Parts&... parts) {
  [[maybe_unused]] const auto as_text = []<class Part>(const Part& part) {
    if constexpr (std::is_integral_v<Part>) {
      return std::to_string(part);
    } else {
      return std::string(part);
    }
  };
  const std::string texts[] = {as_text(parts)..., ""};
  std::string result;
  for (size_t i = 0; i < pattern.size(); ++i) {
    if (pattern[i] == '$') {
      result += texts[pattern[++i] - '0'];
    } else {
      result += pattern[i];
    }
  }
  return result;
}

}  // namespace tenon::gpu
