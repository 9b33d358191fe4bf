// The must-pass sets. What a version holds never changes: a new op joins with a new version.
#pragma once

#include <optional>

#include "cases/case.hpp"

namespace tenon::conformance {

inline constexpr int kProfileVersion = 1;

/// Each has the cases of those before it.
enum class Profile : uint8_t { runtime, inference, training };
inline constexpr std::array kProfiles = {Profile::runtime, Profile::inference, Profile::training};

std::span<const std::string_view> names_of(Profile);

struct Membership {
  /// The first that has the case.
  Profile profile;
  /// If not, the case may be left out or skipped, and still must not fail.
  bool required;

  auto operator<=>(const Membership&) const = default;
};

std::optional<Membership> membership_of(const Case& c);

}  // namespace tenon::conformance
