// Where the device's work runs. Every copy and kernel goes through `submit`.
#pragma once

#include <tenon/plugin.h>

// This device is synchronous, so it has no streams and the work runs at once.
template <class Work>
void submit(TenonStream* stream, const char* name, const Work& work) {
  work();
}
