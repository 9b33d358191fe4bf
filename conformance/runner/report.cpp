#include "runner/report.hpp"

#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <ranges>

#include "checks/operands.hpp"
#include "runner/text.hpp"

namespace tenon::conformance {
namespace {

constexpr int64_t kShownPerSubject = 3;
constexpr size_t kShownSkipReasons = 5;

}  // namespace

std::string describe_failure(const Case& c, const Result& result) {
  if (c.tier == Tier::runtime) {
    return result.message + '\n';
  }
  const Op& op = op_labelled(c.subject);
  const std::string route = c.tier == Tier::op && !result.operands.empty()
                                ? fmt::format(" (route: {})", name_of(result.route))
                                : "";
  return fmt::format("{}{}: {}\n{}", op.name, route, result.message,
                     result.operands.empty() ? describe(op, c) : result.operands);
}

Report::Report(const BackendInfo& backend, std::string rerun)
    : backend_(backend), rerun_(std::move(rerun)), live_(isatty(STDERR_FILENO) != 0) {}

void Report::start(size_t cases) {
  planned_ += cases;
  fmt::print("Checking {}:{} ({}) from {}\n", backend_.name, backend_.selected,
             backend_.device().name, printable(backend_.path));
  if (const auto declared = declarations(backend_, backend_.selected); !declared.empty()) {
    fmt::print("It declares {}\n", fmt::join(declared, "; "));
  }
  std::fflush(stdout);
}

Report::Failures& Report::failures_of(const std::string& subject) {
  const auto found = std::ranges::find(failures_, subject, &Failures::subject);
  return found != failures_.end() ? *found : failures_.emplace_back(subject);
}

void Report::add(const Case& c, const Result& result) {
  ++done_;
  ++counts_[c.tier][static_cast<size_t>(result.outcome)];
  routes_.note(c, result);
  if (result.outcome == Outcome::skipped) {
    ++skips_[c.tier == Tier::kernel ? c.subject + ": " + result.message : result.message];
  } else if (result.outcome == Outcome::failed) {
    Failures& failures = failures_of(c.subject);
    if (++failures.count <= kShownPerSubject) {
      failures.shown.emplace_back(&c, result);
    }
  } else if (result.outcome == Outcome::passed && !result.checked_device) {
    ++idle_passes_;
  }
  show_progress();
}

void Report::add_exit_failure(const std::string& message) {
  ++counts_[Tier::runtime][static_cast<size_t>(Outcome::failed)];
  exit_failure_ = message;
}

int64_t Report::total(Outcome outcome) const {
  int64_t sum = 0;
  for (const auto& [tier, counts] : counts_) {
    sum += counts[static_cast<size_t>(outcome)];
  }
  return sum;
}

std::string Report::summary() const {
  return fmt::format("{} passed, {} failed, {} skipped", total(Outcome::passed),
                     total(Outcome::failed), total(Outcome::skipped));
}

void Report::show_progress() {
  const Clock::time_point now = Clock::now();
  if (now - shown_ < Seconds(live_ ? 0.1 : 5)) {
    return;
  }
  shown_ = now;
  // Worded unlike the last line, so that a script cannot take one for the other.
  const std::string line =
      fmt::format("[{:3}%] {} of {} cases in {:.0f} s, failures: {}", 100 * done_ / planned_, done_,
                  planned_, Seconds(now - started_).count(), total(Outcome::failed));
  fmt::print(stderr, "{}", live_ ? "\r" + line + "\x1b[K" : line + '\n');
}

bool Report::finish(const std::function<Reproduction(const Case&, const Result&)>& reproduce) {
  fmt::print(stderr, "{}", live_ ? "\r\x1b[K" : "");
  for (const Failures& failures : failures_) {
    for (const auto& [c, result] : failures.shown) {
      const Reproduction how = reproduce(*c, result);
      const std::string text =
          fmt::format("{}{}{}rerun: {} {}", describe_failure(*c, result), how.note,
                      how.note.empty() ? "" : "\n", rerun_, how.flags);
      fmt::print("\nFAILED {}\n", c->name);
      for (const auto line : std::views::split(text, '\n')) {
        fmt::print("  {}\n", std::string_view(line.begin(), line.end()));
      }
      std::fflush(stdout);
    }
    if (failures.count > kShownPerSubject) {
      fmt::print("\n... and {} more failures of {}\n", failures.count - kShownPerSubject,
                 failures.subject);
    }
  }
  if (exit_failure_) {
    fmt::print("\nFAILED at exit\n  {}\n", *exit_failure_);
  }
  fmt::print("\n{:<10}{:>8}{:>8}{:>9}\n", "Tier", "Passed", "Failed", "Skipped");
  for (const auto& [tier, counts] : counts_) {
    fmt::print("{:<10}{:>8}{:>8}{:>9}\n", name_of(tier), counts[0], counts[1], counts[2]);
  }
  for (const auto& [reason, count] : skips_ | std::views::take(kShownSkipReasons)) {
    fmt::print("Skipped {}: {}\n", count, reason);
  }
  if (skips_.size() > kShownSkipReasons) {
    fmt::print("Others were skipped for {} more reasons\n", skips_.size() - kShownSkipReasons);
  }
  if (const int64_t count = total(Outcome::inapplicable); count > 0) {
    fmt::print(
        "Not counted: {} calls that do not apply, such as those that the oracle refuses too\n",
        count);
  }
  if (const TenonDTypes lacking = detail::dtypes::all & ~backend_.device().dtypes; lacking != 0) {
    fmt::print("Not run: {}, which the device lacks\n", detail::dtype_names(lacking));
  }
  if (done_ < planned_) {
    fmt::print("Not run: {} cases after the first failure\n", planned_ - done_);
  }
  fmt::print("\n{}", routes_.table());
  const bool checked = total(Outcome::passed) + total(Outcome::failed) > idle_passes_;
  fmt::print(
      "{}\n{}\n",
      checked ? ""
              : "Nothing was checked on the device: no kernel of these ops ran, so this run fails.",
      summary());
  return checked && total(Outcome::failed) == 0;
}

}  // namespace tenon::conformance
