// A call with batched operands, seen at one level of vmap. Its rule makes calls in which that
// level's examples are dimension 0. Those go through the same steps for the levels that remain.
#pragma once

#include "ops/define.hpp"

namespace tenon::detail {

class BatchedCall {
 public:
  /// Checks the call as one example's.
  BatchedCall(const Call& of_example, const BatchDim& level);

  bool has_examples(size_t input) const;
  /// Whether no other input has them.
  bool only_first_has_examples() const;
  /// An input with the examples in dimension 0, repeated if it has none. One that is absent or a
  /// number is as it was.
  Tensor in(size_t input) const;
  /// An output's shape, with the examples in dimension 0.
  Dims shape(size_t output) const;

  const Call& call;
  const Op& op;
  const BatchDim examples;
  Inferred inferred;
};

/// The call's results, with the examples in dimension 0, or without if they are the same for all.
/// It writes no output of the call.
Results results_by_rule(const BatchedCall& batched);

/// The same for a vendor's op.
Results results_of_vendor_op(const BatchedCall& batched);

/// Where an op's family is not enough.
bool has_own_rule(const BatchedCall& batched);

}  // namespace tenon::detail
