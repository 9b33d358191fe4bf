// What the C++ test plugins share. Each plugin has its own copy of the state.
//
// Their static objects are never destroyed: the host may call a plugin from its own static
// destructors, which run after the plugin's.
#pragma once

#include <tenon/plugin.h>

#include <atomic>
#include <new>
#include <span>
#include <stdexcept>
#include <vector>

#include "counters.h"
#include "kernels.hpp"

namespace fixture {

// Set by tenon_plugin_init.
inline const TenonHost* host;

// Thrown inside `guarded`.
inline void require(bool holds, const char* complaint) {
  if (!holds) {
    throw std::logic_error(complaint);
  }
}

// Turns an exception from `body` into a status.
TenonStatus guarded(auto body) noexcept {
  try {
    return body();
  } catch (const std::bad_alloc&) {
    return host->fail(TENON_OUT_OF_MEMORY, "the device's memory is full");
  } catch (const std::exception& error) {
    return host->fail(TENON_FAILED, error.what());
  }
}

template <int32_t devices>
TenonStatus count(int32_t* result) {
  *result = devices;
  return TENON_OK;
}

// The reference plugin's entries for the primitives, which come first in its table.
inline std::span<const TenonKernel> primitives() {
  const std::span<const TenonKernel> all = tenon::reference::kernels();
  size_t size = 0;
  while (all[size].op < 64) {
    ++size;
  }
  return all.first(size);
}

// The bytes of its buffer from an operand's lowest element to the end of its highest.
struct Extent {
  int64_t begin;
  int64_t end;
};

inline Extent extent(const TenonTensor& tensor) {
  const int64_t bytes = tensor.dl.dtype.bits / 8;
  const int64_t first = tensor.dl.byte_offset;
  Extent result{first, first + bytes};
  for (int d = 0; d < tensor.dl.ndim; ++d) {
    const int64_t reach = (tensor.dl.shape[d] - 1) * tensor.dl.strides[d] * bytes;
    (reach < 0 ? result.begin : result.end) += reach;
  }
  return result;
}

struct Counts {
  std::atomic<int64_t> buffers, buffer_bytes, plans, events, streams;
  std::atomic<int64_t> allocate_calls, prepare_calls, stream_synchronize_calls;
};
inline Counts counts;

inline TestCounts read_counts() {
  return {
      counts.buffers, counts.buffer_bytes,   counts.plans,         counts.events,
      counts.streams, counts.allocate_calls, counts.prepare_calls, counts.stream_synchronize_calls};
}

inline constexpr TestCounters counters{
    {sizeof(TestCounters), TEST_COUNTERS_VERSION, TEST_COUNTERS_NAME}, read_counts};
inline constexpr const TenonExtension* extensions[] = {&counters.header, nullptr};

}  // namespace fixture
