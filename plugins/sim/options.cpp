#include "options.hpp"

#include <charconv>
#include <cstdlib>
#include <string_view>
#include <tenon/sdk/status.hpp>

namespace tenon::sim {
namespace {

/// The variable's whole number, from `least` to `most`. It may end in one of `units`, each 1024
/// times the one before. An empty variable counts as unset.
std::optional<uint64_t> number(const char* variable, uint64_t least, uint64_t most,
                               std::string_view units, const char* expected) {
  const char* value = std::getenv(variable);
  if (value == nullptr || *value == '\0') {
    return std::nullopt;
  }
  std::string_view digits = value;
  int shift = 0;
  if (const size_t unit = units.find(digits.back()); unit != std::string_view::npos) {
    shift = 10 * static_cast<int>(unit + 1);
    digits.remove_suffix(1);
  }
  uint64_t count = 0;
  const char* last = value + digits.size();
  const auto [end, error] = std::from_chars(value, last, count);
  if (error != std::errc() || end != last || count < least || count > most >> shift) {
    throw sdk::Failure(TENON_FAILED,
                       std::string(variable) + "=" + value + ": expected " + expected);
  }
  return count << shift;
}

}  // namespace

Options Options::from_environment() {
  Options options;
  options.memory = number("TENON_SIM_MEMORY", 1, uint64_t{1} << 40, "KMG",
                          "a size from 1 byte to 1024G, such as 65536, 512K, 64M or 4G")
                       .value_or(options.memory);
  options.delay_seed = number("TENON_SIM_DELAY", 0, UINT64_MAX, "", "a seed: a whole number");
  options.uncached = number("TENON_SIM_UNCACHED", 0, 1, "", "0 or 1").value_or(0) != 0;
  return options;
}

}  // namespace tenon::sim
