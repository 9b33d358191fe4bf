// The `tenon` command. It exits with 0 for success, 1 for a failed check, and 2 for a wrong call or
// set-up.
#include <CLI/CLI.hpp>
#include <iostream>

#include "commands.hpp"
#include "options.hpp"
#include "runner/child_roles.hpp"
#include "runner/operand_files.hpp"
#include "runner/text.hpp"

/// For builds with AddressSanitizer: ALLOC-3 asks for more memory than there is, on purpose.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" TENON_EXPORT const char* __asan_default_options() {
  return "allocator_may_return_null=1";
}

namespace {

using namespace tenon::cli;
using namespace tenon::conformance;

constexpr int kWrongCall = 2;

constexpr const char* kEnvironment = R"(Environment:
  TENON_BACKEND: NAME, NAME:INDEX or the path of a plugin. The default is cpu.
  TENON_PLUGIN_PATH: more folders that hold libtenon_NAME.so, separated by colons.
  TENON_FALLBACK: with `error`, an op that would run on the host fails.

Exit status: 0 for success, 1 for a failed check, 2 for a wrong call or set-up.)";

int run(int argc, char** argv) {
  CLI::App app("Tenon: a backend SDK for accelerator vendors.", "tenon");
  app.set_version_flag("--version", fmt::format("tenon {} (plugin ABI {}.{})", TENON_VERSION,
                                                TENON_ABI_MAJOR, TENON_ABI_MINOR));
  app.footer(kEnvironment);
  app.require_subcommand(0, 1);

  ConformOptions options;
  CLI::App* conform_command = app.add_subcommand("conform", "Check the selected backend");
  add_conform_options(*conform_command, options);
  conform_command->footer(std::string("GoogleTest's flags work too: --gtest_filter='kernel.add.*', "
                                      "--gtest_output=xml:FILE, and its sharding variables.\n\n") +
                          kEnvironment);
  std::vector<std::string> reports;
  CLI::App* report =
      app.add_subcommand("report", "Merge reports of conform --json, or write other forms of one");
  report->add_option("REPORT", reports, "The shards of one run")->required()->option_text("...");
  add_report_options(*report, options.reports);
  std::string operands;
  CLI::App* replay_command =
      app.add_subcommand("replay", "Run one saved case in this process, as a debugger needs");
  replay_command->add_option("FILE", operands, "A file of operands that conform wrote")
      ->required()
      ->option_text(" ");
  double probe_timeout = 10;
  CLI::App* backends =
      app.add_subcommand("backends", "List each plugin with its devices, or why it cannot be used");
  add_seconds(*backends, "--timeout", probe_timeout,
              "Give up on a plugin that takes longer (default: 10)");
  CLI::App* ops =
      app.add_subcommand("ops", "List the ops and their routes on the selected backend");
  add_seconds(*ops, "--timeout", options.timeout,
              "Give up on a sample that takes longer (default: 60)");

  std::vector<std::string> arguments;
  const bool conforms = argc > 1 && argv[1] == conform_command->get_name();
  for (const std::string argument : std::span(argv, argc).subspan(1)) {
    (conforms && argument.starts_with("--gtest_") ? options.gtest_flags : arguments)
        .push_back(argument);
  }
  try {
    app.parse(std::vector(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    const std::vector<CLI::App*> chosen = app.get_subcommands();
    throw tenon::SetupError(fmt::format("{}. See `tenon {}--help`.", error.what(),
                                        chosen.empty() ? "" : chosen[0]->get_name() + ' '));
  }

  if (conform_command->parsed()) {
    return conform(options);
  }
  if (report->parsed()) {
    return publish_stored(reports, options.reports);
  }
  if (replay_command->parsed()) {
    return replay(operands);
  }
  if (backends->parsed()) {
    list_backends(probe_timeout);
  } else if (ops->parsed()) {
    return list_ops(options.timeout) ? 0 : 1;
  } else {
    std::cerr << app.help();
    return kWrongCall;
  }
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const std::optional<int> served = serve_if_child(argc, argv);
    return served ? *served : run(argc, argv);
  } catch (const std::exception& error) {
    std::cout.flush();
    std::cerr << "tenon: " << printable(error.what()) << '\n';
    return kWrongCall;
  }
}
