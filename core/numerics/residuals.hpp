// Factorisations have many right results, so they are judged by their residuals and orthogonality.
#pragma once

#include "numerics/expectation.hpp"

namespace tenon::detail {

/// What is wrong with the outputs `got` of an op that is_factorisation, which have the expected
/// dtypes and shapes. Empty if nothing is.
std::string flaw_in_factors(const JudgedCall& call, Attrs attrs,
                            std::span<const Expectation> expected, std::span<const HostArray> got);

}  // namespace tenon::detail
