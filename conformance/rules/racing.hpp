#pragma once

#include <future>
#include <vector>

#include "checks/verdict.hpp"

namespace tenon::conformance {

/// Waits for threads that race on purpose. What one of them finds may not show in every run.
inline void join_racing(std::vector<std::future<void>>& threads) {
  try {
    for (std::future<void>& thread : threads) {
      thread.get();
    }
  } catch (Verdict& verdict) {
    verdict.intermittent = true;
    throw;
  }
}

}  // namespace tenon::conformance
