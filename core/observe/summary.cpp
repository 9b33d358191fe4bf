#include "observe/summary.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <vector>

namespace tenon::detail {
namespace {

constexpr size_t kMostRangeNames = 1024;
constexpr size_t kRowsShown = 15;

struct Row {
  std::string label;
  Summary::Totals totals;
};

std::string table(std::string_view heading, std::vector<Row> rows, bool with_device) {
  const auto line = [&](std::string_view label, const auto& calls, std::string_view host,
                        std::string_view device) {
    return fmt::format("  {:<52} {:>9} {:>11}{}\n", label, calls, host,
                       with_device ? fmt::format(" {:>12}", device) : "");
  };
  std::ranges::stable_sort(rows, std::greater(), [](const Row& row) {
    return row.totals.timed_calls > 0 ? row.totals.device_time
                                      : static_cast<double>(row.totals.host_time);
  });
  if (rows.size() > kRowsShown + 1) {
    Summary::Totals& rest = rows[kRowsShown].totals;
    for (size_t i = kRowsShown + 1; i < rows.size(); ++i) {
      rest.calls += rows[i].totals.calls;
      rest.host_time += rows[i].totals.host_time;
      rest.timed_calls += rows[i].totals.timed_calls;
      rest.device_time += rows[i].totals.device_time;
    }
    rows[kRowsShown].label = fmt::format("({} more)", rows.size() - kRowsShown);
    rows.resize(kRowsShown + 1);
  }
  std::string text = rows.empty() ? "" : line(heading, "calls", "host time", "device time");
  for (const auto& [label, totals] : rows) {
    text += line(label, totals.calls, show_time(static_cast<double>(totals.host_time)),
                 totals.timed_calls > 0 ? show_time(totals.device_time) : "-");
  }
  return text;
}

std::string scaled(double value, double step, std::array<std::string_view, 4> units) {
  size_t unit = 0;
  for (; value >= step && unit + 1 < units.size(); ++unit) {
    value /= step;
  }
  const int decimals = unit == 0 || value >= 100 ? 0 : (value >= 10 ? 1 : 2);
  return fmt::format("{:.{}f} {}", value, decimals, units[unit]);
}

}  // namespace

std::string show_time(double nanoseconds) {
  return scaled(nanoseconds, 1000, {"ns", "us", "ms", "s"});
}

std::string show_bytes(double bytes) { return scaled(bytes, 1024, {"B", "KiB", "MiB", "GiB"}); }

Summary::Totals& Summary::of_op(std::string_view name, DeviceState& device,
                                std::string_view route) {
  return ops_[{name, &device, route}];
}

Summary::Totals& Summary::of_range(std::string_view name) {
  const auto found = ranges_.find(name);
  return found != ranges_.end()
             ? found->second
             : ranges_[std::string(ranges_.size() < kMostRangeNames ? name : "(other names)")];
}

std::string Summary::text() const {
  constexpr std::string_view kLabel = "{:<30} {:<10} {}";
  std::vector<Row> ops;
  // With the calls that the device ran without being timed.
  std::map<DeviceState*, int64_t> devices;
  bool any_timed = false;
  for (const auto& [key, totals] : ops_) {
    const auto& [name, device, route] = key;
    ops.push_back({fmt::format(kLabel, name, device->label, route), totals});
    devices[device] +=
        device->asynchronous && route != "core" ? totals.calls - totals.timed_calls : 0;
    any_timed = any_timed || totals.timed_calls > 0;
  }
  std::vector<Row> ranges;
  for (const auto& [name, totals] : ranges_) {
    ranges.push_back({fmt::format("{:?}", name), totals});
  }
  std::string all = table(fmt::format(kLabel, "op", "device", "route"), std::move(ops), any_timed) +
                    table("range", std::move(ranges), false);
  for (const auto& [device, untimed] : devices) {
    const MemoryStats stats = device->allocator.stats();
    all += fmt::format("  {}: at most {} allocated, and {} reserved.\n", device->label,
                       show_bytes(static_cast<double>(stats.peak_allocated_bytes)),
                       show_bytes(static_cast<double>(stats.peak_reserved_bytes)));
    if (untimed > 0) {
      all += fmt::format("  {}: {} calls have no device time, as {}.\n", device->label, untimed,
                         device->plugin.device.event_elapsed == nullptr
                             ? "its plugin has no event_elapsed"
                             : "it was too far behind the host, or an event failed");
    }
  }
  return all;
}

}  // namespace tenon::detail
