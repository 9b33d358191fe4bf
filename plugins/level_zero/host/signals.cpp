#include "host/signals.hpp"

namespace tenon::level_zero {

bool Signal::wait_for(uint64_t nanoseconds) const {
  const ze_result_t result = ze().EventHostSynchronize(event, nanoseconds);
  if (result != ZE_RESULT_NOT_READY) {
    check(result, "zeEventHostSynchronize");
  }
  return result != ZE_RESULT_NOT_READY;
}

SharedSignal SignalPool::take() {
  std::unique_lock lock(mutex_);
  if (idle_.empty()) {
    grow();
  }
  const Signal* taken = idle_.back().release();
  idle_.pop_back();
  lock.unlock();
  SharedSignal signal(taken, [this](const Signal* returned) {
    const std::lock_guard relock(mutex_);
    idle_.emplace_back(returned);
  });
  ZE_CALL(EventHostReset, signal->event);
  return signal;
}

void SignalPool::grow() {
  constexpr uint32_t kCount = 64;
  auto* timestamps = static_cast<uint64_t*>(
      timestamps_.emplace_back(allocate_host(context_, kCount * sizeof(uint64_t))).get());
  // So that giving one back cannot fail.
  idle_.reserve(kCount * timestamps_.size());
  const ze_event_pool_desc_t pool_description = {.stype = ZE_STRUCTURE_TYPE_EVENT_POOL_DESC,
                                                 .flags = ZE_EVENT_POOL_FLAG_HOST_VISIBLE,
                                                 .count = kCount};
  ze_event_pool_handle_t pool = nullptr;
  ZE_CALL(EventPoolCreate, context_, &pool_description, 0, nullptr, &pool);
  for (uint32_t i = 0; i < kCount; ++i) {
    const ze_event_desc_t description = {.stype = ZE_STRUCTURE_TYPE_EVENT_DESC,
                                         .index = i,
                                         .signal = ZE_EVENT_SCOPE_FLAG_HOST,
                                         .wait = ZE_EVENT_SCOPE_FLAG_HOST};
    ze_event_handle_t event = nullptr;
    ZE_CALL(EventCreate, pool, &description, &event);
    idle_.emplace_back(new Signal{event, timestamps + i});
  }
}

}  // namespace tenon::level_zero
