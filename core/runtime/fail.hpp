// Formatted exceptions, built out of line so that checks cost their callers little code.
#pragma once

#include <fmt/format.h>

#include <string>
#include <tenon/dtype.hpp>
#include <tenon/error.hpp>
#include <tenon/shape.hpp>

template <>
struct fmt::formatter<tenon::IntArrayRef> : formatter<std::string> {
  auto format(tenon::IntArrayRef list, format_context& context) const {
    return formatter<std::string>::format(tenon::to_string(list), context);
  }
};

namespace tenon {

inline std::string_view format_as(DType dtype) { return to_string(dtype); }

namespace detail {

template <class Exception>
[[noreturn, gnu::cold, gnu::noinline]] void throw_formatted(fmt::string_view format,
                                                            fmt::format_args arguments) {
  throw Exception(fmt::vformat(format, arguments));
}

template <class Exception = Error, class... Args>
[[noreturn, gnu::cold]] void fail(fmt::format_string<const Args&...> format,
                                  const Args&... arguments) {
  throw_formatted<Exception>(format.get(), fmt::make_format_args(arguments...));
}

}  // namespace detail
}  // namespace tenon
