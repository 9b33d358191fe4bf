// What `tenon run` prints.
#pragma once

#include <string>

#include "observe/ledger.hpp"

namespace tenon::cli {

struct RankingOptions {
  int top = 10;
  /// "time" or "bytes".
  std::string by = "time";
};

/// From the ledgers that the program's processes have left in `folder`.
std::string rank_kernels(const std::string& folder, const RankingOptions& options);

}  // namespace tenon::cli
