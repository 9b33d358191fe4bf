// A report's stored forms. Only JSON is read again.
#pragma once

#include "reports/assessment.hpp"

namespace tenon::conformance {

inline constexpr const char* kReportFormat = "tenon.conformance";
inline constexpr int kReportVersion = 1;

std::string to_json_text(const Assessment& assessment);
std::string to_junit(const Assessment& assessment);
std::string to_html(const Assessment& assessment);

/// Reads what to_json_text() of this or an earlier release wrote. Throws SetupError.
Report read_report(const std::string& path);

}  // namespace tenon::conformance
