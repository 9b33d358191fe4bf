// Failures that a vendor knows of, each with a reason. docs/reports.md describes the file.
#pragma once

#include <string>
#include <vector>

namespace tenon::conformance {

struct Waiver {
  /// A case's name, in which `*` stands for any text and `?` for one character.
  std::string pattern;
  std::string reason;
  int line = 0;

  bool matches(const std::string& name) const;
};

/// Throws SetupError, naming the file and the line.
std::vector<Waiver> read_waivers(const std::string& path);

}  // namespace tenon::conformance
