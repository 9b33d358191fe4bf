// What the environment asks of this process: TENON_PROFILE, TENON_COMPARE, and `tenon run`.
#pragma once

#include "observe/comparison.hpp"

namespace tenon::detail {

/// The first call, in each process, reads the variables. If one makes no sense, it and all later
/// ones throw SetupError.
void start_session();

/// Null unless TENON_COMPARE is on.
Comparison* session_comparison();

/// Waits for the device's times, writes the trace and prints the summaries. It runs when the
/// process exits; one that leaves with _exit has to call it.
void finish_session() noexcept;

}  // namespace tenon::detail
