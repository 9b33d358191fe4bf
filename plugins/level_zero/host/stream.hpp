// A stream is an immediate command list. Its commands may overlap, so a barrier follows each one.
#pragma once

#include <deque>
#include <initializer_list>
#include <mutex>
#include <optional>
#include <span>
#include <unordered_map>

#include "host/callbacks.hpp"
#include "host/device.hpp"
#include "kernels/arguments.h"

struct TenonStream {};

namespace tenon::level_zero {

struct KernelLaunch {
  const char* name;
  Spirv code;
  uint64_t groups;
  std::span<const std::byte> arguments;
  std::initializer_list<const void*> addresses;
  const char* op_name;
};

class Stream : public TenonStream {
 public:
  explicit Stream(Device& device);

  static Stream& of(TenonStream* stream) { return *static_cast<Stream*>(stream); }

  void copy(void* target, const void* source, uint64_t bytes);
  void launch(const KernelLaunch& launch);
  void callback(void (*function)(void*), void* argument);
  void wait_for(SharedSignal signal);
  /// Signalled, with a timestamp, once all that is queued has finished.
  SharedSignal record();

  bool is_idle();
  /// Throws what a kernel has reported, if anything, and clears it (STREAM-3).
  void synchronize();

  /// The last two addresses of a kernel that can fail.
  const void* claim() const { return claim_.get(); }
  FailureRecord* failure() const { return static_cast<FailureRecord*>(failure_.get()); }

 private:
  /// A barrier in the list, and the signals that it refers to.
  struct Milestone {
    SharedSignal reached;
    SharedSignal awaited;
  };

  /// Waits for all that is queued.
  void finish();

  // These need the mutex.
  void end_command();
  SharedSignal add_milestone(SharedSignal awaited = {}, bool timed = false);
  SharedSignal last_milestone();
  ze_kernel_handle_t kernel_for(const KernelLaunch& launch);

  Device& device_;
  Memory claim_;
  Memory failure_;
  std::timed_mutex mutex_;
  /// Arguments are a kernel's state, so streams share only the modules.
  std::unordered_map<const uint32_t*, Owned<ze_kernel_handle_t>> kernels_;
  std::deque<Milestone> milestones_;
  bool work_since_milestone_ = false;
  uint32_t serial_ = 0;
  Owned<ze_command_list_handle_t> list_;
  std::optional<CallbackThread> callbacks_;
};

}  // namespace tenon::level_zero
