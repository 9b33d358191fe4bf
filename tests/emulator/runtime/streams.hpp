// What copies and launches need of streams. A null stream is the current device's default one.
#pragma once

#include <emulator/runtime.hpp>
#include <functional>

namespace emulator {

/// Throws a Fault if the handle is no live stream, or its device is lost.
int device_of(Stream* stream);

/// Queues work for the device. It is dropped if the device is lost by then, and loses the device if
/// it throws a Fault. No two such pieces of work run at once.
void enqueue(Stream* stream, std::function<void()> work);

void wait_for_stream(Stream* stream);
void wait_for_device(int device);

}  // namespace emulator
