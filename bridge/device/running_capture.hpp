// A thread's capture, which lasts over many calls from PyTorch. All are made below Tenon's layers.
#pragma once

#include <string_view>
#include <vector>

#include "compile/capture.hpp"

namespace tenon::bridge {

/// Throws NotCapturable. Each op makes new handles, whose memory the capture knows from these.
void begin_capture(std::vector<Tensor> inputs);

/// Ends the capture, if there is one, so that it holds no memory. finish_capture gives the reason.
void abandon_capture(std::string_view reason);

/// Throws NotCapturable.
detail::Captured finish_capture(TensorList results);

}  // namespace tenon::bridge
