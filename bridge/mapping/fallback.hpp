// The last route of an ATen op: PyTorch's own CPU kernel. It is counted, and can be forbidden.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

namespace tenon::bridge {

void fall_back(const c10::OperatorHandle& op, torch::jit::Stack* stack, std::string_view reason);

}  // namespace tenon::bridge
