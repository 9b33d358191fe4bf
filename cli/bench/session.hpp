// A run of `tenon bench`: which problems, in what order, and the verdict.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace tenon::cli {

/// The flags of the same names.
struct BenchOptions {
  std::vector<std::string> ops;
  std::vector<std::string> dtypes;
  std::vector<std::string> sizes;
  std::string against;
  std::string baseline;
  std::string json;
  /// In percent.
  std::optional<double> max_slowdown;
  double time = 0.2;
  double longest_call = 0.5;
  double timeout = 60;
};

/// Returns the exit status. Throws SetupError.
int bench(const BenchOptions& options);

}  // namespace tenon::cli
