// The cases that a backend is held to.
#pragma once

#include <string>
#include <vector>

#include "cases/backend_info.hpp"
#include "cases/case.hpp"
#include "cases/scope.hpp"

namespace tenon::conformance {

/// A case is selected if it matches some entry of each list that has any.
struct Selection {
  /// Names or labels of ops, or numbers of rules.
  std::vector<std::string> subjects;
  std::vector<DType> dtypes;
  std::vector<Tier> tiers;
  std::vector<std::string> names;
  uint64_t seed = 0;
  /// A case that `names` lists is selected at any level.
  Level level = Level::standard;
};

/// There may be none.
std::vector<Case> matching_cases(const BackendInfo& backend, const Selection& selection);

/// The same, but it throws SetupError if the selection names something that does not exist or an op
/// of which it leaves no case, or matches nothing.
std::vector<Case> select_cases(const BackendInfo& backend, const Selection& selection);

/// By priority, and within each priority op by op in turn.
void most_telling_first(std::vector<Case>& cases);

/// Cases beyond the catalogue, for the selection's ops, dtypes and tiers.
class Fuzzer {
 public:
  /// Throws SetupError if the selection leaves no op.
  Fuzzer(const BackendInfo& backend, const Selection& selection);

  /// Named TIER.OP.DTYPE.fuzzNUMBER. The name and the selection's seed settle the case.
  Case draw(uint64_t number) const;

 private:
  std::vector<Scope> scopes_;
};

}  // namespace tenon::conformance
