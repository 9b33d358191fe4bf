// Formulas for the numbers that runs of one structure have at their sizes.
#pragma once

#include "program/probes.hpp"

namespace tenon::detail {

/// Gives each term a formula that fits all the runs, or throws ExportError. Returns the period of
/// the floor divisions.
int64_t fit_terms(Blueprint& blueprint, Probes& probes, const std::vector<DimSizes>& runs);

/// Whether the formulas give the numbers of a trace that has the blueprint's structure.
bool terms_fit(Blueprint& blueprint, const DimSizes& sizes, const Trace& trace);

}  // namespace tenon::detail
