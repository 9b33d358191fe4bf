#pragma once

#include <tenon/plugin.h>

namespace tenon::gpu {

/// Queues the copy op on the call's stream.
void copy_tensor(const TenonCall& call, const TenonTensor* out, const TenonTensor* x);

}  // namespace tenon::gpu
