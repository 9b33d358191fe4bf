// Whole files. All of these throw SetupError, naming the path and the cause.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tenon::conformance {

/// Refuses a file of more than `most_mebibytes` before it reads any of it.
std::string read_whole_file(const std::string& path, uint64_t most_mebibytes);

/// The text of a report, within the limits on size and nesting that docs/safety.md states.
std::string read_json_text(const std::string& path);

/// Afterwards, even after a crash, `path` is either the old file or the whole new one.
void write_whole_file(const std::string& path, std::string_view contents);

/// Leaves the file as it is.
void require_writable(const std::string& path);

/// Makes the folder if it is not there.
void require_writable_folder(const std::string& path);

}  // namespace tenon::conformance
