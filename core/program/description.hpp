// A blueprint as JSON. docs/export.md has the format.
#pragma once

#include "program/blueprint.hpp"

namespace tenon::detail {

/// The CRC-32 of each stored tensor.
using Checksums = std::map<std::string, uint32_t>;

std::string describe(const Blueprint& blueprint, const Checksums& checksums);

/// Throws Error with the cause. In what it returns, each buffer and variable that is named exists,
/// and each call has as many operands and attributes as its op. See check_blueprint for the rest.
Blueprint read_description(std::string_view text, Checksums& checksums);

}  // namespace tenon::detail
