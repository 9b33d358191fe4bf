#include "options.hpp"

#include <cstdlib>

namespace tenon::cli {

CLI::Option* add_text(CLI::App& command, const std::string& flag, std::string& text,
                      const std::string& kind, const std::string& help) {
  return command.add_option(flag, text, help)->check(refuse_empty)->option_text(kind);
}

CLI::Option* add_seconds(CLI::App& command, const std::string& flag, double& seconds,
                         const std::string& help, bool may_be_zero) {
  const auto is_sensible = [may_be_zero](const std::string& text) {
    const double value = std::strtod(text.c_str(), nullptr);
    const bool fits = (value > 0 && value <= 1e8) || (may_be_zero && text == "0");
    return fits ? "" : "expected seconds above 0, not " + text;
  };
  return command.add_option(flag, seconds, help)->check(is_sensible)->option_text("SECONDS");
}

CLI::Option* add_language(CLI::App& command, Language& language, const std::string& help) {
  return command.add_option("--lang", help)
      ->check(CLI::IsMember({"c", "cpp"}))
      ->each([&language](const std::string& name) {
        language = name == "c" ? Language::c : Language::cpp;
      })
      ->option_text("c|cpp");
}

}  // namespace tenon::cli
