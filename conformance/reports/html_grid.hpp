#pragma once

#include "reports/assessment.hpp"

namespace tenon::conformance {

/// The page's sections on the runtime rules, and on each op in each dtype.
std::string html_grid(const Assessment& assessment);

}  // namespace tenon::conformance
