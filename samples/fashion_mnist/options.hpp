#pragma once

#include <cstdint>
#include <filesystem>
#include <limits>

namespace fashion {

struct Options {
  std::filesystem::path folder;
  bool autocast = false;  ///< to bfloat16
  int epochs = 2;
  int batch_size = 64;
  int64_t seed = 0;
  int64_t max_steps = std::numeric_limits<int64_t>::max();
  int64_t max_examples = std::numeric_limits<int64_t>::max();
};

/// Ends the program after --help, and with status 2 after a message about a wrong call.
Options parse_options(int argc, char** argv);

}  // namespace fashion
