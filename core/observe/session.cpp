#include "observe/session.hpp"

#include <pthread.h>

#include <cstdlib>
#include <mutex>

#include "observe/activity.hpp"
#include "observe/costs.hpp"
#include "observe/ledger.hpp"
#include "observe/profile.hpp"
#include "runtime/log.hpp"
#include "runtime/settings.hpp"

namespace tenon::detail {
namespace {

/// Never destroyed: other threads may still run ops while the process exits.
struct Session {
  std::mutex mutex;
  std::atomic<bool> started = false;
  std::exception_ptr refusal;
  /// A forked child keeps its parent's, which it must neither use nor finish.
  const Session* parent = nullptr;

  /// Exit handlers run in reverse order, so this one runs before the device's own.
  DeviceClock clock{[] { std::atexit(finish_session); }};
  std::unique_ptr<Comparison> comparison;
  std::atomic<bool> compares = false;
  std::shared_ptr<Profile> profile;
  /// They stay after they are silenced, for the clock's last marks.
  std::vector<std::pair<std::shared_ptr<Listener>, HookHandle>> listeners;
  bool finished = false;

  void add(const std::shared_ptr<Listener>& listener) {
    listeners.emplace_back(listener, add_listener(listener));
  }

  void open() {
    if (const std::optional<std::string> backend = environment("TENON_COMPARE")) {
      comparison = std::make_unique<Comparison>(*backend);
    }
    if (const std::optional<std::string> path = environment("TENON_PROFILE")) {
      add(profile = std::make_shared<Profile>(*path, clock));
    }
    if (const std::optional<std::string> folder = environment(kLedgerVariable)) {
      if (const std::shared_ptr<Listener> costs = count_costs(*folder, clock)) {
        add(costs);
      }
    }
    compares = comparison != nullptr;
    if (compares || !listeners.empty()) {
      std::atexit(finish_session);
    }
    // The reason that made the first call come here stays only for comparing.
    count_reasons_to_observe(compares ? 0 : -1);
  }

  void silence() {
    for (const auto& [listener, handle] : listeners) {
      listener->silenced = true;
      handle.remove();
    }
    if (compares.exchange(false)) {
      count_reasons_to_observe(-1);
    }
  }
};

void restart_in_child();

Session* current = [] {
  count_reasons_to_observe(1);
  guard_listeners_against_forks();
  guard_ranges_against_forks();
  pthread_atfork(nullptr, nullptr, restart_in_child);
  return new Session;
}();

void restart_in_child() {
  forget_thread_numbers();
  Session* const parent = std::exchange(current, new Session);
  current->parent = parent;
  if (parent->started) {
    parent->silence();
    count_reasons_to_observe(1);
  }
}

}  // namespace

void start_session() {
  Session& session = *current;
  if (session.started.load(std::memory_order_acquire)) {
    return;
  }
  const std::scoped_lock lock(session.mutex);
  if (session.refusal) {
    std::rethrow_exception(session.refusal);
  }
  try {
    if (!session.started) {
      session.open();
    }
  } catch (const SetupError&) {
    session.refusal = std::current_exception();
    throw;
  }
  session.started = true;
}

Comparison* session_comparison() { return current->compares ? current->comparison.get() : nullptr; }

void finish_session() noexcept {
  Session& session = *current;
  try {
    const std::scoped_lock lock(session.mutex);
    if (!session.started || std::exchange(session.finished, true)) {
      return;
    }
    session.silence();
    session.clock.finish();
    if (session.comparison) {
      session.comparison->print_summary();
    }
    if (session.profile) {
      session.profile->finish();
    }
  } catch (const std::exception& error) {
    log_line(TENON_LOG_ERROR, fmt::format("at exit: {}", error.what()));
  }
}

}  // namespace tenon::detail
