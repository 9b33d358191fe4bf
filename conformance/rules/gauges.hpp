// Figures that a leak makes grow. Other processes, caches and pools move them too, so no check
// depends on one reading.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string_view>

#include "rules/raw_device.hpp"

namespace tenon::conformance {

struct Gauge {
  /// As in "64 more bytes of the host's heap".
  std::string_view unit;
  std::function<int64_t()> read;
  /// The least growth in one cycle that counts.
  double least;
};

/// These are the process's own.
int64_t heap_bytes();
int64_t mapped_bytes();
int64_t resident_bytes();
int64_t open_files();

/// The bytes that `memory_info` says are in use. Nothing if there is none, or they are the host's.
std::optional<Gauge> device_gauge(const RawDevice& device, double least);

/// Repeats `cycle`, which should leave nothing behind, until no gauge has grown for some rounds.
/// If that never comes, it tries again with `confirming` cycles in each round, so that a cache of
/// bounded size fills, and then rejects the case. It skips it if the gauge also moves by itself.
void expect_no_leak(std::string_view what, std::span<const Gauge> gauges, int confirming,
                    const std::function<void()>& cycle);

}  // namespace tenon::conformance
