// The ATen ops that make, view, resize and copy tensors of every dtype, and compute nothing.
#pragma once

#include <torch/library.h>

namespace tenon::bridge {

void register_storage_ops(torch::Library& aten, torch::Library& aten_on_cpu);

}  // namespace tenon::bridge
