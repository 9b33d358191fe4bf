#pragma once

#include "distributed/collective.hpp"
#include "distributed/transfers.hpp"

namespace tenon::detail {

/// The members of a group, once they have agreed on a collective.
struct Meeting {
  std::span<const int> ranks;
  /// Each one's Transfers::tag().
  std::span<const int> tags;
  int own;
};

/// Runs a collective in host memory, over MPI's sends and receives. MPI's own collectives cannot
/// be given up when the time is over, and have neither 16-bit floats nor a rule for NaN.
void run_through_host(const Collective& collective, const PackedBuffer& input,
                      const PackedBuffer& output, const Meeting& meeting, Transfers& transfers,
                      const Deadline& deadline);

}  // namespace tenon::detail
