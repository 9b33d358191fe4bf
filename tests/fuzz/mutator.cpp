#include "mutator.hpp"

#include <algorithm>
#include <array>
#include <cctype>

namespace tenon::fuzz {
namespace {

constexpr size_t kLongestInput = 1 << 16;

constexpr std::array kNumbers = {"0",
                                 "1",
                                 "2",
                                 "3",
                                 "-1",
                                 "-2",
                                 "16",
                                 "17",
                                 "255",
                                 "65536",
                                 "2147483647",
                                 "2147483648",
                                 "-2147483648",
                                 "4294967296",
                                 "1099511627776",
                                 "288230376151711744",
                                 "4611686018427387904",
                                 "9223372036854775807",
                                 "-9223372036854775808",
                                 "18446744073709551615",
                                 "0.5",
                                 "1e308",
                                 "1e999"};
constexpr std::array kValues = {"null", "true", "\"\"",        "[]",
                                "{}",   "[[]]", "\"\\u0000\"", "\"$1\""};

struct Span {
  size_t start;
  size_t size;
};

bool is_in_word(char c) { return std::isalnum(static_cast<uint8_t>(c)) != 0 || c == '_'; }
bool is_digit(char c) { return c >= '0' && c <= '9'; }

/// The run of such characters at or after `at`.
Span run_near(const std::string& text, size_t at, bool (*belongs)(char)) {
  auto first = std::find_if(text.begin() + at, text.end(), belongs);
  const auto last = std::find_if_not(first, text.end(), belongs);
  while (first != text.begin() && belongs(first[-1])) {
    --first;
  }
  return {static_cast<size_t>(first - text.begin()), static_cast<size_t>(last - first)};
}

/// From the next opening bracket to its partner.
Span brackets_near(const std::string& text, size_t at) {
  const size_t start = std::min(text.find_first_of("[{(", at), text.size());
  size_t end = start;
  for (int depth = 0; end < text.size() && (depth > 0 || end == start); ++end) {
    const char c = text[end];
    depth += (c == '[' || c == '{' || c == '(') - (c == ']' || c == '}' || c == ')');
  }
  return {start, end - start};
}

}  // namespace

void Mutator::change(std::string& text, const std::string& donor) {
  const size_t at = below(text.size() + 1);
  const size_t from = below(donor.size() + 1);
  const auto put = [&](Span place, const std::string& part) {
    text.replace(place.start, place.size, part);
  };
  const auto borrowed = [&](Span part) { return donor.substr(part.start, part.size); };
  const Span value = brackets_near(text, at);
  const size_t times = size_t{1} << below(15);
  switch (below(14)) {
    case 0:
      return put({at, below(2)}, std::string(1, static_cast<char>(below(256))));
    case 1:
      return put({at, below(8) == 0 ? text.size() : 1 + below(8)}, "");
    case 2:
      return put({at, below(8)}, borrowed({from, 1 + below(32)}));
    case 3:
    case 4:
      return put(run_near(text, at, is_in_word), borrowed(run_near(donor, from, is_in_word)));
    case 5:
      return put(value, borrowed(brackets_near(donor, from)));
    case 6:
      return put(below(2) == 0 ? value : run_near(text, at, is_in_word),
                 kValues[below(kValues.size())]);
    case 7:
      return put({value.start, 0}, text.substr(value.start, value.size) + ',');
    case 8:
      return put(value, std::string(times, '[') + std::string(times, ']'));
    case 9:
    case 10:
      return put(run_near(text, at, is_digit), std::to_string(below(8)));
    default:
      return put(run_near(text, at, is_digit), kNumbers[below(kNumbers.size())]);
  }
}

std::string Mutator::next(const std::vector<std::string>& corpus) {
  std::string text = corpus[below(corpus.size())];
  for (size_t changes = below(2) == 0 ? 1 : 2 + below(4); changes > 0; --changes) {
    change(text, corpus[below(corpus.size())]);
  }
  return text.substr(0, kLongestInput);
}

}  // namespace tenon::fuzz
