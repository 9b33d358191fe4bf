// Where a report goes, and what it is held against.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "reports/report.hpp"

namespace tenon::conformance {

/// Paths. An empty one is not asked for.
struct ReportOptions {
  std::string json;
  std::string junit;
  std::string html;
  std::string baseline;
  std::string waivers;
};

class Publisher {
 public:
  /// Reads the baseline and the waivers, and tries each path. Only the JSON may replace one of the
  /// reports in `sources`. Throws SetupError.
  Publisher(ReportOptions options, const std::vector<std::string>& sources);

  /// Gives the report the waivers that were asked for, if any were.
  void apply_waivers(Report& report) const;
  /// Writes only the JSON, from which a run can resume.
  void checkpoint(const Report& report) const;
  /// Writes each file, prints the findings, and returns the exit status.
  int publish(const Report& report) const;

 private:
  ReportOptions options_;
  std::optional<Report> baseline_;
  std::optional<std::vector<Waiver>> waivers_;
};

/// `tenon report`: merges stored reports, and publishes the whole. Throws SetupError.
int publish_stored(const std::vector<std::string>& paths, const ReportOptions& options);

}  // namespace tenon::conformance
