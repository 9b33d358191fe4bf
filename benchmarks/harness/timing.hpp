// Times two programs that do the same job, on a machine that may be doing other things too.
#pragma once

#include <cstdint>
#include <functional>

namespace bench {

/// Does a job `count` times. The loop is the job's own, so that timing adds nothing to a call.
using Job = std::function<void(int64_t count)>;

struct Timing {
  double tenon_seconds;  ///< per call, the median over the rounds
  double peer_seconds;
  double ratio;           ///< the peer's time over Tenon's: the median of each round's own ratio
  double lower_quartile;  ///< of those ratios
  double upper_quartile;
};

/// Warms both up. Each round then times a short batch of each, and they take turns to go first.
Timing time_alternately(const Job& tenon, const Job& peer, int rounds);

/// The seconds that one call takes.
double time_once(const Job& job);

}  // namespace bench
