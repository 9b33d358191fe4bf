// A signature that a plugin wrote (VENDOR-1).
#pragma once

#include <optional>
#include <string>
#include <tenon/vendor_op.hpp>
#include <vector>

namespace tenon::detail {

struct VendorSignature {
  /// Throws Error, saying what it expected where.
  explicit VendorSignature(std::string_view text);

  std::string name;
  /// All after the name, as Op reads it; and with the defaults, for people.
  std::string parameters;
  std::string parameters_with_defaults;
  /// One for each attribute.
  std::vector<std::optional<VendorOp::Attribute>> defaults;
};

}  // namespace tenon::detail
