#include "base/threads.hpp"

#include <omp.h>
#include <pthread.h>

#include <algorithm>

#include "base/call.hpp"

namespace tenon_cpu {
namespace {

// GNU's OpenMP runtime would wait for ever for the pool's threads, which a fork does not copy.
bool is_forked_child = false;
[[maybe_unused]] const int fork_handler =
    pthread_atfork(nullptr, nullptr, [] { is_forked_child = true; });

}  // namespace

int available_threads() {
  const int allowed = host->thread_count();
  if (allowed <= 1 || is_forked_child || omp_in_parallel() || omp_get_max_active_levels() == 0) {
    return 1;
  }
  return std::min(allowed, omp_get_thread_limit());
}

void run_shares(int threads, int64_t items, ShareFunction function, const void* body) {
  if (threads == 1) {
    function(body, 0, 0, items);
    return;
  }
  const auto start = [&](int64_t share) {
    return share * (items / threads) + std::min(share, items % threads);
  };
  // A loop over the shares, because OpenMP may give fewer threads than were asked for.
#pragma omp parallel for num_threads(threads) schedule(static, 1)
  for (int share = 0; share < threads; ++share) {
    function(body, share, start(share), start(share + 1));
  }
}

ThreadLimit::ThreadLimit(int threads)
    : threads_(threads), saved_threads_(omp_get_max_threads()), saved_dynamic_(omp_get_dynamic()) {
  if (threads_ != saved_threads_) {
    omp_set_num_threads(threads_);
  }
  if (saved_dynamic_) {
    omp_set_dynamic(false);
  }
}

ThreadLimit::~ThreadLimit() {
  if (threads_ != saved_threads_) {
    omp_set_num_threads(saved_threads_);
  }
  if (saved_dynamic_) {
    omp_set_dynamic(true);
  }
}

}  // namespace tenon_cpu
