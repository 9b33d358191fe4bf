// The model tier: small networks, trained and run on the device and on the oracle.
#pragma once

#include <string_view>
#include <vector>

#include "cases/backend_info.hpp"
#include "cases/case.hpp"

namespace tenon::conformance {

/// Whether a case's subject is the name of a model.
bool is_model(std::string_view subject);

/// Named model.MODEL.DTYPE.VARIATION. Mode::inference only runs the model; the others train it.
std::vector<Case> model_cases(const DeviceDescription& device, uint64_t seed);

/// The error that a tensor may have, relative to its norm. docs/tiers.md gives the reasons.
double allowed_error(const Case& c);

/// Sets `route` to Route::host, and skips the case, if it was right but an op ran on the host.
void check_model(const Case& c, Route& route);

}  // namespace tenon::conformance
