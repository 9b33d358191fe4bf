// Gives each parser its seeds, what earlier runs have found, and mutations of those.
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <set>

#include "coverage.hpp"
#include "mutator.hpp"
#include "targets.hpp"

namespace tenon::fuzz {
namespace {

namespace fs = std::filesystem;

constexpr const char* kUsage =
    "usage: fuzz [TARGET...] [--seconds N | --runs N] [--seed N] [--output FOLDER]\n"
    "Each target runs for so long, 60 seconds by default. An input that fails goes to FOLDER.\n";
/// An input that takes longer has hung.
constexpr unsigned kSecondsForAnInput = 60;
constexpr size_t kMostValid = 16;

struct Request {
  std::set<std::string> targets;
  uint64_t seconds = 60;
  /// If above 0, this counts instead.
  uint64_t runs = 0;
  uint64_t seed = 1;
  fs::path output = fs::current_path();
};

/// In memory that the parent shares, which finds it there after a crash.
struct CurrentInput {
  size_t size;
  char bytes[1 << 20];
};

std::vector<std::string> findings_of(const Target& target) {
  std::set<fs::path> paths;
  for (const auto& entry : fs::directory_iterator(TENON_SOURCE_DIR "/tests/fuzz/findings")) {
    if (entry.path().filename().string().starts_with(target.name + '-')) {
      paths.insert(entry.path());
    }
  }
  std::vector<std::string> inputs;
  for (const fs::path& path : paths) {
    inputs.push_back(contents_of(path));
  }
  return inputs;
}

void explore(const Target& target, const Request& request, CurrentInput& current) {
  const auto run = [&](const std::string& input) {
    current.size = input.copy(current.bytes, sizeof current.bytes);
    alarm(kSecondsForAnInput);
    return target.run(input);
  };
  std::vector<std::string> corpus = target.seeds;
  if (!std::ranges::all_of(corpus, run)) {
    throw std::logic_error("a seed is refused");
  }
  for (const std::string& finding : findings_of(target)) {
    run(corpus.emplace_back(finding));
  }
  take_new_coverage();

  // Half of the runs start from the seeds or the latest inputs that were taken, to get deep.
  std::vector<std::string> valid = target.seeds;
  Mutator mutator(request.seed);
  const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(request.seconds);
  uint64_t runs = 0;
  uint64_t taken = 0;
  for (; request.runs > 0 ? runs < request.runs : std::chrono::steady_clock::now() < end; ++runs) {
    std::string input = mutator.next(runs % 2 == 0 ? corpus : valid);
    if (run(input)) {
      valid.resize(std::max(valid.size(), target.seeds.size() + taken % kMostValid + 1));
      valid[target.seeds.size() + taken++ % kMostValid] = input;
    }
    if (take_new_coverage()) {
      corpus.push_back(std::move(input));
    }
  }
  fmt::print("{:12} {} inputs, {} taken, {} kept, {} branches\n", target.name, runs, taken,
             corpus.size(), covered_branches());
  if (runs >= 1000 && (taken == 0 || taken == runs)) {
    throw std::logic_error("the mutations do not reach both sides of the parser");
  }
}

/// In a process of its own, in an empty folder.
bool survives(const Target& target, const Request& request, CurrentInput& current) {
  const fs::path folder = request.output / fmt::format("empty-{}", getpid());
  fs::create_directories(folder);
  std::fflush(stdout);
  const pid_t child = fork();
  if (child == 0) {
    fs::current_path(folder);
    explore(target, request, current);
    std::exit(0);
  }
  int status = 1;
  waitpid(child, &status, 0);
  fs::remove(folder);
  if (status == 0) {
    return true;
  }
  const std::string_view input(current.bytes, current.size);
  const fs::path path =
      request.output / fmt::format("{}-{:x}", target.name, std::hash<std::string_view>()(input));
  std::ofstream(path, std::ios::binary) << input;
  fmt::print("{:12} FAILED{}. Its last input is {}: move it to tests/fuzz/findings.\n", target.name,
             WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM ? " by hanging" : "",
             path.string());
  return false;
}

bool read_request(const std::vector<std::string_view>& words, Request& request) {
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string_view word = words[i];
    if (!word.starts_with('-')) {
      request.targets.emplace(word);
      continue;
    }
    const std::string_view value = ++i < words.size() ? words[i] : "";
    uint64_t* number = word == "--seconds" ? &request.seconds
                       : word == "--runs"  ? &request.runs
                       : word == "--seed"  ? &request.seed
                                           : nullptr;
    if (word == "--output" && !value.empty()) {
      request.output = fs::absolute(value);
    } else if (number == nullptr || std::from_chars(value.begin(), value.end(), *number) !=
                                        std::from_chars_result{value.end(), std::errc()}) {
      return false;
    }
  }
  return true;
}

int run_fuzzer(const std::vector<std::string_view>& words) {
  const std::vector<Target> targets = all_targets();
  const auto is_known = [&](const std::string& name) {
    return std::ranges::count(targets, name, &Target::name) != 0;
  };
  Request request;
  if (!read_request(words, request) || !std::ranges::all_of(request.targets, is_known)) {
    fmt::print(stderr, "{}The targets:", kUsage);
    std::ranges::for_each(targets, [](const Target& t) { fmt::print(stderr, " {}", t.name); });
    fmt::print(stderr, "\n");
    return 2;
  }
  void* shared = mmap(nullptr, sizeof(CurrentInput), PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) {
    throw std::bad_alloc();
  }
  int failures = 0;
  for (const Target& target : targets) {
    if (request.targets.empty() || request.targets.contains(target.name)) {
      failures += survives(target, request, *static_cast<CurrentInput*>(shared)) ? 0 : 1;
    }
  }
  return failures == 0 ? 0 : 1;
}

}  // namespace
}  // namespace tenon::fuzz

int main(int argc, char** argv) { return tenon::fuzz::run_fuzzer({argv + 1, argv + argc}); }
