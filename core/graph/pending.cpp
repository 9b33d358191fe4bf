// To be deleted once schedule.cpp defines these.
#include "schedule/schedule.hpp"

namespace tenon::detail {
[[gnu::weak]] Schedule schedule(const Formula&, const Target&) { fail("no scheduler yet"); }
[[gnu::weak]] std::string to_string(const FusedKernel&) { return {}; }
}  // namespace tenon::detail
