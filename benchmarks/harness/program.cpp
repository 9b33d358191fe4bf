#include "harness/program.hpp"

#include <CLI/CLI.hpp>
#include <cstdio>
#include <iostream>
#include <stdexcept>
#include <tenon/device.hpp>
#include <tenon/error.hpp>

namespace bench {

int run_program(int argc, char** argv, int default_rounds, void (*body)(const Options&)) {
  Options options{.rounds = default_rounds};
  CLI::App app("Measures Tenon's cpu plugin beside a peer.");
  app.add_option("--rounds", options.rounds, "How often each row is timed")
      ->check(CLI::Range(1, 1'000'000))
      ->capture_default_str();
  app.add_option("--filter", options.filter, "Only the rows whose name holds this text");
  const auto report = [](const std::exception& error, int status) {
    std::cerr << "bench: " << error.what() << '\n';
    return status;
  };
  try {
    app.parse(argc, argv);
    std::setvbuf(stdout, nullptr, _IOLBF, 0);
    if (tenon::default_device() != tenon::host_device()) {
      throw tenon::SetupError("the peers run on the CPU, so TENON_BACKEND must be cpu");
    }
    body(options);
    return 0;
  } catch (const CLI::Success& help) {
    return app.exit(help);
  } catch (const CLI::ParseError& error) {
    return report(error, 2);
  } catch (const std::invalid_argument& error) {
    return report(error, 2);
  } catch (const tenon::SetupError& error) {
    return report(error, 2);
  } catch (const std::exception& error) {
    return report(error, 1);
  }
}

}  // namespace bench
