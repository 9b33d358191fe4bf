// From a failed case to the smallest that fails alike.
#pragma once

#include <functional>

#include "cases/case.hpp"

namespace tenon::conformance {

struct Shrunk {
  Case c;
  /// Whether `c` differs from the case that was given.
  bool changed = false;
  /// What it has, and passes without: phrases that follow "only when".
  std::vector<std::string> depends_on;
};

enum class Trial : uint8_t { fails_alike, passes, tells_nothing };

/// Only ever makes a case plainer, so a kernel gets nothing that the host does not promise it.
Shrunk shrink(const Case& failed, const std::function<Trial(const Case&)>& attempt);

}  // namespace tenon::conformance
