// The table's rows as kernels of PyTorch's dispatcher.
#pragma once

#include <torch/library.h>

namespace tenon::bridge {

/// Throws if the table names an op that this PyTorch lacks.
void register_table(torch::Library& aten);

/// Passes on PyTorch's default dtype and its demand for determinism, when they change.
void follow_settings();

}  // namespace tenon::bridge
