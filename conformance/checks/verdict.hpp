// How a check ends, other than by passing.
#pragma once

#include <string>

#include "cases/case.hpp"
#include "runtime/fail.hpp"

namespace tenon::conformance {

/// Thrown. It is no std::exception, so that handlers of core's errors leave it alone.
struct Verdict {
  Outcome outcome;
  std::string message;
  bool intermittent = false;
  /// Lines that describe a call which is not an op's.
  std::string operands;
};

template <class... Args>
[[noreturn]] void reject(fmt::format_string<const Args&...> format, const Args&... arguments) {
  throw Verdict{Outcome::failed, fmt::vformat(format.get(), fmt::make_format_args(arguments...))};
}

[[noreturn]] inline void inapplicable(std::string why) {
  throw Verdict{Outcome::inapplicable, std::move(why)};
}

}  // namespace tenon::conformance
