#pragma once

#include <string>

namespace bench {

struct Options {
  int rounds = 0;
  std::string filter;

  bool selects(const std::string& row) const { return row.find(filter) != std::string::npos; }
};

/// A benchmark's main function. It returns 1 if results disagree and 2 for a wrong call or set-up.
/// A missed target is printed but is no failure, since a busy machine can cause one.
int run_program(int argc, char** argv, int default_rounds, void (*body)(const Options&));

}  // namespace bench
