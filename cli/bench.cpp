#include <cmath>

#include "bench/session.hpp"
#include "bench/side.hpp"
#include "cases/case.hpp"
#include "command.hpp"
#include "options.hpp"

namespace tenon::cli {
namespace {

void add_list(CLI::App& command, const std::string& flag, std::vector<std::string>& chosen,
              const std::string& help, std::span<const std::string_view> names = {}) {
  CLI::Option* option = command.add_option(flag, chosen, help)->delimiter(',');
  option->option_text("NAME,...");
  if (!names.empty()) {
    option->check(CLI::IsMember(std::vector<std::string>(names.begin(), names.end())));
  }
}

const Command bench_command("bench", [](CLI::App& command) -> Action {
  const auto options = std::make_shared<BenchOptions>();
  const auto served = std::make_shared<std::string>();
  command.description("Time the selected backend's kernels, beside another or an earlier run");
  add_list(command, "--op", options->ops,
           "These ops, on whatever route (default: those that it has kernels for)");
  add_list(command, "--dtype", options->dtypes,
           "These dtypes (default: one for each op, float32 if it has that)",
           conformance::names_of(DType{}));
  add_list(command, "--size", options->sizes,
           "tiny, small or large (default: the largest that --longest-call allows)", kSizeNames);
  CLI::Option* against = add_text(command, "--against", options->against, "BACKEND",
                                  "Time this one too, in turns: a name or a path");
  add_text(command, "--baseline", options->baseline, "FILE", "Compare with an earlier --json")
      ->excludes(against);
  command
      .add_option("--max-slowdown", options->max_slowdown,
                  "Fail if a row is this much slower than the other side's")
      ->check(refuse_empty)
      ->option_text("PERCENT");
  add_text(command, "--json", options->json, "FILE", "Write the results");
  add_seconds(command, "--time", options->time, "Go on timing a row for so long (default: 0.2)");
  add_seconds(command, "--longest-call", options->longest_call,
              "Take a smaller size than would need longer (default: 0.5)");
  add_seconds(command, "--timeout", options->timeout,
              "Give up on a step that takes longer (default: 60)");
  command.add_option(kServeFlag, *served)->group("");
  return [=] {
    if (!served->empty()) {
      return serve_side(*served);
    }
    if (const std::optional<double> percent = options->max_slowdown) {
      if (options->against.empty() && options->baseline.empty()) {
        throw CLI::RequiresError("--max-slowdown", "--against or --baseline");
      }
      if (!std::isfinite(*percent) || *percent < 0) {
        throw CLI::ValidationError("--max-slowdown", "expected a percentage of 0 or more");
      }
    }
    return bench(*options);
  };
});

}  // namespace
}  // namespace tenon::cli
