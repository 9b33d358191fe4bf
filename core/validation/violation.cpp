#include "validation/violation.hpp"

#include <mutex>
#include <utility>

#include "runtime/host_services.hpp"
#include "runtime/log.hpp"
#include "validation/validation.hpp"

namespace tenon::detail::validation {
namespace {

struct FirstViolation {
  std::mutex mutex;
  std::string text;
};

/// Never destroyed: plugins are called while the process exits.
FirstViolation& first_violation() {
  static auto* const instance = new FirstViolation;
  return *instance;
}

/// In a `catch` block.
std::string what_was_caught(const Plugin& plugin, std::string_view function) {
  try {
    throw;
  } catch (const Violation& violation) {
    const std::string culprit = violation.by_host     ? "the host"
                                : plugin.name.empty() ? "a plugin"
                                                      : "the plugin " + plugin.name;
    std::string text = fmt::format("TENON_VALIDATE: {} broke {} in `{}`: {}", culprit,
                                   violation.rule, function, violation.what);
    FirstViolation& first = first_violation();
    const std::scoped_lock lock(first.mutex);
    if (!violation.by_host && first.text.empty()) {
      first.text = text;
    }
    return text;
  } catch (const std::exception& error) {
    return fmt::format("TENON_VALIDATE: cannot check `{}`: {}", function, error.what());
  }
}

}  // namespace

TenonStatus Status::hand_on() const {
  return ok() ? TENON_OK : host_services.fail(code, message.c_str());
}

void tell(const std::function<void()>& function) {
  try {
    function();
  } catch (const std::exception& error) {
    plugin_broke("ABI-3", "it let an exception out: {}", error.what());
  } catch (...) {
    plugin_broke("ABI-3", "it let an exception out");
  }
}

Status ask(const Plugin& plugin, const std::function<TenonStatus()>& function, Answer answer) {
  take_message(TENON_OK);  // An earlier call's is not this one's.
  TenonStatus code = TENON_OK;
  tell([&] { code = function(); });
  Status status{code, take_message(code)};
  if (code == TENON_NOT_READY && answer != Answer::not_ready) {
    plugin_broke("ABI-3", "it returned TENON_NOT_READY, which only a query may");
  }
  if (code == TENON_DECLINED && answer < Answer::declined) {
    plugin_broke("ABI-3", "it returned TENON_DECLINED, and no other route can stand in here");
  }
  if (code < 0 || (code > TENON_DOES_NOT_FIT && plugin.abi_minor <= TENON_ABI_MINOR)) {
    plugin_broke("ABI-3", "it returned {}, which is no TenonStatus", code);
  }
  if (status.ok() || code == TENON_NOT_READY || !status.message.empty()) {
    return status;
  }
  if (code != TENON_DECLINED) {
    plugin_broke("ABI-3", "it returned the status {} without a message from `host->fail`", code);
  }
  if (answer == Answer::declined_with_reason) {
    plugin_broke("KERNEL-6", "it declined without a reason from `host->fail`");
  }
  return status;
}

TenonStatus answer_host(const Plugin& plugin, std::string_view function,
                        const std::function<Status()>& body) noexcept {
  try {
    return body().hand_on();
  } catch (...) {
    return Status{TENON_FAILED, what_was_caught(plugin, function)}.hand_on();
  }
}

void serve_host(const Plugin& plugin, std::string_view function,
                const std::function<void()>& body) noexcept {
  try {
    body();
  } catch (...) {
    log_line(TENON_LOG_ERROR, what_was_caught(plugin, function));
  }
}

}  // namespace tenon::detail::validation

std::string tenon::detail::take_plugin_violation() {
  validation::FirstViolation& first = validation::first_violation();
  const std::scoped_lock lock(first.mutex);
  return std::exchange(first.text, {});
}
