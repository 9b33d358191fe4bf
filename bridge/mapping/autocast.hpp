// torch.autocast("tenon"), with the lists of ops that PyTorch has for CUDA.
#pragma once

#include <torch/library.h>

namespace tenon::bridge {

void register_autocast(torch::Library& aten);

}  // namespace tenon::bridge
