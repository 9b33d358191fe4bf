#include "device/fibre.hpp"

#include <sys/mman.h>

#include <new>

#include "device/sanitizer.hpp"

// Saves the registers that the x86-64 System V ABI has a callee keep, and changes stacks.
extern "C" void emulator_switch_stacks(void** saved, void* next);
asm(R"(
  .pushsection .text
  .type emulator_switch_stacks, @function
emulator_switch_stacks:
  push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
  mov %rsp, (%rdi)
  mov %rsi, %rsp
  pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
  ret
  .size emulator_switch_stacks, . - emulator_switch_stacks
  .popsection
)");

namespace emulator {
namespace {

constexpr size_t kStackBytes = 256 << 10;
constexpr size_t kGuardBytes = 4096;
constexpr size_t kCacheLine = 64;
constexpr int kSavedRegisters = 6;

Fibre* leaving = nullptr;
Fibre* arriving = nullptr;

}  // namespace

Fibre* Fibre::with_stack() {
  void* mapping = mmap(nullptr, kGuardBytes + kStackBytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (mapping == MAP_FAILED || mprotect(mapping, kGuardBytes, PROT_NONE) != 0) {
    throw std::bad_alloc();
  }
  static size_t count = 0;
  auto* fibre = new Fibre;
  fibre->bottom_ = static_cast<char*>(mapping) + kGuardBytes;
  // Staggered, or the tops of all stacks would compete for the same few lines of the cache.
  fibre->bytes_ = kStackBytes - (count++ * 5 * kCacheLine % kGuardBytes);
  return fibre;
}

void Fibre::restart(void (*entry)()) {
  entry_ = entry;
  auto** top = reinterpret_cast<void**>(static_cast<char*>(const_cast<void*>(bottom_)) + bytes_);
  top[-1] = nullptr;  // where backtraces end
  top[-2] = reinterpret_cast<void*>(&begin);
  top[-3] = nullptr;  // the frame pointer
  stack_pointer_ = top - 2 - kSavedRegisters;
}

void Fibre::abandon() { set_accessible(bottom_, bytes_, true); }

void Fibre::switch_to(Fibre& next) {
  leaving = this;
  arriving = &next;
  void* fake_stack = nullptr;
  if (has_sanitizer()) {
    __sanitizer_start_switch_fiber(&fake_stack, next.bottom_, next.bytes_);
  }
  emulator_switch_stacks(&stack_pointer_, next.stack_pointer_);
  finish_switch(fake_stack);
}

void Fibre::begin() {
  finish_switch(nullptr);
  arriving->entry_();
}

void Fibre::finish_switch(void* fake_stack) {
  if (has_sanitizer()) {
    __sanitizer_finish_switch_fiber(fake_stack, &leaving->bottom_, &leaving->bytes_);
  }
}

}  // namespace emulator
