// Whole files. All of these throw SetupError, naming the path and the cause.
#pragma once

#include <string>
#include <string_view>

namespace tenon::conformance {

std::string read_whole_file(const std::string& path);

/// Afterwards, even after a crash, `path` is either the old file or the whole new one.
void write_whole_file(const std::string& path, std::string_view contents);

/// Leaves the file as it is.
void require_writable(const std::string& path);

/// Makes the folder if it is not there.
void require_writable_folder(const std::string& path);

}  // namespace tenon::conformance
