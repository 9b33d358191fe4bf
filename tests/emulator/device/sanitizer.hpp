// AddressSanitizer's interface. The symbols are weak, so one build of the emulator serves kernels
// that are instrumented and kernels that are not.
#pragma once

#include <cstddef>

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {
#define EMULATOR_WEAK [[gnu::weak, gnu::visibility("default")]]
EMULATOR_WEAK void __asan_poison_memory_region(const volatile void* address, size_t bytes);
EMULATOR_WEAK void __asan_unpoison_memory_region(const volatile void* address, size_t bytes);
EMULATOR_WEAK void __sanitizer_start_switch_fiber(void** fake_stack, const void* bottom,
                                                  size_t bytes);
EMULATOR_WEAK void __sanitizer_finish_switch_fiber(void* fake_stack, const void** old_bottom,
                                                   size_t* old_bytes);
#undef EMULATOR_WEAK
}
// NOLINTEND(readability-identifier-naming)

namespace emulator {

/// What fresh memory holds: NaN in every float type.
constexpr int kPoison = 0xff;

inline bool has_sanitizer() { return __asan_poison_memory_region != nullptr; }

inline void set_accessible(const void* address, size_t bytes, bool accessible) {
  if (has_sanitizer()) {
    (accessible ? __asan_unpoison_memory_region : __asan_poison_memory_region)(address, bytes);
  }
}

}  // namespace emulator
