#include "runtime/idle.hpp"

#include "runtime/device_state.hpp"
#include "runtime/log.hpp"

namespace tenon::detail {

std::shared_ptr<EventState> try_to_mark_end(const StreamState& stream) noexcept {
  try {
    return stream.mark_end();
  } catch (const std::exception& error) {
    log_line(TENON_LOG_INFO, error.what());
    return nullptr;
  }
}

void release_when_idle(DeviceState& device, void* handle,
                       void (*release)(TenonDevice* device, void* handle)) noexcept {
  if (release == nullptr) {
    return;
  }
  if (!device.asynchronous) {
    release(device.handle, handle);
    return;
  }
  const auto logging_failure = [](const auto& work) {
    try {
      work();
    } catch (const std::exception& error) {
      log_line(TENON_LOG_WARNING, error.what());
    }
  };
  logging_failure([&] {
    const std::vector<StreamState*> streams = device.streams();
    const std::shared_ptr<void> last(
        handle, [&device, release](void* idle) { release(device.handle, idle); });
    // A failure to look at earlier work on one stream must not spare the others the wait.
    for (const StreamState* stream : streams) {
      logging_failure([&] { device.in_flight.hold(last, 0, *stream); });
    }
  });
}

}  // namespace tenon::detail
