// What a report amounts to. Every form of it is written from this, so that they all agree.
#pragma once

#include <array>

#include "reports/baseline.hpp"
#include "reports/causes.hpp"

namespace tenon::conformance {

struct Counts {
  int64_t& operator[](Grade grade) { return by_grade[static_cast<size_t>(grade)]; }
  int64_t operator[](Grade grade) const { return by_grade[static_cast<size_t>(grade)]; }
  /// Declined and host cases too.
  int64_t skipped() const;
  /// All but the inapplicable ones.
  int64_t total() const;
  /// "3 failed, 2 on the host": all that are above 0, but for passed and inapplicable.
  std::string shortfall() const;

  std::array<int64_t, kGradeCount> by_grade{};
};

enum class Standing : uint8_t { met, not_met, undecided };
std::span<const std::string_view> names_of(Standing);

struct ProfileVerdict {
  Profile profile;
  Standing standing;
  /// The passes among its required cases, and all that stand against it.
  Counts counts;
  std::string detail;
};

struct UnusedWaiver {
  const Waiver* waiver;
  /// False if a filter or an early end may have kept its cases from running.
  bool stale;

  std::string describe() const;
};

/// It points into the report, which must outlive it.
struct Assessment {
  Assessment(const Report& of, const Report* baseline);

  const Report& report;
  std::map<Tier, Counts> tiers;
  Counts counts;
  std::vector<ProfileVerdict> profiles;
  std::vector<Cause> causes;
  std::vector<UnusedWaiver> unused_waivers;
  std::optional<Comparison> comparison;

  /// Why the run is no success. Empty if it is one.
  std::vector<std::string> objections;
  /// Why it does not have all its cases. Empty if it does.
  std::string partial;

  bool is_success() const { return objections.empty(); }
  /// "PASS", "FAIL (partial)", "PASS on an emulated device"
  std::string headline() const;
  /// The headline, the objections, why it is partial, and for a success how far the profiles hold.
  std::string verdict() const;
};

}  // namespace tenon::conformance
