// Telling listeners of an op or a range.
#pragma once

#include <string>
#include <vector>

#include "observe/listener.hpp"

namespace tenon::detail {

/// An activity, and the listeners that have heard it begin.
class Audience {
 public:
  /// Each keeps the first exception that a listener throws in `thrown`, and logs later ones.
  void begin(std::exception_ptr& thrown);
  void end(bool failed, std::exception_ptr& thrown);
  void routed(const Job& job) const;

  Activity activity;

 private:
  std::vector<std::pair<std::shared_ptr<Listener>, Listener::State>> listeners_;
};

/// A user's range, or a node's turn in backward.
class Range {
 public:
  /// Both throw what a listener throws. `end` must follow a constructor that returned, once.
  Range(std::string name, profiler::Scope scope);
  void end(bool failed);
  /// Logs in place of throwing.
  void end_quietly(bool failed);

  Range(const Range&) = delete;
  Range& operator=(const Range&) = delete;

  const int exceptions_at_begin = std::uncaught_exceptions();

 private:
  std::string name_;
  Audience audience_;
};

/// The names of this thread's open ranges, and then of its ops in progress, outermost first.
std::vector<std::string> enclosing_names();

void guard_ranges_against_forks();

/// In the child of a fork.
void forget_thread_numbers();

}  // namespace tenon::detail
