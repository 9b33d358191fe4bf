// A few rows times a transposed matrix, as in a linear layer that decodes one token. Reading the
// matrix bounds it, so that is read once, where it lies. oneDNN would first copy it.
#pragma once

#include "base/call.hpp"

namespace tenon_cpu {

// For matmul and matmul_bias.
bool is_thin(const TenonCall& call);
void multiply_thin(const TenonCall& call);

}  // namespace tenon_cpu
