// Runs conformance on each faulty plugin, filtered to what is broken, and counts those it catches.
#include <fmt/ranges.h>
#include <sys/wait.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <atomic>
#include <cstdio>
#include <filesystem>
#include <future>
#include <map>
#include <mutex>
#include <thread>

#include "faults/draw_mutant.hpp"
#include "faults/trial.hpp"
#include "runner/text.hpp"

namespace tenon::faults {
namespace {

using conformance::shell_quoted;

struct Ran {
  int status;
  std::string output;
};

std::string command_for(const std::string& fault, const Trial& trial) {
  const std::filesystem::path build = TENON_BINARY_DIR;
  const std::string file = "libtenon_" + trial.base + ".so";
  const std::filesystem::path shipped = build / "lib/tenon" / file;
  return fmt::format(
      "FAULT={} FAULT_BASE={} TENON_BACKEND={} {} conform {} --jobs 1 --fail-fast --shrink 0",
      fault,
      shell_quoted(
          (std::filesystem::exists(shipped) ? shipped : build / "test_plugins" / file).string()),
      shell_quoted((build / "faulty_plugins/libtenon_faulty.so").string()),
      shell_quoted((build / "bin/tenon").string()), trial.flags);
}

Ran run(const std::string& command) {
  // NOLINTNEXTLINE(bugprone-command-processor): it is the command that a report prints
  FILE* pipe = popen(("ulimit -c 0; " + command + " 2>&1").c_str(), "re");
  if (pipe == nullptr) {
    return {-1, "cannot start a shell"};
  }
  std::string output;
  for (int letter = 0; (letter = std::fgetc(pipe)) != EOF;) {
    output += static_cast<char>(letter);
  }
  const int status = pclose(pipe);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, output};
}

class Trials {
 public:
  /// Prints what is wrong, if anything is.
  void judge(const Trial& trial) {
    const bool must_fail = trial.kind == Kind::mistake;
    std::string command = command_for(trial.name, trial);
    Ran ran = run(command);
    std::string problem;
    if (ran.status != (must_fail ? 1 : 0)) {
      problem = must_fail ? "SURVIVED" : "FALSE ALARM";
    } else if (must_fail && !trial.is_shown_by(ran.output)) {
      problem = fmt::format("FAILED WITHOUT \"{}\"", fmt::join(trial.symptoms, "\" OR \""));
    } else if (must_fail) {
      command = command_for(trial.control, trial);
      ran = run_once(command);
      problem = ran.status == 0 ? "" : "FAILS WITHOUT THE FAULT";
    }
    const std::scoped_lock lock(mutex_);
    ++counts_[trial.kind].all;
    counts_[trial.kind].good += problem.empty() ? 1 : 0;
    if (!problem.empty()) {
      fmt::print("{}: {}\n  {}\n{}\n", problem, trial.name, command, ran.output);
      std::fflush(stdout);
    }
  }

  /// Prints the counts, and says whether all went as it should.
  bool finish() const {
    constexpr std::pair<Kind, const char*> kLines[] = {{Kind::correct, "no false alarm in"},
                                                       {Kind::prevented, "core prevents"},
                                                       {Kind::mistake, "caught"}};
    for (const auto& [kind, words] : kLines) {
      if (const auto found = counts_.find(kind); found != counts_.end()) {
        fmt::print("{} {} of {}\n", words, found->second.good, found->second.all);
      }
    }
    return std::ranges::all_of(
        counts_, [](const auto& entry) { return entry.second.good == entry.second.all; });
  }

 private:
  struct Count {
    int good = 0;
    int all = 0;
  };

  Ran run_once(const std::string& command) {
    std::unique_lock lock(mutex_);
    const std::shared_future<Ran> result =
        unbroken_.try_emplace(command, std::async(std::launch::deferred, run, command))
            .first->second;
    lock.unlock();
    return result.get();
  }

  std::mutex mutex_;
  std::map<Kind, Count> counts_;
  std::map<std::string, std::shared_future<Ran>> unbroken_;
};

int check_faults(int argc, char** argv) {
  CLI::App app("Checks that conformance catches plugins that were broken on purpose.",
               "./dev faults");
  std::vector<std::string> prefixes;
  int random = 200;
  uint64_t seed = 0;
  unsigned jobs = std::max(std::thread::hardware_concurrency(), 1U);
  bool list = false;
  app.add_option("NAME", prefixes,
                 "Only the faults whose names start like this; `mutant` for the random ones");
  app.add_option("--random", random, "How many random faults to add to the hand-built ones")
      ->capture_default_str()
      ->check(CLI::NonNegativeNumber);
  app.add_option("--seed", seed, "Of the random faults")->capture_default_str();
  app.add_option("--jobs", jobs, "Runs at a time")->check(CLI::Range(1, 256));
  app.add_flag("--list", list, "Print the names, and run nothing");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }

  std::vector<Trial> all;
  for (const Fault& fault : all_faults()) {
    if (fault.kind != Kind::fixture) {
      all.push_back(trial_of(fault));
    }
  }
  for (int number = 0; number < random; ++number) {
    all.push_back(trial_of(draw_mutant(seed, number)));
  }
  for (const std::string& prefix : prefixes) {
    if (std::ranges::none_of(all,
                             [&](const Trial& trial) { return trial.name.starts_with(prefix); })) {
      fmt::print(stderr, "faults: no fault's name starts with {}. --list shows them.\n",
                 conformance::printable(prefix));
      return 2;
    }
  }
  std::erase_if(all, [&](const Trial& trial) {
    return !prefixes.empty() && std::ranges::none_of(prefixes, [&](const std::string& prefix) {
      return trial.name.starts_with(prefix);
    });
  });
  if (list) {
    std::ranges::for_each(
        all, [](const Trial& trial) { fmt::print("{}  {}\n", trial.name, trial.flags); });
    return 0;
  }

  Trials trials;
  std::atomic<size_t> next = 0;
  std::vector<std::jthread> threads;
  while (threads.size() < jobs) {
    threads.emplace_back([&] {
      for (size_t i = next++; i < all.size(); i = next++) {
        trials.judge(all[i]);
      }
    });
  }
  threads.clear();
  return trials.finish() ? 0 : 1;
}

}  // namespace
}  // namespace tenon::faults

int main(int argc, char** argv) { return tenon::faults::check_faults(argc, argv); }
