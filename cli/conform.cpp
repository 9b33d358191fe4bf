// `tenon conform`, and the two commands that read what it wrote.
#include <algorithm>
#include <cstdlib>

#include "collectives/conform_ranks.hpp"
#include "command.hpp"
#include "options.hpp"
#include "runner/operand_files.hpp"

namespace tenon::cli {
namespace {

using namespace conformance;

/// The suite has its own oracle, and counts a plugin's events and waits.
void ignore_observers() {
  for (const char* variable : {"TENON_COMPARE", "TENON_PROFILE"}) {
    unsetenv(variable);
  }
}

const Command conform_command("conform", [](CLI::App& command) -> Action {
  const auto options = std::make_shared<ConformOptions>();
  command.description("Check the selected backend; under mpiexec, its collectives");
  add_conform_options(command, *options);
  const auto saved = std::make_shared<std::string>();
  const std::vector<CLI::Option*> others = command.get_options();
  CLI::Option* const replays =
      command
          .add_option("--replay", *saved, "Run only the case that TENON_COMPARE or a failure saved")
          ->option_text("FILE");
  command.footer(std::string("GoogleTest's flags work too: --gtest_filter='kernel.add.*', "
                             "--gtest_output=xml:FILE, and its sharding variables.\n\n") +
                 kEnvironmentHelp);
  command.allow_extras();
  return [=, &command] {
    ignore_observers();
    if (*replays) {
      if (command.remaining_size() > 0 || std::ranges::any_of(others, [](const CLI::Option* other) {
            return other->count() > 0;
          })) {
        throw CLI::ValidationError("--replay takes no other option");
      }
      return replay(*saved);
    }
    options->gtest_flags = command.remaining();
    for (const std::string& flag : options->gtest_flags) {
      if (!flag.starts_with("--gtest_")) {
        throw CLI::ExtrasError(std::vector{flag});
      }
    }
    return is_one_of_many_ranks() ? conform_as_rank(*options) : conform(*options);
  };
});

const Command report_command("report", [](CLI::App& command) -> Action {
  const auto files = std::make_shared<std::vector<std::string>>();
  const auto options = std::make_shared<ReportOptions>();
  command.description("Merge reports of conform --json, or write other forms of one");
  command.add_option("REPORT", *files, "The shards of one run")->required()->option_text("...");
  add_report_options(command, *options);
  return [=] { return publish_stored(*files, *options); };
});

const Command replay_command("replay", [](CLI::App& command) -> Action {
  const auto file = std::make_shared<std::string>();
  command.description("Run one saved case in this process, as a debugger needs");
  command.add_option("FILE", *file, "A file of operands that conform or TENON_COMPARE wrote")
      ->required()
      ->option_text(" ");
  return [=] {
    ignore_observers();
    return replay(*file);
  };
});

}  // namespace
}  // namespace tenon::cli
