#pragma once

#include <cstdint>

namespace tenon::detail {

/// How often this thread has chosen a stream, or has ordered, awaited or asked about queued work,
/// through the public API. A graph repeats none of that, so a recording watches this.
extern constinit thread_local uint64_t stream_calls;

}  // namespace tenon::detail
