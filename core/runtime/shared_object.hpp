#pragma once

#include <filesystem>

namespace tenon::detail {

/// Loads a shared object for good, with its symbols kept to itself, and finds one of them.
/// Throws Error with the cause.
void* load_symbol(const std::filesystem::path& path, const char* symbol);

/// The folder that libtenon was loaded from.
std::filesystem::path library_folder();

}  // namespace tenon::detail
