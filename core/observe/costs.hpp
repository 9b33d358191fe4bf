// For `tenon run`: what the routes other than native cost.
#pragma once

#include <memory>
#include <string>

#include "observe/device_clock.hpp"
#include "observe/listener.hpp"

namespace tenon::detail {

/// It counts in a new Ledger in `folder`. Null, with a warning, if that cannot be made: a process
/// may outlive `tenon run`.
std::shared_ptr<Listener> count_costs(const std::string& folder, DeviceClock& clock);

}  // namespace tenon::detail
