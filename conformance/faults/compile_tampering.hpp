// Ways to change what a plugin's compile extension sees and does.
#pragma once

#include <tenon/extensions/compile.h>

#include <functional>
#include <vector>

#include "faults/fault.hpp"

namespace tenon::faults {

/// What the host will get, once this has been called, and the good plugin's own.
TenonCompileTable& broken_compiler();
const TenonCompileTable& good_compiler();

struct EditedStep : TenonStep {
  std::vector<int64_t> own_strides;

  bool is_apply(uint32_t applied_op) const { return kind == TENON_STEP_APPLY && op == applied_op; }
};

/// The steps that the good plugin will get, so far.
class StepList {
 public:
  const EditedStep& operator[](int32_t step) const { return steps.at(step); }
  /// These add a step at the present depth, and return its number.
  int32_t apply(uint32_t op, uint32_t dtype, int32_t a, int32_t b = -1, int32_t c = -1);
  int32_t constant(uint32_t dtype, double value);
  int32_t cast(int32_t value, uint32_t dtype) { return apply(TENON_OP_COPY, dtype, value); }
  /// Adds `step` itself, for a change that adds more after it.
  int32_t add(const EditedStep& step);

  std::vector<EditedStep> steps;
  uint32_t depth = 0;
};

/// `change` gets each step, with its arguments renumbered, and may add steps that it needs first.
void rewrite_steps(std::function<void(EditedStep& step, StepList& earlier)> change);

/// Makes an APPLY step into another.
void become(EditedStep& step, uint32_t op, int32_t a, int32_t b = -1, int32_t c = -1);

}  // namespace tenon::faults
