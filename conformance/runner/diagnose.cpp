#include "runner/diagnose.hpp"

#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <set>

#include "reports/causes.hpp"
#include "reports/files.hpp"
#include "runner/operand_files.hpp"
#include "runner/shrink.hpp"
#include "runner/text.hpp"
#include "runtime/fail.hpp"

namespace tenon::conformance {
namespace {

constexpr size_t kNamesInACommand = 20;

bool fails_alike(const Result& a, const Result& b) {
  return a.outcome == b.outcome && a.timed_out == b.timed_out &&
         symptom_of(a.message, a.crashed) == symptom_of(b.message, b.crashed);
}

}  // namespace

std::string tenon_command(std::string_view launcher) {
  std::set<std::string> words;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    const std::string_view text = *variable;
    const size_t split = text.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
    if (text.starts_with("TENON_") && split < text.size() - 1 && text[split] == '=') {
      words.insert(
          fmt::format("{}={} ", text.substr(0, split), shell_quoted(text.substr(split + 1))));
    }
  }
  return printable(
      fmt::format("{}{}{}", fmt::join(words, ""), launcher, shell_quoted(program_path())));
}

Diagnostician::Diagnostician(std::string rerun, Seconds timeout, std::string folder)
    : rerun_(std::move(rerun)), timeout_(timeout), folder_(std::move(folder)) {}

const std::string& Diagnostician::folder() {
  if (folder_.empty()) {
    std::error_code none;
    std::string path = std::filesystem::temp_directory_path(none) / "tenon-failures-XXXXXX";
    if (mkdtemp(path.data()) == nullptr) {
      detail::fail<SetupError>("cannot make {}: {}", path, std::strerror(errno));
    }
    folder_ = path;
  }
  return folder_;
}

std::optional<Answer> Diagnostician::run_after(const Cases& earlier, const Case& c) const {
  WorkerPool pool(1, timeout_);
  for (const Case* before : earlier) {
    pool.submit(*before);
  }
  pool.submit(c);
  std::optional<Answer> answer = pool.wait_for(c, deadline_);
  pool.finish();
  return answer;
}

bool Diagnostician::fails_after(const Cases& earlier, const Case& c) const {
  const std::optional<Answer> answer = run_after(earlier, c);
  return answer && answer->outcome == Outcome::failed;
}

/// Drops ever smaller runs of cases, for as long as `c` still fails after the rest.
Cases Diagnostician::fewest_of(Cases earlier, const Case& c) const {
  for (size_t run = earlier.size(); run > 1;) {
    run = (std::min(run, earlier.size()) + 1) / 2;
    for (size_t start = 0; start < earlier.size() && run < earlier.size();) {
      if (Clock::now() > deadline_ || was_interrupted()) {
        return earlier;
      }
      Cases rest = earlier;
      const auto first = rest.begin() + static_cast<ptrdiff_t>(start);
      rest.erase(first, first + static_cast<ptrdiff_t>(std::min(run, rest.size() - start)));
      if (fails_after(rest, c)) {
        earlier = std::move(rest);
      } else {
        start += run;
      }
    }
  }
  return earlier;
}

std::string Diagnostician::case_list(const Cases& cases) {
  std::vector<std::string_view> names;
  for (const Case* c : cases) {
    names.push_back(c->name);
  }
  if (names.size() <= kNamesInACommand) {
    return fmt::to_string(fmt::join(names, ","));
  }
  const std::string path = std::filesystem::path(folder()) / (cases.back()->name + ".cases");
  write_whole_file(path, fmt::format("{}\n", fmt::join(names, "\n")));
  return fmt::format("$(cat {})", printable(shell_quoted(path)));
}

void Diagnostician::blame_chance(const Case& c, Diagnosis& found) const {
  found.rerun = fmt::format("{} --gtest_repeat=100 --case {}", rerun_, c.name);
  found.note = "It depends on timing, so one run may pass.";
}

