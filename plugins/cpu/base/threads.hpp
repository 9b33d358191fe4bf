// Parallel loops on OpenMP's pool, which oneDNN uses too.
#pragma once

#include <cstdint>

namespace tenon_cpu {

// The least work that pays for waking a thread. One unit is adding a float to another.
constexpr int64_t work_per_thread = 1 << 15;

// How many threads the host allows: 1 inside a parallel region, ours or the program's, and after a
// fork.
int available_threads();

// How many threads to share `items` among, when they take `work` together.
inline int threads_for(int64_t items, int64_t work) {
  const int64_t useful = items < work / work_per_thread ? items : work / work_per_thread;
  if (useful < 2) {
    return 1;
  }
  const int available = available_threads();
  return useful < available ? static_cast<int>(useful) : available;
}

using ShareFunction = void (*)(const void* body, int thread, int64_t begin, int64_t end);
void run_shares(int threads, int64_t items, ShareFunction function, const void* body);

// Cuts [0, items) into `threads` shares, and calls `body(thread, begin, end)` for each. The body
// must not throw.
template <class Body>
void parallel_for(int threads, int64_t items, const Body& body) {
  run_shares(
      threads, items,
      [](const void* erased, int thread, int64_t begin, int64_t end) {
        (*static_cast<const Body*>(erased))(thread, begin, end);
      },
      &body);
}

// Makes oneDNN use exactly `threads` on this thread, then restores the program's OpenMP settings.
class ThreadLimit {
 public:
  explicit ThreadLimit(int threads);
  ThreadLimit(const ThreadLimit&) = delete;
  ~ThreadLimit();

 private:
  int threads_;
  int saved_threads_;
  bool saved_dynamic_;
};

}  // namespace tenon_cpu
