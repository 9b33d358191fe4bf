// Values as single lines of versioned JSON. Bytes that are not UTF-8 become U+FFFD.
#pragma once

#include <string>
#include <string_view>

#include "cases/backend_info.hpp"
#include "cases/case.hpp"

namespace tenon::conformance {

/// For Case, Result and BackendInfo.
template <class T>
std::string serialise(const T& value);

/// Throws Error if the text is not such a value, or is of another version.
template <class T>
T deserialise(std::string_view text);

}  // namespace tenon::conformance
