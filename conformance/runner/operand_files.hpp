// A case's operands and expected results in a safetensors file. docs/reports.md describes it.
#pragma once

#include <string>

#include "cases/case.hpp"

namespace tenon::conformance {

/// Whether the case is one call of an op, of a size that the oracle takes.
bool has_operands(const Case& c);

std::string operand_file(const std::string& folder, const Case& c);

/// Writes that file, without opening the device under test. Passes if it did so. Never throws.
Result save_operands(const Case& c, const std::string& folder);

/// `tenon replay`: runs the file's case in this process, and returns the exit status. Throws
/// SetupError.
int replay(const std::string& path);

}  // namespace tenon::conformance
