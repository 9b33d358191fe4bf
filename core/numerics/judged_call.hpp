// A call whose results are judged, and which of a device's declarations touch it. Conformance and
// TENON_COMPARE share this folder; docs/numerics.md is the contract.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "dispatch/op.hpp"
#include "numerics/host_array.hpp"

namespace tenon::detail {

struct JudgedCall {
  const Op& op;
  DType dtype = kFloat32;
  /// One that is absent has no elements. A derivative's gradient or tangents follow the op's own.
  std::vector<const HostArray*> inputs;
  /// One of kCombinerNames, if the op has one.
  std::string_view combiner;
  /// What an op with kernels in Family::along_dim works on.
  size_t line_dim = 0;
  /// The TENON_NUMERICS_* that touch it.
  uint32_t numerics = 0;
  /// Whether its kernel has TENON_KERNEL_REDUCED_PRECISION.
  bool reduced_entry = false;
  /// Whether the values are a program's, and so not drawn independently of each other.
  bool from_program = false;
  bool is_derivative = false;
  std::optional<DType> autocast;

  bool declares(uint32_t numerics_flag) const { return (numerics & numerics_flag) != 0; }
  /// Whether it only picks and moves elements, so that their bits stay.
  bool only_moves() const;
  /// Whether subnormal operands and results may count as zero.
  bool may_flush() const;
  /// The op's class, as the combiner and the declarations leave it.
  Accuracy accuracy() const;
};

/// The declarations that count only where a kernel of the kind that they name has run.
inline constexpr uint32_t kInexactKernels =
    TENON_NUMERICS_REDUCED_PRECISION | TENON_NUMERICS_APPROXIMATE_FUNCTIONS;

/// Those of kInexactKernels that touch a kernel of this op.
uint32_t inexact_in(const Op& op, DType dtype);

/// matmul, and matmul_bias, whose bias keeps it out of Family::matrix.
bool is_matrix_product(const Op& op);

/// An op that factorises matrices, or solves with them: one on matrices that no others make up.
inline bool is_factorisation(const Op& op) {
  return op.kind == OpKind::optional && op.family == Family::matrix;
}

/// Whether attribute 0 is `vectors`, without which a kernel need not write this output.
bool holds_vectors(const Op& op, size_t output);

/// A matrix product, convolution or attention.
bool multiplies_factors(const Op& op);

/// Whether a call only compares, picks and moves, although its op may sum with another combiner.
bool selects(const Op& op, std::string_view combiner);

}  // namespace tenon::detail
