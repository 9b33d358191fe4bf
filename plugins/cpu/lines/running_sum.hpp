#pragma once

#include <cstdint>

namespace tenon_cpu {

// out[i] = x[0] + ... + x[i], added up in double. `out` may be `x`.
void running_sum(float* out, const float* x, int64_t size);

}  // namespace tenon_cpu
