#include "reports/terminal.hpp"

#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <ranges>

#include "reports/routes.hpp"
#include "runner/text.hpp"

namespace tenon::conformance {
namespace {

constexpr size_t kShownSkipReasons = 5;
constexpr size_t kShownRegressions = 20;

void print_causes(const Assessment& assessment) {
  const std::vector<Cause>& causes = assessment.causes;
  for (const Cause& cause : causes | std::views::take(kShownCauses)) {
    const NamedRecord& first = *cause.failures.front();
    fmt::print("\nFAILED {}\n{}", first.first,
               indented(describe_failure(assessment.report, first)));
    if (cause.failures.size() > 1) {
      fmt::print("  With this cause: {}\n", cause.extent());
    }
  }
  if (causes.size() > kShownCauses) {
    fmt::print("\n... and {}, which --html and --json list\n",
               counted(static_cast<int64_t>(causes.size() - kShownCauses), "more cause"));
  }
}

void print_counts(const Assessment& assessment) {
  constexpr std::string_view kRow = "{:<10}{:>8}{:>8}{:>9}{:>8}\n";
  fmt::print("\n");
  fmt::print(kRow, "Tier", "Passed", "Failed", "Skipped", "Waived");
  for (const auto& [tier, counts] : assessment.tiers) {
    fmt::print(kRow, name_of(tier), counts[Grade::passed], counts[Grade::failed], counts.skipped(),
               counts[Grade::waived]);
  }
}

void print_exceptions(const Assessment& assessment) {
  std::map<std::string, int64_t> skips;
  std::map<std::string, int64_t> waived;
  std::map<std::string, int64_t> barred;
  for (const auto& [name, record] : assessment.report.records) {
    if (record.grade == Grade::waived) {
      ++waived[record.waiver];
    } else if (record.grade == Grade::barred) {
      barred[record.message] += record.count;
    } else if (record.grade >= Grade::declined && record.grade <= Grade::skipped) {
      skips[(record.grade == Grade::declined ? record.subject + ": " : "") + record.message] +=
          record.count;
    }
  }
  std::vector<std::pair<std::string, int64_t>> reasons(skips.begin(), skips.end());
  std::ranges::stable_sort(reasons, {}, [](const auto& reason) { return -reason.second; });
  for (const auto& [reason, count] : reasons | std::views::take(kShownSkipReasons)) {
    fmt::print("Skipped {}: {}\n", count, reason);
  }
  if (reasons.size() > kShownSkipReasons) {
    fmt::print("Others were skipped for {}\n",
               counted(static_cast<int64_t>(reasons.size() - kShownSkipReasons), "more reason"));
  }
  for (const auto& [reason, count] : barred) {
    fmt::print("Barred {}: {}\n", count, reason);
  }
  for (const auto& [reason, count] : waived) {
    fmt::print("Waived {}: {}\n", count, reason);
  }
  for (const UnusedWaiver& unused : assessment.unused_waivers) {
    fmt::print("Unused waiver: {}\n", unused.describe());
  }
  if (const int64_t count = assessment.counts[Grade::inapplicable]; count > 0) {
    fmt::print(
        "Not counted: {} calls that do not apply, such as those that the oracle refuses too\n",
        count);
  }
  std::vector<std::string_view> lacking;
  for (const std::string_view dtype : names_of(DType{})) {
    if (std::ranges::count(assessment.report.candidate.dtypes, dtype) == 0) {
      lacking.push_back(dtype);
    }
  }
  if (!lacking.empty()) {
    fmt::print("Not run: {}, which the device lacks\n", fmt::join(lacking, ", "));
  }
}

void print_comparison(const Comparison& comparison) {
  fmt::print("\nAgainst the baseline: {}\n", comparison.describe());
  for (const Regression& regression :
       comparison.regressions | std::views::take(kShownRegressions)) {
    fmt::print("  {}\n", regression.describe());
  }
  if (comparison.regressions.size() > kShownRegressions) {
    fmt::print("  ... and {} more, which --html and --json list\n",
               comparison.regressions.size() - kShownRegressions);
  }
}

std::string route_table(const Report& report) {
  Routes routes;
  for (const auto& [name, record] : report.records) {
    routes.note(record);
  }
  return routes.table();
}

}  // namespace

void print_heading(const Report& report) {
  const Candidate& candidate = report.candidate;
  const Plan& plan = report.plan;
  fmt::print("Checking {} from {}\n", candidate.title(), candidate.path);
  if (!candidate.declarations.empty()) {
    fmt::print("It declares {}\n", fmt::join(candidate.declarations, "; "));
  }
  if (!candidate.options.empty()) {
    fmt::print("Its options are {}\n", fmt::join(candidate.options, ", "));
  }
  if (!candidate.disabled_kernels.empty()) {
    fmt::print("{}\n", describe_disabled(candidate.disabled_kernels));
  }
  if (candidate.validated) {
    fmt::print("TENON_VALIDATE is on\n");
  }
  if (plan.fuzz > 0) {
    fmt::print("Drawing cases for {:g} s from --seed {}\n", plan.fuzz, plan.selection.seed);
  } else {
    fmt::print("Level {}, seed {}: {}\n", name_of(plan.selection.level), plan.selection.seed,
               counted(report.planned, "case"));
  }
  std::fflush(stdout);
}

void print_findings(const Assessment& assessment) {
  print_causes(assessment);
  print_counts(assessment);
  print_exceptions(assessment);
  if (const std::string table = route_table(assessment.report); !table.empty()) {
    fmt::print("\n{}", table);
  }
  if (assessment.comparison) {
    print_comparison(*assessment.comparison);
  }
  fmt::print("\nProfiles, version {}\n", assessment.report.profile_version);
  for (const ProfileVerdict& found : assessment.profiles) {
    fmt::print("{:<12}{}: {}\n", name_of(found.profile), name_of(found.standing), found.detail);
  }
  const Counts& counts = assessment.counts;
  const auto if_any = [&](Grade grade) {
    return counts[grade] > 0 ? fmt::format(", {} {}", counts[grade], name_of(grade)) : "";
  };
  fmt::print("\n{}\n{} passed, {} failed, {} skipped{}{}\n", assessment.verdict(),
             counts[Grade::passed], counts[Grade::failed], counts.skipped(), if_any(Grade::waived),
             if_any(Grade::barred));
  std::fflush(stdout);
}

Progress::Progress(size_t planned) : planned_(planned), live_(isatty(STDERR_FILENO) != 0) {}

Progress::~Progress() { std::fputs(live_ ? "\r\x1b[K" : "", stderr); }

void Progress::count(bool failed) {
  ++done_;
  failures_ += failed ? 1 : 0;
  const Clock::time_point now = Clock::now();
  if (now - shown_ < Seconds(live_ ? 0.1 : 5)) {
    return;
  }
  shown_ = now;
  // Worded unlike the last line, so that a script cannot take one for the other.
  const std::string line = fmt::format(
      "{} cases in {:.0f} s, failures: {}",
      planned_ > 0 ? fmt::format("[{:3}%] {} of {}", 100 * done_ / planned_, done_, planned_)
                   : std::to_string(done_),
      Seconds(now - started_).count(), failures_);
  fmt::print(stderr, "{}", live_ ? "\r" + line + "\x1b[K" : line + '\n');
}

}  // namespace tenon::conformance
