// One op, or one kernel entry, in one dtype, and the cases that it has.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cases/backend_info.hpp"
#include "cases/case.hpp"
#include "cases/op_labels.hpp"

namespace tenon::conformance {

/// Every layout that a tensor of its own can have, from the plainest.
inline constexpr std::array kLayouts = {
    Layout::contiguous,    Layout::offset,   Layout::transposed,
    Layout::channels_last, Layout::stepped,  Layout::padded,
    Layout::reversed,      Layout::expanded, Layout::overlapping};

struct Scope {
  const LabelledOp& op;
  Tier tier;
  /// The start of every name: "kernel.add.float32.".
  std::string prefix;
  DType dtype;
  /// Whether this dtype gets the cases that only one does: float32, or else the narrowest.
  bool is_main_dtype;
  /// What the operands can be.
  TenonDTypes dtypes;
  /// The layouts that an input can have. Outputs get those that do not overlap themselves.
  std::span<const Layout> layouts;
  bool deterministic;
  bool shaped;
  uint32_t numerics;
  uint64_t seed;
  /// In the kernel tier: the entry, and its position in the plugin's table.
  KernelDescription kernel;
  int entry = 0;
};

/// Why the op's cases would show nothing of the backend in any of these dtypes, as words that
/// follow its name. Empty if they would.
std::string why_out_of_reach(const BackendInfo& backend, const Op& op,
                             TenonDTypes dtypes = TENON_DTYPES_ALL);

/// In the op tier there is one, and in the kernel tier one for each entry that has the dtype.
std::vector<Scope> scopes_of(const BackendInfo& backend, Tier tier, const LabelledOp& op,
                             DType dtype, uint64_t seed);

/// Brings a case into the form that the host promises the scope's kernel, if it can be.
std::optional<Case> as_promised(const Scope& scope, Case c);

using CaseSink = std::function<void(Case)>;

/// These give the cases up to `level`.
void generate_kernel_cases(const Scope& scope, Level level, const CaseSink& sink);
void generate_op_cases(const Scope& scope, Level level, const CaseSink& sink);

Case draw_case(const Scope& scope, uint64_t number);

}  // namespace tenon::conformance
