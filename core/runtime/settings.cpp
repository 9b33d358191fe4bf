#include "runtime/settings.hpp"

#include <fmt/ranges.h>
#include <sched.h>
#include <tenon/plugin.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <tenon/device.hpp>

#include "runtime/fail.hpp"

namespace tenon {
namespace detail {
namespace {

constexpr int kMaxThreads = 4096;

/// The position of the variable's value among `choices`.
int choice(const char* variable, std::initializer_list<std::string_view> choices, int otherwise) {
  const std::optional<std::string> value = environment(variable);
  if (!value) {
    return otherwise;
  }
  const auto* found = std::ranges::find(choices, *value);
  if (found == choices.end()) {
    fail<SetupError>("{}={}: expected one of {}", variable, *value,
                     fmt::to_string(fmt::join(choices, ", ")));
  }
  return static_cast<int>(found - choices.begin());
}

int initial_thread_count() {
  if (const std::optional<std::string> value = environment("TENON_NUM_THREADS")) {
    const int count = parse_count(*value).value_or(0);
    if (count < 1 || count > kMaxThreads) {
      fail<SetupError>("TENON_NUM_THREADS={}: expected a number from 1 to {}", *value, kMaxThreads);
    }
    return count;
  }
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

}  // namespace

std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') {
    return std::nullopt;
  }
  return value;
}

std::optional<int> parse_count(std::string_view text) {
  int count = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
  if (error != std::errc() || end != text.end() || text.starts_with('-')) {
    return std::nullopt;
  }
  return count;
}

Settings& settings() {
  static Settings values{
      .log_level =
          choice("TENON_LOG", {"debug", "info", "warn", "error", "off"}, TENON_LOG_WARNING),
      .thread_count = initial_thread_count(),
      .fallback = static_cast<FallbackPolicy>(choice("TENON_FALLBACK", {"allow", "warn", "error"},
                                                     static_cast<int>(FallbackPolicy::warn))),
      .validation = static_cast<Validation>(choice("TENON_VALIDATE", {"0", "1", "calls"}, 0)),
  };
  return values;
}

}  // namespace detail

int get_num_threads() { return detail::settings().thread_count.load(std::memory_order_relaxed); }

void set_num_threads(int count) {
  if (count < 1 || count > detail::kMaxThreads) {
    detail::fail("set_num_threads: expected 1 to {} threads, not {}", detail::kMaxThreads, count);
  }
  detail::settings().thread_count = count;
}

FallbackPolicy fallback_policy() { return detail::settings().fallback; }

void set_fallback_policy(FallbackPolicy policy) { detail::settings().fallback = policy; }

}  // namespace tenon
