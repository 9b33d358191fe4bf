#include <fmt/format.h>

#include "command.hpp"
#include "new/project.hpp"
#include "options.hpp"

namespace tenon::cli {
namespace {

const Command new_command("new", [](CLI::App& command) -> Action {
  const auto name = std::make_shared<std::string>();
  const auto language = std::make_shared<Language>(Language::cpp);
  command.description("Write a plugin's project, which builds and passes conformance as it is");
  command.add_option("NAME", *name, "The backend's name, and the new folder's")
      ->required()
      ->option_text(" ");
  add_language(command, *language, "C99, or C++20 (the default)");
  return [=] {
    write_project(*name, *language);
    fmt::print(
        "Wrote {0}/. Its README.md says how to add kernels. To build and check it:\n\n"
        "  cd {0}\n"
        "  cmake -B build && cmake --build build -j\n"
        "  ctest --test-dir build --output-on-failure\n",
        *name);
    return 0;
  };
});

}  // namespace
}  // namespace tenon::cli
