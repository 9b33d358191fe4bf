// Stacks that are switched by hand, which is some twenty times faster than swapcontext.
#pragma once

#include <cstddef>

namespace emulator {

class Fibre {
 public:
  /// Stands for the calling host thread, so that fibres can switch back to it.
  Fibre() = default;

  /// A fibre with a stack of its own, which lasts as long as the process.
  static Fibre* with_stack();

  /// The next switch to this fibre calls `entry`, which never returns.
  void restart(void (*entry)());

  /// Forgets frames that will never return.
  void abandon();

  /// This is the running fibre.
  void switch_to(Fibre& next);

 private:
  static void begin();
  static void finish_switch(void* fake_stack);

  void* stack_pointer_ = nullptr;
  const void* bottom_ = nullptr;
  size_t bytes_ = 0;
  void (*entry_)() = nullptr;
};

}  // namespace emulator
