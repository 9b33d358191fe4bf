#include "runner/text.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>

#include "runtime/dtypes.hpp"

namespace tenon::conformance {
namespace {

/// The length of the printable character that the text starts with, or 0.
size_t printable_length(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  const auto length = static_cast<size_t>(std::countl_one(lead));
  if (length == 0) {
    return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  }
  if (length == 1 || length > std::min<size_t>(4, text.size())) {
    return 0;
  }
  uint32_t code = lead & (0x7f >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) {
      return 0;
    }
    code = code << 6 | (next & 0x3f);
  }
  // Below these lie the C1 controls and the overlong forms.
  constexpr uint32_t lowest[] = {0, 0, 0xa0, 0x800, 0x10000};
  const bool valid = code >= lowest[length] && code <= 0x10ffff && code >> 11 != 0xd800 >> 11;
  // XML forbids the first two. The others break lines, or turn round the text that follows.
  const bool harmful = code == 0xfffe || code == 0xffff || (code >= 0x2028 && code <= 0x202e) ||
                       (code >= 0x2066 && code <= 0x2069);
  return valid && !harmful ? length : 0;
}

std::string escape_unprintable(std::string_view text, bool keep_lines) {
  std::string shown;
  while (!text.empty()) {
    const size_t length = keep_lines && text[0] == '\n' ? 1 : printable_length(text);
    if (length > 0) {
      shown += text.substr(0, length);
    } else {
      shown += fmt::format("\\x{:02x}", static_cast<uint8_t>(text[0]));
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return shown;
}

}  // namespace

std::string printable(std::string_view text) { return escape_unprintable(text, false); }

std::string printable_lines(std::string_view text) { return escape_unprintable(text, true); }

std::string markup_escaped(std::string_view text) {
  std::string escaped;
  for (const char c : printable_lines(text)) {
    switch (c) {
      case '&':
        escaped += "&amp;";
        break;
      case '<':
        escaped += "&lt;";
        break;
      case '>':
        escaped += "&gt;";
        break;
      case '"':
        escaped += "&quot;";
        break;
      case '\'':
        escaped += "&#39;";
        break;
      default:
        escaped += c;
    }
  }
  return escaped;
}

std::string in_tag(std::string_view name, std::string_view text) {
  return fmt::format("<{0}>{1}</{0}>", name, markup_escaped(text));
}

std::string indented(std::string_view text) {
  std::string lines;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    lines += fmt::format("  {}\n", line);
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
  return lines;
}

std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string shell_quoted(std::string_view word) {
  const auto is_plain = [](char c) {
    return std::isalnum(static_cast<uint8_t>(c)) != 0 ||
           std::string_view("_-+./:,").find(c) != std::string_view::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) {
    return std::string(word);
  }
  std::string quoted = "'";
  for (const char c : word) {
    quoted += c == '\'' ? "'\\''" : std::string(1, c);
  }
  return quoted + "'";
}

std::string dtype_summary(TenonDTypes dtypes) {
  if (dtypes == detail::dtypes::all) {
    return "all";
  }
  std::vector<std::string> parts;
  const auto add = [&](TenonDTypes group, const char* name) {
    if ((dtypes & group) != 0) {
      parts.push_back((dtypes & group) == group ? name : detail::dtype_names(dtypes & group));
    }
  };
  add(detail::set_of(kBool), "bool");
  add(detail::dtypes::integer, "integers");
  add(detail::dtypes::floating, "floats");
  return fmt::to_string(fmt::join(parts, ", "));
}

std::string wrapped(const std::vector<std::string>& words, size_t column) {
  constexpr size_t kWidth = 100;
  std::string text;
  size_t used = column;
  for (const std::string& word : words) {
    if (!text.empty()) {
      const bool fits = used + 1 + word.size() <= kWidth;
      text += fits ? " " : "\n" + std::string(column, ' ');
      used = fits ? used + 1 : column;
    }
    text += word;
    used += word.size();
  }
  return text;
}

}  // namespace tenon::conformance
