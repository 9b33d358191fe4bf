// What `check_faults` runs for one plugin, and what counts as catching it.
#pragma once

#include <string>
#include <vector>

#include "faults/fault.hpp"
#include "faults/mutant.hpp"

namespace tenon::faults {

struct Trial {
  /// As FAULT takes them: the plugin, and the same wrapper without the mistake.
  std::string name;
  std::string control;
  std::string flags;
  /// The failure's text has one of these.
  std::vector<std::string> symptoms;
  std::string base;
  Kind kind;

  /// Whether what `tenon conform` printed has a failure that the mistake explains.
  bool is_shown_by(std::string_view output) const;
};

Trial trial_of(const Fault& fault);
Trial trial_of(const Mutant& mutant);

}  // namespace tenon::faults
