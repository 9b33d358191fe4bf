#include "runtime/host_services.hpp"

#include <cstring>
#include <memory>
#include <tenon/device.hpp>
#include <utility>

#include "runtime/device_failure.hpp"
#include "runtime/fail.hpp"
#include "runtime/log.hpp"

namespace tenon::detail {
namespace {

/// Fixed in size: a plugin that is out of memory must still be able to say so.
struct Failure {
  TenonStatus status;
  char message[1024];
};
thread_local Failure last_failure;

TenonStatus note_failure(TenonStatus status, const char* message) {
  Failure& failure = last_failure;
  const std::string_view text = message != nullptr ? message : "";
  failure.status = status;
  failure.message[text.copy(failure.message, sizeof failure.message - 1)] = '\0';
  return status;
}

void log_for_plugin(int32_t level, const char* message) {
  log_line(level, message != nullptr ? message : "");
}

std::string meaning_of(TenonStatus status) {
  switch (status) {
    case TENON_DECLINED:
      return "declined";
    case TENON_OUT_OF_MEMORY:
      return "out of memory";
    case TENON_BAD_INDEX:
      return "an index is out of range";
    case TENON_DIVISION_BY_ZERO:
      return "integer division by zero";
    case TENON_DEVICE_LOST:
      return "the device is lost";
    case TENON_DOES_NOT_FIT:
      return "an int64 value does not fit in the 32 bits that the device has for it";
    default:
      return fmt::format("the plugin returned status {} without a message", status);
  }
}

}  // namespace

const TenonHost host_services = {
    .struct_size = sizeof(TenonHost),
    .abi_major = TENON_ABI_MAJOR,
    .abi_minor = TENON_ABI_MINOR,
    .fail = note_failure,
    .log = log_for_plugin,
    .thread_count = get_num_threads,
};

std::string take_message(TenonStatus status) {
  Failure& failure = last_failure;
  return std::exchange(failure.status, TENON_OK) == status && status != TENON_OK ? failure.message
                                                                                 : "";
}

std::string take_failure(TenonStatus status) {
  std::string message = take_message(status);
  return message.empty() ? meaning_of(status) : message;
}

void throw_failure(TenonStatus status, std::string_view what) {
  const std::string message = fmt::format("{}: {}", what, take_failure(status));
  switch (status) {
    case TENON_OUT_OF_MEMORY:
      throw OutOfMemoryError(message);
    case TENON_BAD_INDEX:
      throw IndexError(message);
    case TENON_DIVISION_BY_ZERO:
      throw ZeroDivisionError(message);
    case TENON_DEVICE_LOST:
      throw DeviceLostError(message);
    default:
      throw PluginError(message);
  }
}

}  // namespace tenon::detail
