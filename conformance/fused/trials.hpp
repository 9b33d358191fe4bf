// The fused kernels that a plugin is held to. Each function leaves out what the offer lacks.
#pragma once

#include "fused/trial.hpp"

namespace tenon::conformance {

// Single steps, on special values: value_trials.cpp.
FusedTrials integer_op_trials(const FusedOffer& offer);
FusedTrials float_op_trials(const FusedOffer& offer);
FusedTrials power_trials(const FusedOffer& offer);
FusedTrials cast_trials(const FusedOffer& offer);
FusedTrials constant_trials(const FusedOffer& offer);
FusedTrials contraction_trials(const FusedOffer& offer);
/// Kernels that differ from the first in one thing each.
FusedTrials sibling_trials(const FusedOffer& offer);

// Forms of loops: loop_trials.cpp.
FusedTrials tail_trials(const FusedOffer& offer);
FusedTrials stride_trials(const FusedOffer& offer);
FusedTrials reduction_trials(const FusedOffer& offer);
FusedTrials recall_trials(const FusedOffer& offer);
FusedTrials in_place_trials(const FusedOffer& offer);
FusedTrials limit_trials(const FusedOffer& offer);
/// One of each form, of about `elements` each.
FusedTrials typical_trials(const FusedOffer& offer, int64_t elements);

/// Random formulas, as core schedules them for the offer: random_trials.cpp.
FusedTrials random_trials(const FusedOffer& offer, int count, int64_t max_volume);

}  // namespace tenon::conformance
