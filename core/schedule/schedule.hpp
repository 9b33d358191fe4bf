// From a formula to kernels in the form of <tenon/extensions/compile.h>.
#pragma once

#include <tenon/extensions/compile.h>

#include <string>
#include <vector>

#include "schedule/formula.hpp"

namespace tenon::detail {

/// TenonCompileLimits, with its defaults filled in.
struct Target {
  uint32_t max_operands = 32;
  uint32_t max_recalled_bytes = 0;
  uint64_t parallelism = 1;
  /// The fewest indices that are worth a part of a split reduction, 2 or more. It is not the
  /// plugin's to choose: tests lower it, so that small formulas are split.
  int64_t grain = 4096;
};

struct FusedKernel {
  /// A TenonStep whose `strides` is not set, beside what it is to point at.
  struct Step {
    TenonStep fields{};
    std::vector<int64_t> strides;
  };

  /// The operands, as indices into Schedule::arrays.
  std::vector<int32_t> inputs;
  std::vector<int32_t> outputs;
  std::vector<Step> steps;
};

struct Schedule {
  /// The formula's, and then any that carry values from one kernel to a later one.
  std::vector<Formula::Array> arrays;
  /// To be run in order.
  std::vector<FusedKernel> kernels;
};

/// The formula has at most `target.max_operands` arrays.
Schedule schedule(const Formula& formula, const Target& target);

/// One line for each step. Kernels with the same text and operands are the same.
std::string to_string(const FusedKernel& kernel);

}  // namespace tenon::detail
