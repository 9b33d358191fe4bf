// Which problems a run of `tenon bench` times.
#pragma once

#include "bench/results.hpp"
#include "bench/session.hpp"
#include "cases/backend_info.hpp"

namespace tenon::cli {

/// One problem at rising sizes, of which the largest that is quick enough is timed.
using Ladder = std::vector<Problem>;

/// A baseline's problems come at its sizes, whether or not they still have a kernel. Throws
/// SetupError if a filter names something that does not exist, or leaves nothing.
std::vector<Ladder> select_problems(const conformance::BackendInfo& backend,
                                    const BenchOptions& options, const std::vector<Row>& baseline);

}  // namespace tenon::cli
