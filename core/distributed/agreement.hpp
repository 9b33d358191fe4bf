// What ranks tell each other before a collective moves anything.
#pragma once

#include <span>

#include "distributed/collective.hpp"

namespace tenon::detail {

/// `plugin` is the one that can run this rank's part, if any.
std::string write_proposal(const Collective& collective, int tag, std::string_view plugin);

/// Every member comes to the same one, since each sees all proposals.
struct Agreement {
  Agreement(std::span<const std::string> proposals, std::span<const int> ranks);

  std::optional<std::string> dispute;
  std::vector<int> tags;
  bool by_plugin = true;
};

}  // namespace tenon::detail
