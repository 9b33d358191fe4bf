// From runs of a function at several sizes to one blueprint for all of them.
#pragma once

#include "program/trace.hpp"

namespace tenon::detail {

/// A trace whose terms are formulas wherever they depend on the dims. Throws ExportError if the
/// runs do not agree on any. `options` has a name for each input.
Trace generalized(const ExportedFunction& function, TensorList examples,
                  const ExportOptions& options, Device device);

}  // namespace tenon::detail
