// Broken rules, and the statuses that cross the layer.
#pragma once

#include <functional>
#include <string>

#include "runtime/fail.hpp"
#include "runtime/plugin.hpp"

namespace tenon::detail::validation {

/// With its message, which the next call of the plugin would overwrite.
struct Status {
  TenonStatus code = TENON_OK;
  std::string message;

  bool ok() const { return code == TENON_OK; }
  /// As a function of the ABI returns it.
  TenonStatus hand_on() const;
};

struct Violation {
  bool by_host;
  const char* rule;
  std::string what;
};

/// For a promise in <tenon/plugin.h> that has no number.
inline constexpr const char* kContract = "the contract";

template <class... Args>
[[noreturn]] void host_broke(const char* rule, fmt::format_string<const Args&...> format,
                             const Args&... arguments) {
  throw Violation{true, rule, fmt::format(format, arguments...)};
}

template <class... Args>
[[noreturn]] void plugin_broke(const char* rule, fmt::format_string<const Args&...> format,
                               const Args&... arguments) {
  throw Violation{false, rule, fmt::format(format, arguments...)};
}

/// What a function may return besides TENON_OK and a failure.
enum class Answer : uint8_t { none, not_ready, declined, declined_with_reason };

/// Calls a function of the plugin's, and holds it to ABI-3.
Status ask(const Plugin& plugin, const std::function<TenonStatus()>& function,
           Answer answer = Answer::none);
/// The same for one that returns nothing.
void tell(const std::function<void()>& function);

/// Runs the layer's side of `function`, and gives the host the outcome.
TenonStatus answer_host(const Plugin& plugin, std::string_view function,
                        const std::function<Status()>& body) noexcept;
/// The same where the host takes no status.
void serve_host(const Plugin& plugin, std::string_view function,
                const std::function<void()>& body) noexcept;

}  // namespace tenon::detail::validation
