// `tenon conform`, and the two commands that read what it wrote.
#include <fmt/ranges.h>

#include <charconv>
#include <cstdlib>
#include <random>

#include "collectives/conform_ranks.hpp"
#include "command.hpp"
#include "options.hpp"
#include "runner/conform.hpp"
#include "runner/operand_files.hpp"
#include "runner/text.hpp"
#include "runtime/settings.hpp"

namespace tenon::cli {
namespace {

using namespace conformance;
using Options = std::vector<CLI::Option*>;

template <class Enum>
CLI::Option* add_choices(CLI::App& command, const std::string& flag, const std::string& help,
                         const std::function<void(Enum)>& choose) {
  const auto names = names_of(Enum{});
  return command.add_option(flag, help)
      ->check(CLI::IsMember(std::vector<std::string>(names.begin(), names.end())))
      ->each([choose](const std::string& name) { choose(*from_name<Enum>(name)); })
      ->option_text("NAME");
}

CLI::Option* as_list(CLI::Option* option) {
  return option->delimiter(',')->expected(1, -1)->allow_extra_args()->take_all()->option_text(
      "NAME,...");
}

CLI::Option* add_shard(CLI::App& command, Plan& plan) {
  const auto parse = [&plan](const std::string& text) {
    const size_t slash = text.find('/');
    plan.shard = detail::parse_count(text.substr(0, slash)).value_or(0);
    plan.shards =
        slash == std::string::npos ? 0 : detail::parse_count(text.substr(slash + 1)).value_or(0);
    return plan.shard >= 1 && plan.shard <= plan.shards
               ? ""
               : "expected I/N with I from 1 to N, not " + text;
  };
  return command.add_option("--shard", "Only every Nth case, from the Ith; `tenon report` merges")
      ->check(parse)
      ->option_text("I/N");
}

CLI::Option* add_seed(CLI::App& command, uint64_t& seed) {
  const auto parse = [&seed](const std::string& text) {
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), seed);
    return error == std::errc() && *end == '\0'
               ? ""
               : "expected a whole number from 0 to 2^64 - 1, not " + text;
  };
  return command
      .add_option("--seed", "Draw other values and layouts (default: 0; any, with --fuzz)")
      ->check(parse)
      ->option_text("N");
}

void exclude(const Options& these, const Options& those) {
  for (CLI::Option* one : these) {
    for (CLI::Option* other : those) {
      one->excludes(other);
    }
  }
}

Options add_report_options(CLI::App& command, ReportOptions& options) {
  command.option_defaults()->group("Reports");
  return {
      add_text(command, "--json", options.json, "FILE", "Write the report that tenon reads again"),
      add_text(command, "--junit", options.junit, "FILE", "Write JUnit XML"),
      add_text(command, "--html", options.html, "FILE", "Write one self-contained page"),
      add_text(command, "--baseline", options.baseline, "REPORT",
               "List regressions since this one"),
      add_text(command, "--waivers", options.waivers, "FILE",
               "Known failures: PATTERN REASON on each line")};
}

void add_conform_options(CLI::App& command, ConformOptions& options) {
  Plan& plan = options.plan;
  Selection& selection = plan.selection;
  command.option_defaults()->group("Which cases");
  CLI::Option* level = add_choices<Level>(command, "--level", "smoke, default or full",
                                          [&](Level chosen) { selection.level = chosen; });
  CLI::Option* profile = add_choices<Profile>(
      command, "--profile", "runtime, inference or training; fail unless it is met",
      [&](Profile chosen) { plan.profile = chosen; });
  const Options filters = {
      as_list(command.add_option("--op", selection.subjects,
                                 "Only these ops, or rules such as ALLOC-5"))
          ->check(refuse_empty),
      as_list(add_choices<DType>(command, "--dtype", "Only these dtypes, such as float32",
                                 [&](DType chosen) { selection.dtypes.push_back(chosen); })),
      as_list(add_choices<Tier>(
          command, "--tier", fmt::format("Only these tiers: {}", fmt::join(names_of(Tier{}), ", ")),
          [&](Tier chosen) { selection.tiers.push_back(chosen); }))};
  CLI::Option* names =
      as_list(command.add_option("--case", selection.names, "Only these cases, in this order"))
          ->check(refuse_empty);
  CLI::Option* shard = add_shard(command, plan);
  CLI::Option* seed = add_seed(command, selection.seed);
  CLI::Option* fuzz =
      add_seconds(command, "--fuzz", plan.fuzz, "Draw new cases for so long, instead");
  const Options stored = {add_text(command, "--rerun-failed", options.rerun_failed, "REPORT",
                                   "Only what failed in this --json report"),
                          add_text(command, "--resume", options.resume, "REPORT",
                                   "Go on with this --json report, and update it")};
  const Options no_run = {
      command.add_flag("--list", options.list, "Print the cases' names, and run none")
          ->option_text(" "),
      add_text(command, "--export", options.export_to, "FOLDER",
               "Write their operands and results, and run none")};

  command.option_defaults()->group("The run");
  command.add_option("-j,--jobs", options.jobs, "Workers (default: one per processor, up to 8)")
      ->check(CLI::Range(1, 256))
      ->option_text("N");
  add_seconds(command, "--timeout", options.timeout,
              "For a small case; large ones get more (default: 60)");
  CLI::Option* budget =
      add_seconds(command, "--budget", options.budget, "Run the most telling cases for so long");
  command.add_flag("--fail-fast", options.fail_fast, "Stop at the first failure");
  add_seconds(command, "--shrink", options.shrink, "For shrinking all failures, or 0 (default: 20)",
              /*may_be_zero=*/true);
  add_text(command, "--artifacts", options.artifacts, "FOLDER",
           "For their operands (default: a temporary one)");

  exclude(no_run, add_report_options(command, options.reports));
  exclude({no_run[0]}, {no_run[1]});
  exclude(no_run, {fuzz, stored[1]});
  exclude({profile}, filters);
  exclude({profile}, {names, fuzz});
  exclude({fuzz}, {level, names, shard, budget});
  exclude(stored, filters);
  exclude(stored, {level, profile, names, shard, seed, fuzz});
  exclude({stored[0]}, {stored[1]});
  command.callback([&selection, seed, fuzz] {
    if (*fuzz && !*seed) {
      selection.seed = std::random_device()();
    }
  });
}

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
  command.footer(std::string("GoogleTest's flags work too: --gtest_filter='kernel.add.*', "
                             "--gtest_output=xml:FILE, and its sharding variables.\n\n") +
                 kEnvironmentHelp);
  command.allow_extras();
  return [=, &command] {
    ignore_observers();
    options->gtest_flags = command.remaining();
    for (const std::string& flag : options->gtest_flags) {
      if (!flag.starts_with('-') && flag.find(".so") != std::string::npos) {
        throw SetupError(fmt::format(
            "conform takes no file. To check a plugin, run: TENON_BACKEND={} tenon conform",
            shell_quoted(flag)));
      }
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
