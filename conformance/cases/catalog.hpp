// The cases that a backend is held to.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cases/backend_info.hpp"
#include "cases/case.hpp"
#include "cases/op_labels.hpp"

namespace tenon::conformance {

/// A case is selected if it matches some entry of each list that has any.
struct Selection {
  /// Names or labels of ops, or numbers of rules.
  std::vector<std::string> subjects;
  std::vector<DType> dtypes;
  std::vector<Tier> tiers;
  std::vector<std::string> names;
  uint64_t seed = 0;
};

/// Throws SetupError if the selection names something that does not exist, or matches nothing.
std::vector<Case> select_cases(const BackendInfo& backend, const Selection& selection);

using CaseSink = std::function<void(Case)>;

void generate_kernel_cases(const BackendInfo& backend, const LabelledOp& op, DType dtype,
                           uint64_t seed, const CaseSink& sink);
void generate_op_cases(const BackendInfo& backend, const LabelledOp& op, DType dtype, uint64_t seed,
                       const CaseSink& sink);

}  // namespace tenon::conformance
