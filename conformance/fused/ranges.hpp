// What a fused kernel may store. Each step's value is an interval: the oracle computes the step at
// the corners of its arguments' intervals, and the op's own bound in docs/numerics.md widens that.
// So a chain of exact or rounded ops leaves one value, and any other is as wide as its errors grow.
#pragma once

#include <memory>

#include "dispatch/op.hpp"
#include "fused/trial.hpp"
#include "numerics/expectation.hpp"

namespace tenon::conformance {

/// A step's values, for every iteration of the loops around it, in order.
struct Range {
  /// A step whose arguments are known exactly is judged as its op's kernel would be.
  struct OneOp {
    const detail::Op& op;
    Arrays inputs;
    detail::Expectation expected;
  };

  /// -0 counts as below +0. Both are NaN or neither is. Integers are equal.
  HostArray low;
  HostArray high;
  /// Where any value passes: the contract leaves it open, or an error may have crossed a jump.
  std::vector<bool> open;
  std::shared_ptr<const OneOp> one_op;

  /// `got` has the same dtype and size.
  bool admits(const HostArray& got, int64_t i) const;
  /// "expected 1.5 to 1.5000002"
  std::string describe(int64_t i) const;
};

struct PermittedStore {
  size_t step;
  uint32_t operand;
  Shape loops;
  std::vector<int64_t> positions;
  Range values;
};

/// `arrays` are the schedule's, before the kernel runs. No LOAD reads what a STORE has written.
std::vector<PermittedStore> permitted_stores(const FusedKernel& kernel, const Arrays& arrays,
                                             uint32_t numerics);

}  // namespace tenon::conformance
