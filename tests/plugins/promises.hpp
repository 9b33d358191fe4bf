#pragma once

#include <tenon/plugin.h>

namespace fixture {

// Throws std::logic_error if `call` breaks a promise that <tenon/plugin.h> makes to `kernel`, an
// entry of a host-addressable device that declares neither IN_PLACE, SCALARS nor a dense layout.
void check_promises(const TenonCall& call, const TenonKernel& kernel, bool elementwise);

}  // namespace fixture
