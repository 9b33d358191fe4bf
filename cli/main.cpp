// The `tenon` command. It exits with 0 for success, 1 for a failed check, and 2 for a wrong call or
// set-up.
#include <fmt/format.h>

#include <iostream>
#include <tenon/error.hpp>

#include "command.hpp"
#include "runner/child_roles.hpp"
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

int run(int argc, char** argv) {
  CLI::App app("Tenon: a backend SDK for accelerator vendors.", "tenon");
  app.set_version_flag("--version", fmt::format("tenon {} (plugin ABI {}.{})", TENON_VERSION,
                                                TENON_ABI_MAJOR, TENON_ABI_MINOR));
  app.footer(kEnvironmentHelp);
  app.require_subcommand(0, 1);
  std::map<const CLI::App*, Action> actions;
  for (const auto& [name, declare] : Command::all()) {
    CLI::App* command = app.add_subcommand(name);
    actions.emplace(command, declare(*command));
  }

  try {
    app.parse(argc, argv);
    if (app.get_subcommands().empty()) {
      std::cerr << app.help();
      return kWrongCall;
    }
    return actions.at(app.get_subcommands()[0])();
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    const std::vector<CLI::App*> chosen = app.get_subcommands();
    throw tenon::SetupError(fmt::format("{}. See `tenon {}--help`.", error.what(),
                                        chosen.empty() ? "" : chosen[0]->get_name() + ' '));
  }
}

}  // namespace

std::map<std::string, Command::Declare>& Command::all() {
  static std::map<std::string, Declare> commands;
  return commands;
}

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
