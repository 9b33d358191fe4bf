// The commands that only show something. They throw SetupError for a wrong set-up.
#pragma once

namespace tenon::cli {

/// `timeout` is the seconds that each plugin has to answer.
void list_backends(double timeout);
/// Returns whether every sample gave the right result.
bool list_ops(double timeout);

}  // namespace tenon::cli
