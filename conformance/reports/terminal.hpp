// What `tenon conform` prints: progress on standard error, and the rest on standard output.
#pragma once

#include "reports/assessment.hpp"
#include "runner/child_process.hpp"

namespace tenon::conformance {

/// How many causes are diagnosed and printed.
inline constexpr size_t kShownCauses = 20;

void print_heading(const Report& report);

/// The failures, the tables, the verdict and the last line.
void print_findings(const Assessment& assessment);

class Progress {
 public:
  /// `planned` is 0 if the number of cases is open.
  explicit Progress(size_t planned);
  ~Progress();
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  void count(bool failed);

 private:
  size_t planned_;
  size_t done_ = 0;
  size_t failures_ = 0;
  bool live_;
  Clock::time_point started_ = Clock::now();
  Clock::time_point shown_ = started_;
};

}  // namespace tenon::conformance
