// Times batches of one call, by the best clock that its device and its route allow.
#pragma once

#include <string_view>

#include "bench/workload.hpp"

namespace tenon::cli {

class Stopwatch {
 public:
  /// Makes the first calls, which prepare plans and show the route. Throws Error.
  explicit Stopwatch(Workload& workload);

  /// "native", "adapted", "decomposed", "host", or "allocator" for a copy that needed no kernel.
  std::string_view route() const { return route_; }
  /// How long the host waited for one call, which on a simulator is not the device's time.
  double wait() const { return wait_; }

  /// Seconds per call, over one batch.
  double time();
  /// Of the latest batch: "device", "events" or "wall". docs/commands.md says what each one counts.
  std::string_view clock() const;

 private:
  double by_wall(int64_t calls);
  double by_events(int64_t calls);

  Workload& workload_;
  std::string_view route_;
  double wait_ = 0;
  int64_t batch_ = 1;
  bool has_events_ = false;
  bool holds_stream_ = false;
};

}  // namespace tenon::cli
