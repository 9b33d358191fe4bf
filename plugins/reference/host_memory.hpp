#pragma once

#include <tenon/plugin.h>

namespace tenon::reference {

// The allocator of a synchronous, host-addressable device. It reports failures to `host`.
const TenonAllocatorTable* host_memory(const TenonHost* host);

}  // namespace tenon::reference
