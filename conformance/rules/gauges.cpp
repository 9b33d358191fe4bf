#include "rules/gauges.hpp"

#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <utility>

#ifdef __SANITIZE_ADDRESS__
extern "C" size_t
__sanitizer_get_current_allocated_bytes();  // NOLINT(readability-identifier-naming)
#endif

namespace tenon::conformance {
namespace {

constexpr int kRounds = 16;
/// So many rounds in a row without growth clear a gauge.
constexpr int kCleanRounds = 3;
/// The heap counts small pieces seven at a time, so shorter rounds could all miss a leak.
constexpr int kFirstCycles = 6;

int64_t bytes_in_statm(int field) {
  std::ifstream file("/proc/self/statm");
  int64_t pages = 0;
  for (int i = 0; i <= field; ++i) {
    file >> pages;
  }
  return pages * sysconf(_SC_PAGESIZE);
}

struct Growth {
  const Gauge* gauge;
  double per_cycle;
};

/// The first gauge that never stopped growing.
std::optional<Growth> watch(std::span<const Gauge> gauges, int cycles,
                            const std::function<void()>& cycle) {
  struct Course {
    int64_t first = 0;
    int64_t last = 0;
    int clean_rounds = 0;
  };
  const auto is_cleared = [](const Course& course) { return course.clean_rounds >= kCleanRounds; };
  std::vector<Course> courses(gauges.size());
  for (size_t i = 0; i < gauges.size(); ++i) {
    courses[i].first = courses[i].last = gauges[i].read();
  }
  for (int round = 0; round < kRounds && !std::ranges::all_of(courses, is_cleared); ++round) {
    for (int i = 0; i < cycles; ++i) {
      cycle();
    }
    for (size_t i = 0; i < gauges.size(); ++i) {
      if (Course& course = courses[i]; !is_cleared(course)) {
        const int64_t before = std::exchange(course.last, gauges[i].read());
        const bool grew = static_cast<double>(course.last - before) >= gauges[i].least * cycles;
        course.clean_rounds = grew ? 0 : course.clean_rounds + 1;
      }
    }
  }
  for (size_t i = 0; i < gauges.size(); ++i) {
    const double per_cycle =
        static_cast<double>(courses[i].last - courses[i].first) / (kRounds * cycles);
    if (!is_cleared(courses[i]) && per_cycle >= gauges[i].least / kCleanRounds) {
      return Growth{&gauges[i], per_cycle};
    }
  }
  return std::nullopt;
}

void require_steady(const Gauge& gauge) {
  // Time for what is released in the background.
  pause_briefly();
  const int64_t first = gauge.read();
  for (int i = 0; i < 8; ++i) {
    pause_briefly();
    if (gauge.read() != first) {
      cannot_tell(
          fmt::format("the count of {} changes by itself: is the device shared?", gauge.unit));
    }
  }
}

}  // namespace

int64_t heap_bytes() {
#ifdef __SANITIZE_ADDRESS__
  return static_cast<int64_t>(__sanitizer_get_current_allocated_bytes());
#else
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<int64_t>(heap.uordblks + heap.hblkhd);
#endif
}

int64_t mapped_bytes() {
  // Aligned requests can make the heap grow while the blocks before them lie free.
  return bytes_in_statm(0) - static_cast<int64_t>(mallinfo2().fordblks);
}

int64_t resident_bytes() { return bytes_in_statm(1); }

int64_t open_files() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

std::optional<Gauge> device_gauge(const RawDevice& device, double least) {
  if (device.plugin.allocator.memory_info == nullptr || device.has(TENON_DEVICE_HOST_ADDRESSABLE)) {
    return std::nullopt;
  }
  const auto used = [&device] {
    const TenonMemoryInfo memory = device.memory();
    return static_cast<int64_t>(memory.total_bytes - memory.free_bytes);
  };
  return Gauge{"bytes of the device's memory", used, least};
}

void expect_no_leak(std::string_view what, std::span<const Gauge> gauges, int confirming,
                    const std::function<void()>& cycle) {
  // The first time, anything may be set up.
  cycle();
  const std::optional<Growth> suspected = watch(gauges, std::min(confirming, kFirstCycles), cycle);
  if (!suspected) {
    return;
  }
  const Gauge& gauge = *suspected->gauge;
  if (const std::optional<Growth> growth = watch({&gauge, 1}, confirming, cycle)) {
    require_steady(gauge);
    reject("a leak: each {} leaves {:.0f} more {} in use, {} times over", what, growth->per_cycle,
           gauge.unit, kRounds * confirming);
  }
}

}  // namespace tenon::conformance
