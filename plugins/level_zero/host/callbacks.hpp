// Level Zero has no host callbacks. A thread stands in, between two events of the command list.
#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "host/signals.hpp"

namespace tenon::level_zero {

struct Callback {
  SharedSignal reached;  ///< by the device
  void (*function)(void*);
  void* argument;
  SharedSignal returned;  ///< by the host
};

class CallbackThread {
 public:
  CallbackThread() : thread_([this](const std::stop_token& stop) { serve(stop); }) {}

  void queue(Callback callback);

 private:
  void serve(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<Callback> queued_;
  std::jthread thread_;
};

}  // namespace tenon::level_zero
