// Inside a checkpoint the graph is recorded as usual, but nodes save slots in place of values. The
// first that backward asks for runs the code again, and the values are matched up by their order.
#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <tenon/tensor.hpp>

namespace tenon::detail {

class Checkpoint;
using CheckpointRef = std::shared_ptr<Checkpoint>;

/// The innermost one whose code this thread is running, for the first time or again.
[[gnu::tls_model("initial-exec")]] extern constinit thread_local Checkpoint* current_checkpoint;

/// While it is not 0, a checkpoint keeps what its function saves: a replay would find other
/// parameters in the modules that it calls.
extern constinit thread_local int checkpoint_suspensions;

/// Offers the current checkpoint a value that a node saves. Returns its slot, having set
/// `checkpoint`, or 0 if the node has to hold the value itself.
uint32_t defer_to_checkpoint(const Tensor& value, CheckpointRef& checkpoint);

/// The value of a slot. `op` is the node's, for errors.
Tensor recomputed(Checkpoint& checkpoint, uint32_t slot, std::string_view op);

/// Runs `forward` in a new checkpoint. `replay` does the same again from `inputs`, which must not
/// change meanwhile.
void run_in_checkpoint(const std::function<void()>& forward, std::function<void()> replay,
                       TensorList inputs);

}  // namespace tenon::detail
