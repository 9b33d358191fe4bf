// Failures, grouped by what probably causes them.
#pragma once

#include <string>
#include <vector>

#include "reports/report.hpp"

namespace tenon::conformance {

using NamedRecord = std::pair<const std::string, Record>;

struct Cause {
  /// The op whose kernel is to blame, or else the op or rule that failed.
  std::string subject;
  /// As symptom_of() gives it.
  std::string symptom;
  /// The first stands for all: it is the smallest of the lowest tier.
  std::vector<const NamedRecord*> failures;

  /// "neg: KERNEL-3"
  std::string title() const;
  /// "in float16, float32; also breaks sub, mse_loss"
  std::string extent() const;
};

/// The rule that a message cites, or all of it for a crash or a hang. Otherwise empty.
std::string symptom_of(const std::string& message, bool fatal);

/// Lower tiers first, as the others stand on them. Waived failures are left out.
std::vector<Cause> group_failures(const Report& report);

struct FailureText {
  /// In lines: the message and the operands, and those of the smallest case.
  std::string call;
  /// Sentences on what it depends on.
  std::vector<std::string> findings;
  /// Commands and files, each after its label.
  std::vector<std::pair<std::string_view, std::string>> aids;
};

FailureText failure_text(const Report& report, const NamedRecord& failed);

/// All of that, in lines.
std::string describe_failure(const Report& report, const NamedRecord& failed);

}  // namespace tenon::conformance
