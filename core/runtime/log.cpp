#include "runtime/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <tenon/plugin.h>

#include <algorithm>
#include <array>

#include "runtime/settings.hpp"

namespace tenon::detail {
namespace {

/// Our own, outside spdlog's registry, so that a program's spdlog set-up and ours leave each other
/// alone. Never destroyed: tensors in static storage may outlive it otherwise.
spdlog::logger& logger() {
  static spdlog::logger* const instance = [] {
    auto* made = new spdlog::logger("tenon", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made->set_pattern("tenon: %l: %v");
    made->set_level(spdlog::level::trace);
    return made;
  }();
  return *instance;
}

}  // namespace

bool logs(int level) { return std::min<int>(level, TENON_LOG_ERROR) >= settings().log_level; }

void log_line(int level, std::string_view message) {
  constexpr std::array levels = {spdlog::level::debug, spdlog::level::info, spdlog::level::warn,
                                 spdlog::level::err};
  if (logs(level)) {
    logger().log(levels[std::min<int>(level, TENON_LOG_ERROR)], message);
  }
}

}  // namespace tenon::detail
