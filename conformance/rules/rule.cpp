#include "rules/rule.hpp"

#include <algorithm>
#include <tenon/device.hpp>

#include "cases/wire.hpp"
#include "rules/raw_device.hpp"
#include "runner/child_roles.hpp"
#include "runtime/device_state.hpp"
#include "runtime/discovery.hpp"

namespace tenon::conformance {
namespace {

/// In Case::attrs: this is the process whose exit another watches.
constexpr const char* kWatched = "watched";

/// A process cannot report its own exit, and many drivers do not survive a fork.
void check_in_another_process(Case c) {
  c.attrs = {kWatched};
  ChildProcess child({kWorkerRole});
  child.channel().send(serialise(c));
  std::optional<std::string> answer;
  while (!answer && child.channel().receive()) {
    answer = child.channel().take_line();
  }
  // The case's own time-out is the limit.
  const std::optional<std::string> failure = child.finish(std::chrono::hours(24));
  if (!answer) {
    reject("the process {} before its work was queued", failure.value_or("exited"));
  }
  if (const auto result = deserialise<Result>(*answer); result.outcome != Outcome::passed) {
    throw Verdict{result.outcome, result.message};
  }
  if (failure) {
    reject("after its main function had returned, the process {}", *failure);
  }
}

}  // namespace

const std::vector<Rule>& all_rules() {
  static const std::vector<Rule> rules = [] {
    std::vector<Rule> all;
    // Each stands on those before it.
    for (const std::span<const Rule> some :
         {allocator_rules(), format_rules(), stream_rules(), event_rules(), transfer_rules(),
          launch_rules(), leak_rules(), device_rules(), abi_rules(), compile_rules()}) {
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
  const bool watched = !c.attrs.empty() && c.attrs[0] == kWatched;
  try {
    if (rule->process == Process::exiting && !watched) {
      check_in_another_process(c);
      return;
    }
    const detail::Backend backend = detail::selected_backend();
    RawDevice device(backend.plugin, backend.index, c.seed);
    if (rule->process == Process::shared) {
      device.handle = default_device().state().handle;
    }
    rule->check(device);
  } catch (Verdict& verdict) {
    if (!watched) {
      verdict.message = fmt::format("{}: {}", rule->number, verdict.message);
    }
    throw;
  }
}

}  // namespace tenon::conformance
