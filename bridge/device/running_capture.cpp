#include "device/running_capture.hpp"

namespace tenon::bridge {
namespace {

struct RunningCapture {
  /// They are older than the capture, as its inputs must be.
  std::vector<Tensor> inputs;
  detail::Capture capture;
};

thread_local std::unique_ptr<RunningCapture> running_capture;
thread_local std::string abandoned_because;

}  // namespace

void begin_capture(std::vector<Tensor> inputs) {
  running_capture = std::make_unique<RunningCapture>(std::move(inputs));
  std::ranges::for_each(running_capture->inputs, detail::show_to_recorder);
}

void abandon_capture(std::string_view reason) {
  if (!running_capture) {
    return;
  }
  detail::Capture::give_up(reason);
  try {
    finish_capture({});
  } catch (const detail::NotCapturable& first_reason) {
    abandoned_because = first_reason.what();
  }
}

detail::Captured finish_capture(TensorList results) {
  const std::unique_ptr<RunningCapture> running = std::move(running_capture);
  if (!running) {
    throw detail::NotCapturable(abandoned_because);
  }
  return running->capture.finish(running->inputs, results);
}

}  // namespace tenon::bridge
