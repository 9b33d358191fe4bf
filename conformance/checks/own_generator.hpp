// What TENON_NUMERICS_OWN_GENERATOR still promises.
#pragma once

#include "cases/op_labels.hpp"
#include "checks/placement.hpp"

namespace tenon::conformance {

/// Whether the case calls random_bits on a device that has a generator of its own.
bool has_own_words(const Op& op, const Case& c);

/// The words that such a case must give: the device's, out of a longer call that starts earlier.
HostArray own_words(const Op& op, const Case& c);

/// Rejects words that are not uniform, or that depend on each other or on those of another seed.
void check_statistics(const Op& op, const Case& c);

}  // namespace tenon::conformance
