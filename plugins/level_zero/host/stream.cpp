#include "host/stream.hpp"

#include <algorithm>
#include <atomic>
#include <string>

namespace tenon::level_zero {

static_assert(int{kBadIndex} == TENON_BAD_INDEX && int{kDivisionByZero} == TENON_DIVISION_BY_ZERO);

Stream::Stream(Device& device)
    : device_(device),
      claim_(device.allocate(sizeof serial_)),
      failure_(allocate_host(device.context.handle, sizeof(FailureRecord))) {
  *failure() = {};
  const ze_command_queue_desc_t description = {.stype = ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC,
                                               .ordinal = device.gpu.queue_group,
                                               .mode = ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS};
  ze_command_list_handle_t list = nullptr;
  ZE_CALL(CommandListCreateImmediate, device.context.handle, device.gpu.handle, &description,
          &list);
  list_.reset(list);
}

void Stream::copy(void* target, const void* source, uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  ZE_CALL(CommandListAppendMemoryCopy, list_.get(), target, source, bytes, nullptr, 0, nullptr);
  end_command();
}

void Stream::launch(const KernelLaunch& launch) {
  const std::lock_guard lock(mutex_);
  ze_kernel_handle_t kernel = kernel_for(launch);
  ZE_CALL(KernelSetArgumentValue, kernel, 0, launch.arguments.size(), launch.arguments.data());
  uint32_t position = 2;
  for (const void* address : launch.addresses) {
    ZE_CALL(KernelSetArgumentValue, kernel, position++, sizeof address,
            address != nullptr ? &address : nullptr);
  }
  // Not in the constructor: a new stream is idle, and may be destroyed as it is.
  if (serial_ == 0) {
    static constexpr uint8_t kZero = 0;
    ZE_CALL(CommandListAppendMemoryFill, list_.get(), claim_.get(), &kZero, 1, sizeof serial_,
            nullptr, 0, nullptr);
    end_command();
  }
  const uint64_t most = device_.gpu.max_groups;
  for (uint64_t first = 0; first < launch.groups; first += most) {
    serial_ = std::max(serial_ + 1, 1U);
    const Launch place = {first, reinterpret_cast<uintptr_t>(launch.op_name), serial_};
    const ze_group_count_t groups = {static_cast<uint32_t>(std::min(most, launch.groups - first)),
                                     1, 1};
    ZE_CALL(KernelSetArgumentValue, kernel, 1, sizeof place, &place);
    ZE_CALL(CommandListAppendLaunchKernel, list_.get(), kernel, &groups, nullptr, 0, nullptr);
    end_command();
  }
}

void Stream::callback(void (*function)(void*), void* argument) {
  const std::lock_guard lock(mutex_);
  if (!callbacks_) {
    callbacks_.emplace();
  }
  // The thread has it before the list waits for it, so no failure can leave the list stuck.
  const SharedSignal returned = device_.context.signals.take();
  callbacks_->queue({add_milestone(), function, argument, returned});
  add_milestone(returned);
}

void Stream::wait_for(SharedSignal signal) {
  const std::lock_guard lock(mutex_);
  add_milestone(std::move(signal));
}

SharedSignal Stream::record() {
  const std::lock_guard lock(mutex_);
  return add_milestone({}, true);
}

bool Stream::is_idle() {
  // Whoever holds it for long is adding work: compiling a module, or waiting in a copy.
  const std::unique_lock lock(mutex_, std::chrono::milliseconds(50));
  if (!lock) {
    return false;
  }
  const SharedSignal last = last_milestone();
  return !last || last->is_ready();
}

void Stream::synchronize() {
  finish();
  const std::lock_guard lock(mutex_);
  const std::atomic_ref status(failure()->status);
  if (status.load(std::memory_order_acquire) == TENON_OK) {
    return;
  }
  const FailureRecord record = *failure();
  status.store(TENON_OK);
  const std::string cause = record.status == kBadIndex
                                ? "index " + std::to_string(record.index) +
                                      " is out of range for size " + std::to_string(record.size)
                                : "integer division by zero";
  throw sdk::Failure(static_cast<TenonStatus>(record.status),
                     reinterpret_cast<const char*>(record.op_name) + (": " + cause));
}

void Stream::finish() {
  std::unique_lock lock(mutex_);
  if (const SharedSignal last = last_milestone()) {
    lock.unlock();
    last->wait();
    lock.lock();
    // Another thread may have retired it meanwhile.
    const auto passed = std::ranges::find(milestones_, last, &Milestone::reached);
    milestones_.erase(milestones_.begin(),
                      passed != milestones_.end() ? passed + 1 : milestones_.begin());
  }
}

void Stream::end_command() {
  work_since_milestone_ = true;
  ZE_CALL(CommandListAppendBarrier, list_.get(), nullptr, 0, nullptr);
}

SharedSignal Stream::add_milestone(SharedSignal awaited, bool timed) {
  // A stream that is never synchronised must not hoard signals.
  while (milestones_.size() >= 16 && milestones_.front().reached->is_ready()) {
    milestones_.pop_front();
  }
  SharedSignal reached = device_.context.signals.take();
  if (timed) {
    ZE_CALL(CommandListAppendWriteGlobalTimestamp, list_.get(), reached->timestamp, nullptr, 0,
            nullptr);
  }
  // A barrier with an event waits for nothing else, but each earlier command has had its own.
  ze_event_handle_t event = awaited ? awaited->event : nullptr;
  ZE_CALL(CommandListAppendBarrier, list_.get(), reached->event, awaited ? 1 : 0,
          awaited ? &event : nullptr);
  milestones_.push_back({reached, std::move(awaited)});
  work_since_milestone_ = false;
  return reached;
}

SharedSignal Stream::last_milestone() {
  if (work_since_milestone_) {
    return add_milestone();
  }
  return milestones_.empty() ? nullptr : milestones_.back().reached;
}

ze_kernel_handle_t Stream::kernel_for(const KernelLaunch& launch) {
  Owned<ze_kernel_handle_t>& known = kernels_[launch.code.data()];
  if (!known) {
    const ze_kernel_desc_t description = {.stype = ZE_STRUCTURE_TYPE_KERNEL_DESC,
                                          .pKernelName = launch.name};
    ze_kernel_handle_t kernel = nullptr;
    ZE_CALL(KernelCreate, device_.module(launch.name, launch.code), &description, &kernel);
    Owned<ze_kernel_handle_t> created(kernel);
    ZE_CALL(KernelSetGroupSize, kernel, kGroupSize, 1, 1);
    known = std::move(created);
  }
  return known.get();
}

}  // namespace tenon::level_zero
