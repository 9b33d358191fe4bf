#pragma once

#include <string>
#include <vector>

namespace tenon::fuzz {

struct Target {
  std::string name;
  /// Whether the parser took the input. Any exception that gets out is a finding: a refusal that
  /// is not of the documented type, or a result that breaks a promise.
  bool (*run)(const std::string& input);
  /// Inputs that it takes.
  std::vector<std::string> seeds;
};

std::vector<Target> all_targets();

std::string contents_of(const std::string& path);

}  // namespace tenon::fuzz
