// The `tenon` command. It exits with 0 for success, 1 for a failed check, and 2 for a wrong call or
// set-up.
#include <CLI/CLI.hpp>
#include <iostream>

#include "commands.hpp"
#include "runner/child_roles.hpp"
#include "runner/conform.hpp"
#include "runner/text.hpp"

/// For builds with AddressSanitizer: ALLOC-3 asks for more memory than there is, on purpose.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" TENON_EXPORT const char* __asan_default_options() {
  return "allocator_may_return_null=1";
}

namespace {

using namespace tenon::conformance;

constexpr int kWrongCall = 2;

constexpr const char* kEnvironment = R"(Environment:
  TENON_BACKEND: NAME, NAME:INDEX or the path of a plugin. The default is cpu.
  TENON_PLUGIN_PATH: more folders that hold libtenon_NAME.so, separated by colons.
  TENON_FALLBACK: with `error`, an op that would run on the host fails.

Exit status: 0 for success, 1 for a failed check, 2 for a wrong call or set-up.)";

template <class Enum>
void add_choices(CLI::App& command, const std::string& flag, std::vector<Enum>& chosen,
                 const std::string& help) {
  const auto names = names_of(Enum{});
  const auto choose = [&chosen](const std::vector<std::string>& given) {
    for (const std::string& name : given) {
      chosen.push_back(*from_name<Enum>(name));
    }
  };
  command.add_option_function<std::vector<std::string>>(flag, choose, help)
      ->delimiter(',')
      ->check(CLI::IsMember(std::vector<std::string>(names.begin(), names.end())))
      ->option_text("NAME,...");
}

void add_timeout(CLI::App& command, double& seconds, const std::string& help) {
  const auto is_sensible = [](const std::string& text) {
    const double value = std::strtod(text.c_str(), nullptr);
    return value > 0 && value <= 1e9 ? "" : "expected seconds above 0, not " + text;
  };
  command.add_option("--timeout", seconds, help)->check(is_sensible)->option_text("SECONDS");
}

CLI::App* add_conform(CLI::App& app, ConformOptions& options) {
  CLI::App* command = app.add_subcommand("conform", "Check the selected backend");
  Selection& selection = options.selection;
  command->add_option("--op", selection.subjects, "Only these ops, or rules such as ALLOC-5")
      ->delimiter(',')
      ->option_text("NAME,...");
  add_choices(*command, "--dtype", selection.dtypes, "Only these dtypes, such as float32");
  add_choices(*command, "--tier", selection.tiers, "Only these tiers: runtime, kernel, op");
  command->add_option("--case", selection.names, "Only these cases")
      ->delimiter(',')
      ->option_text("NAME,...");
  command->add_flag("--list", options.list, "Print the cases' names, and run none");
  command->add_option("-j,--jobs", options.jobs, "Workers (default: one per processor, up to 8)")
      ->check(CLI::Range(1, 256))
      ->option_text("N");
  command->add_option("--seed", selection.seed, "Draw other values and layouts (default: 0)")
      ->check([](const std::string& text) {
        return text.starts_with('-') ? "expected 0 or more, not " + text : "";
      })
      ->option_text("N");
  add_timeout(*command, options.timeout, "Fail a case that takes longer (default: 60)");
  command->add_flag("--fail-fast", options.fail_fast, "Stop at the first failure");
  command->footer(std::string("GoogleTest's flags work too: --gtest_filter='kernel.add.*', "
                              "--gtest_output=xml:FILE, and its sharding variables.\n\n") +
                  kEnvironment);
  return command;
}

int run(int argc, char** argv) {
  CLI::App app("Tenon: a backend SDK for accelerator vendors.", "tenon");
  app.set_version_flag("--version", fmt::format("tenon {} (plugin ABI {}.{})", TENON_VERSION,
                                                TENON_ABI_MAJOR, TENON_ABI_MINOR));
  app.footer(kEnvironment);
  app.require_subcommand(0, 1);

  ConformOptions options;
  const CLI::App* conform_command = add_conform(app, options);
  double probe_timeout = 10;
  CLI::App* backends =
      app.add_subcommand("backends", "List each plugin with its devices, or why it cannot be used");
  add_timeout(*backends, probe_timeout, "Give up on a plugin that takes longer (default: 10)");
  CLI::App* ops =
      app.add_subcommand("ops", "List the ops and their routes on the selected backend");
  add_timeout(*ops, options.timeout, "Give up on a sample that takes longer (default: 60)");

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
    throw tenon::SetupError(
        fmt::format("{}. See `tenon {}--help`.", error.what(), conforms ? "conform " : ""));
  }

  if (conform_command->parsed()) {
    return conform(options);
  }
  if (backends->parsed()) {
    tenon::cli::list_backends(probe_timeout);
  } else if (ops->parsed()) {
    return tenon::cli::list_ops(options.timeout) ? 0 : 1;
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
