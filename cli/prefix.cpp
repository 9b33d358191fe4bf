#include <iostream>

#include "command.hpp"
#include "runtime/shared_object.hpp"

namespace tenon::cli {
namespace {

const Command prefix_command("prefix", [](CLI::App& command) -> Action {
  command.description("Print the folder that the SDK is installed in, for CMAKE_PREFIX_PATH");
  return [] {
    std::cout << detail::library_folder().parent_path().string() << '\n';
    return 0;
  };
});

}  // namespace
}  // namespace tenon::cli
