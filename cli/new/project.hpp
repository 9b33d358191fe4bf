// A new plugin's project, from the files in templates/.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "language.hpp"

namespace tenon::cli {

struct TemplateFile {
  /// Under common/, c/ or cpp/.
  std::string_view path;
  std::string_view text;
};

std::span<const TemplateFile> template_files();

/// Makes the folder `name` in the working directory, whole or not at all. Throws SetupError.
void write_project(const std::string& name, Language language);

}  // namespace tenon::cli
