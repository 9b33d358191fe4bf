// The table that TENON_PROFILE prints.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <tuple>

#include "runtime/device_state.hpp"

namespace tenon::detail {

/// "1.25 ms"
std::string show_time(double nanoseconds);
/// "1.5 MiB"
std::string show_bytes(double bytes);

class Summary {
 public:
  struct Totals {
    int64_t calls = 0;
    int64_t host_time = 0;
    /// Of the calls that have one.
    int64_t timed_calls = 0;
    double device_time = 0;
  };

  /// References stay valid. The op's name and its route live for good.
  Totals& of_op(std::string_view name, DeviceState& device, std::string_view route);
  /// Past a limit, all new names share one row.
  Totals& of_range(std::string_view name);

  std::string text() const;

 private:
  std::map<std::tuple<std::string_view, DeviceState*, std::string_view>, Totals> ops_;
  std::map<std::string, Totals, std::less<>> ranges_;
};

}  // namespace tenon::detail
