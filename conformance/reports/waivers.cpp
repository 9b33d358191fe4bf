#include "reports/waivers.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <optional>

#include "reports/files.hpp"
#include "runner/text.hpp"
#include "runtime/fail.hpp"

namespace tenon::conformance {
namespace {

constexpr std::string_view kVersion = "1";
/// A tab, a no-break space, and a byte order mark, which joining files leaves on any line.
constexpr std::string_view kBlanks[] = {"\t", "\xc2\xa0", "\xef\xbb\xbf"};

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(' '), text.size()));
  return text.substr(0, text.find_last_not_of(' ') + 1);
}

/// Takes the first line off the text, whether it ends in LF, CRLF or CR.
std::string take_line(std::string_view& text) {
  std::string line(text.substr(0, text.find_first_of("\r\n")));
  text.remove_prefix(line.size());
  text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<size_t>(text.size(), 1));
  return line;
}

/// Throws Error with the cause.
std::optional<Waiver> parse_line(std::string_view written, int number) {
  std::string line;
  while (!written.empty()) {
    const auto* blank = std::ranges::find_if(
        kBlanks, [&](std::string_view known) { return written.starts_with(known); });
    line += blank != std::end(kBlanks) ? ' ' : written.front();
    written.remove_prefix(blank != std::end(kBlanks) ? blank->size() : 1);
  }
  // A reason may cite "bug #12".
  line.erase(std::min((line + ' ').find(" # "), line.size()));
  const std::string_view text = trimmed(line);
  if (text.empty() || text.starts_with('#')) {
    return std::nullopt;
  }
  const std::string_view pattern = text.substr(0, text.find(' '));
  const std::string_view reason = trimmed(text.substr(pattern.size()));
  if (pattern == "version") {
    if (reason != kVersion) {
      detail::fail("this release reads waivers of version {}, not \"{}\"", kVersion, reason);
    }
    return std::nullopt;
  }
  const auto is_allowed = [](char c) {
    return std::isalnum(static_cast<uint8_t>(c)) != 0 || c == '_' || c == '.' || c == '*' ||
           c == '?';
  };
  if (!std::ranges::all_of(pattern, is_allowed) || pattern.find_first_of(".*") == pattern.npos) {
    detail::fail(
        "\"{}\" is no pattern of cases. Expected one such as kernel.add.float32.*, then a space "
        "and a reason",
        printable(pattern));
  }
  if (reason.empty()) {
    detail::fail("{} has no reason. Give one after it, on the same line", pattern);
  }
  return Waiver{std::string(pattern), printable(reason), number};
}

}  // namespace

bool Waiver::matches(const std::string& name) const {
  return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

std::vector<Waiver> read_waivers(const std::string& path) {
  const std::string contents = read_whole_file(path, 16);
  if (contents.find('\0') != std::string::npos) {
    detail::fail<SetupError>("{}: it is UTF-16, or no text at all. Save it as UTF-8.", path);
  }
  std::string_view rest = contents;
  std::vector<Waiver> waivers;
  for (int number = 1; !rest.empty(); ++number) {
    try {
      if (std::optional<Waiver> waiver = parse_line(take_line(rest), number)) {
        waivers.push_back(std::move(*waiver));
      }
    } catch (const Error& error) {
      detail::fail<SetupError>("{}, line {}: {}.", path, number, error.what());
    }
  }
  return waivers;
}

}  // namespace tenon::conformance
