#include "rules/rule.hpp"

#include <algorithm>
#include <tenon/device.hpp>

#include "rules/raw_device.hpp"
#include "runtime/device_state.hpp"
#include "runtime/discovery.hpp"

namespace tenon::conformance {

const std::vector<Rule>& all_rules() {
  static const std::vector<Rule> rules = [] {
    std::vector<Rule> all;
    for (const std::span<const Rule> some :
         {device_rules(), allocator_rules(), format_rules(), stream_rules()}) {
      all.insert(all.end(), some.begin(), some.end());
    }
    return all;
  }();
  return rules;
}

std::string case_name(const Rule& rule) {
  std::string name = fmt::format("runtime.{}.{}", rule.number, rule.aspect);
  std::ranges::replace(name, '-', '_');
  return name;
}

void check_rule(const Case& c) {
  const auto rule = std::ranges::find(all_rules(), c.name, case_name);
  if (rule == all_rules().end()) {
    reject("there is no such rule");
  }
  const detail::Backend backend = detail::selected_backend();
  try {
    RawDevice device(backend.plugin, backend.index, c.seed);
    if (!rule->needs_closed_device) {
      device.handle = default_device().state().handle;
    }
    rule->check(device);
  } catch (Verdict& verdict) {
    verdict.message = fmt::format("{}: {}", rule->number, verdict.message);
    throw;
  }
}

}  // namespace tenon::conformance
