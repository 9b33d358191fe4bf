// TENON_PROFILE. docs/observing.md describes the trace.
#pragma once

#include <map>
#include <mutex>

#include "observe/device_clock.hpp"
#include "observe/listener.hpp"
#include "observe/summary.hpp"
#include "observe/trace_file.hpp"

namespace tenon::detail {

class Profile final : public Listener {
 public:
  /// Throws SetupError. It must last as long as the clock has marks.
  Profile(const std::string& path, DeviceClock& clock) : clock_(clock), file_(path) {}

  State begin(const Activity& activity) override;
  void end(const Activity& activity, const State& state) override;

  /// After the clock's own: puts the trace in place, and prints the summary.
  void finish();

 private:
  struct Begun {
    int64_t time = 0;
    MarkRef mark;
  };
  struct OpenRange {
    std::string name;
    profiler::Scope scope;
    int thread;
    int64_t time;
  };

  void end_op(const Activity& activity, const Begun& begun);
  // These need `mutex_`.
  void write_range(uint64_t id, const OpenRange& range, bool nests, std::string_view arguments);
  void write_memory(DeviceState& device, int64_t time);
  int track_of(const StreamState& stream, int thread);

  DeviceClock& clock_;
  /// Guards the rest. Taken after the clock's lock.
  std::mutex mutex_;
  TraceFile file_;
  Summary summary_;
  std::map<uint64_t, OpenRange> open_ranges_;
  std::map<std::pair<const StreamState*, int>, int> tracks_;
  std::map<const DeviceState*, std::pair<int64_t, int64_t>> memory_;
};

}  // namespace tenon::detail
