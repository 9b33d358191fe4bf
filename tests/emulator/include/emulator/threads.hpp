// What a running kernel asks of the emulator. One kernel runs at a time, on one host thread.
#pragma once

#include <emulator/runtime.hpp>

namespace emulator {

/// Where the running thread is.
struct Position {
  Dim3 thread;
  Dim3 block;
  Dim3 block_size;
  Dim3 grid_size;
  int warp_size;
  /// Differs for every block that this process runs.
  uint64_t block_serial;
  unsigned char* dynamic_shared;
};

extern Position position;

/// A place in a kernel's source. As a default argument, it is the caller's.
struct Site {
  explicit Site(const char* in_file = __builtin_FILE(), int at_line = __builtin_LINE())
      : file(in_file), line(at_line) {}

  const char* file;
  int line;
};

/// Waits for the block's other threads. Returns how many of them passed true.
int barrier(bool predicate, Site site);

enum class Exchange : uint8_t { index, up, down, butterfly, ballot };

/// A shuffle of `value`, or a ballot on it, among the lanes of `mask`. HIP has no masks: there it
/// is among the lanes that arrive at `site`.
uint64_t exchange(Exchange kind, uint64_t mask, uint64_t value, int operand, int width, Site site);

/// Ends the kernel with a sticky error.
[[noreturn]] void trap(Error error, const char* what, Site site);

/// Stands beside each `__shared__` variable, which is how the emulator finds it.
struct SharedMarker {
  uint64_t block_serial;
  struct SharedVariables* variables;
};

void claim_shared(SharedMarker& marker);

inline void enter(SharedMarker& marker) {
  if (marker.block_serial != position.block_serial) {
    claim_shared(marker);
  }
}

}  // namespace emulator
