#include "host/event.hpp"

#include "base/status.hpp"
#include "host/vendor.hpp"

namespace tenon::gpu {
namespace {

TenonEvent::Recording new_recording() {
  NativeEvent created = nullptr;
  GPU_CALL(EventCreateWithFlags, &created, vendor::kEventFlags);
  return {created, [](NativeEvent ending) {
            // It can only have gone with a lost device, or with the runtime.
            if (GPU_API(EventDestroy)(ending) != GPU_API(Success)) {
              forget_error();
            }
          }};
}

void record_into(TenonEvent::Recording& latest, NativeStream stream) {
  if (!vendor::kRecordsPendingEvents &&
      GPU_API(EventQuery)(latest.get()) == GPU_API(ErrorNotReady)) {
    forget_error();
    latest = new_recording();
  }
  GPU_CALL(EventRecord, latest.get(), stream);
}

}  // namespace
}  // namespace tenon::gpu

TenonEvent::TenonEvent() : latest_(tenon::gpu::new_recording()) {}

void TenonEvent::record(const TenonStream& stream) {
  const std::lock_guard lock(mutex_);
  tenon::gpu::record_into(latest_, stream.native);
}

TenonEvent::Recording TenonEvent::latest() {
  const std::lock_guard lock(mutex_);
  return latest_;
}
