#include "options.hpp"

#include <CLI/CLI.hpp>
#include <charconv>
#include <cstdlib>
#include <iostream>
#include <string>

namespace fashion {
namespace {

CLI::Validator at_least(int64_t least) {
  const auto complaint = [least](const std::string& text) -> std::string {
    int64_t value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error == std::errc() && *end == '\0' && value >= least) {
      return "";
    }
    return "expected a whole number from " + std::to_string(least) + " up, not " + text;
  };
  return {complaint, ""};
}

}  // namespace

Options parse_options(int argc, char** argv) {
  Options options;
  std::string autocast = "off";
  CLI::App app("Trains a small CNN on Fashion-MNIST, on the backend that TENON_BACKEND selects.",
               "fashion_mnist");
  app.add_option("folder", options.folder, "Where the four IDX files are, gzipped or not")
      ->required();
  app.add_option("--autocast", autocast, "Train in mixed precision")
      ->check(CLI::IsMember({"off", "bfloat16"}))
      ->capture_default_str();
  app.add_option("--epochs", options.epochs, "Passes over the training set")
      ->check(at_least(1))
      ->capture_default_str();
  app.add_option("--batch-size", options.batch_size, "Examples in a step")
      ->check(at_least(1))
      ->capture_default_str();
  app.add_option("--seed", options.seed, "For the first weights and the order of the examples")
      ->check(at_least(0))
      ->capture_default_str();
  app.add_option("--max-steps", options.max_steps, "Stop training after this many steps")
      ->check(at_least(1));
  app.add_option("--max-examples", options.max_examples,
                 "Use only this many training examples, and this many test examples")
      ->check(at_least(1));
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help) {
    std::exit(app.exit(help));
  } catch (const CLI::ParseError& error) {
    std::cerr << "fashion_mnist: " << error.what() << " (see --help)\n";
    std::exit(2);
  }
  options.autocast = autocast == "bfloat16";
  return options;
}

}  // namespace fashion
