// Runs the sample as a user does, and reads what it prints.
#pragma once

#include <fmt/format.h>
#include <sys/wait.h>

#include <cstdio>
#include <stdexcept>
#include <string>
#include <vector>

namespace fashion {

struct Outcome {
  int status = 0;
  std::string output;  ///< with stderr

  /// The number after each occurrence of `label`.
  std::vector<double> numbers_after(const std::string& label) const {
    std::vector<double> numbers;
    for (size_t at = output.find(label); at != std::string::npos; at = output.find(label, at + 1)) {
      numbers.push_back(std::stod(output.substr(at + label.size())));
    }
    return numbers;
  }
  std::vector<double> losses() const { return numbers_after(" loss "); }
  double accuracy() const { return numbers_after("Test accuracy: ").at(0); }
  double fallbacks() const { return numbers_after("Calls that fell back to the host: ").at(0); }
};

inline Outcome run_sample(const std::string& arguments, const std::string& backend = "cpu") {
  const std::string command = fmt::format("TENON_BACKEND='{}' '{}/bin/fashion_mnist' {} 2>&1",
                                          backend, TENON_BINARY_DIR, arguments);
  FILE* pipe = popen(command.c_str(), "r");  // NOLINT(bugprone-command-processor)
  if (pipe == nullptr) {
    throw std::runtime_error("could not start " + command);
  }
  Outcome outcome;
  for (int c = std::fgetc(pipe); c != EOF; c = std::fgetc(pipe)) {
    outcome.output.push_back(static_cast<char>(c));
  }
  const int status = pclose(pipe);
  outcome.status = WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  return outcome;
}

}  // namespace fashion
