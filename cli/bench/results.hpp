// What a run of `tenon bench` found, and its JSON form. docs/commands.md has the format.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bench/side.hpp"

namespace tenon::cli {

/// One side's seconds per call.
struct Timing {
  std::string route;
  std::string clock;
  /// Whether its results were compared with those of `cpu`.
  bool checked = false;
  int64_t batches = 0;
  double median = 0;
  double lower_quartile = 0;
  double upper_quartile = 0;
};

struct Row {
  Problem problem;
  int64_t bytes = 0;
  /// Why there is no timing.
  std::string error;
  std::optional<Timing> own;
  /// The other backend's, or the earlier run's.
  std::optional<Timing> other;
};

struct Results {
  Identity own;
  std::optional<Identity> other;
  std::vector<Row> rows;
};

std::string to_json(const Results& results);

/// Only the backend's own timings, of the problems that this release has unchanged. Throws
/// SetupError.
Results read_results(const std::string& path);

}  // namespace tenon::cli