void Diagnostician::blame_history(const Case& c, Cases earlier, Diagnosis& found) {
  // A command runs each case once.
  std::set<const Case*> seen = {&c};
  std::erase_if(earlier, [&](const Case* before) { return !seen.insert(before).second; });
  Cases alike = earlier;
  std::erase_if(alike, [&](const Case* before) { return before->subject != c.subject; });
  if (!alike.empty() && fails_after(alike, c)) {
    earlier = std::move(alike);
  } else if (alike.size() == earlier.size() || !fails_after(earlier, c)) {
    blame_chance(c, found);
    if (Clock::now() > deadline_) {
      found.note =
          "It passes alone. A longer --shrink may tell timing from earlier cases as the cause.";
    }
    return;
  }
  earlier = fewest_of(std::move(earlier), c);
  for (const Case* before : earlier) {
    found.after.push_back(before->name);
  }
  earlier.push_back(&c);
  found.note =
      "It passes alone, so it depends on earlier cases: look for a stale plan (KERNEL-8), other "
      "state that outlives a call, or an ignored offset.";
  found.rerun = fmt::format("{} --jobs 1 --case {}", rerun_, case_list(earlier));
}

Case Diagnostician::find_smallest(const Case& c, const Result& result, Diagnosis& found) const {
  const Clock::time_point now = Clock::now();
  // The rest is for the last trial.
  const Clock::time_point until = now + (deadline_ - now) * 3 / 4;
  std::deque<Case> tried;
  WorkerPool pool(1, timeout_);
  Shrunk shrunk = shrink(c, [&](const Case& plainer) {
    pool.submit(tried.emplace_back(plainer));
    const std::optional<Answer> answer = pool.wait_for(tried.back(), until);
    return !answer                              ? Trial::tells_nothing
           : answer->outcome == Outcome::passed ? Trial::passes
           : fails_alike(*answer, result)       ? Trial::fails_alike
                                                : Trial::tells_nothing;
  });
  pool.finish();
  if (shrunk.changed) {
    // Earlier trials may have left something behind in the worker.
    const std::optional<Answer> alone = run_after({}, shrunk.c);
    if (!alone || !fails_alike(*alone, result)) {
      return c;
    }
    found.smallest = alone->message + '\n' + make_record(shrunk.c, *alone).failure->operands;
  }
  found.depends_on = std::move(shrunk.depends_on);
  return shrunk.c;
}

void Diagnostician::save(const Case& c, Diagnosis& found) {
  WorkerPool pool(1, std::max(timeout_, Seconds(60)), {kExporterRole, folder()});
  pool.submit(c);
  const std::optional<Answer> answer = pool.wait_for(c);
  if (answer && answer->outcome == Outcome::failed) {
    throw SetupError(answer->message);
  }
  if (answer && answer->outcome == Outcome::passed) {
    const std::string path = operand_file(folder(), c);
    found.file = printable(path);
    found.replay = fmt::format("{} replay {}", tenon_command(), printable(shell_quoted(path)));
  }
}

Diagnosis Diagnostician::diagnose(const Case& c, const Answer& answer, Clock::time_point deadline) {
  deadline_ = deadline;
  Diagnosis found;
  try {
    Case smallest = c;
    if (answer.intermittent) {
      blame_chance(c, found);
    } else if (c.tier != Tier::runtime && !answer.timed_out && !c.is_giant()) {
      const std::optional<Answer> alone = run_after({}, c);
      if (alone && alone->outcome != Outcome::failed) {
        blame_history(c, answer.before.cases(), found);
      } else if (alone && has_operands(c)) {
        smallest = find_smallest(c, *alone, found);
      }
    }
    if (has_operands(c)) {
      save(smallest, found);
    }
  } catch (const SetupError& error) {
    // The failure itself is still to be reported.
    fmt::print(stderr, "tenon: {}: {}\n", c.name, printable(error.what()));
  }
  return found;
}

}  // namespace tenon::conformance
