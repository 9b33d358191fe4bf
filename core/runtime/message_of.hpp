#pragma once

#include <exception>
#include <string>

namespace tenon::detail {

inline std::string message_of(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const std::exception& known) {
    return known.what();
  } catch (...) {
    return "an unknown C++ exception";
  }
}

}  // namespace tenon::detail
