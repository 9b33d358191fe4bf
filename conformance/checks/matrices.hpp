// Inputs of the factorisations: matrices of a given structure.
#pragma once

#include "checks/placement.hpp"

namespace tenon::conformance {

inline bool is_of_matrices(Domain domain) { return domain >= Domain::definite; }

/// Whether the op's outcome depends on that structure, which memory that repeats would not keep.
inline bool needs_its_structure(Domain domain) {
  return is_of_matrices(domain) && domain <= Domain::singular;
}

/// For such a domain, and at least two dimensions.
HostArray draw_matrices(const OperandSpec& spec, Random& random);

}  // namespace tenon::conformance
