// Capturing what a PyTorch graph does on the device, and replaying that without PyTorch.
#pragma once

namespace tenon::bridge {

/// Defines torch.ops.tenon_graphs, for python/tenon/torch/_replay.py.
void register_compiled_graphs();

}  // namespace tenon::bridge
