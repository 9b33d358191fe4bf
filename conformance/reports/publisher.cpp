#include "reports/publisher.hpp"

#include <algorithm>
#include <filesystem>
#include <set>

#include "reports/files.hpp"
#include "reports/formats.hpp"
#include "reports/terminal.hpp"
#include "runner/text.hpp"
#include "runtime/fail.hpp"

namespace tenon::conformance {
namespace {

using detail::fail;

/// A failure costs neither the run nor the other files.
bool try_to_write(const std::string& path, std::string (*format)(const Assessment&),
                  const Assessment& assessment) {
  try {
    if (!path.empty()) {
      write_whole_file(path, format(assessment));
    }
    return true;
  } catch (const SetupError& error) {
    fmt::print(stderr, "tenon: {}\n", printable(error.what()));
    return false;
  }
}

/// The shards of the run that none of these plans is, if each is a shard of one division.
std::vector<int> shards_not_among(const std::vector<Plan>& plans) {
  constexpr size_t kMostNamed = 1000;
  const int shards = plans.front().shards;
  std::vector<int> missing;
  if (std::ranges::count(plans, shards, &Plan::shards) == std::ssize(plans)) {
    for (int i = 0; i < shards && missing.size() < kMostNamed; ++i) {
      if (std::ranges::count(plans, i + 1, &Plan::shard) == 0) {
        missing.push_back(i + 1);
      }
    }
  }
  return missing;
}

}  // namespace

Publisher::Publisher(ReportOptions options, const std::vector<std::string>& sources)
    : options_(std::move(options)) {
  if (!options_.waivers.empty()) {
    waivers_ = read_waivers(options_.waivers);
  }
  if (!options_.baseline.empty()) {
    baseline_ = read_report(options_.baseline);
  }
  std::set<std::filesystem::path> taken;
  const auto take = [&](const std::string& path) {
    return path.empty() ||
           taken.insert(std::filesystem::weakly_canonical(std::filesystem::absolute(path))).second;
  };
  const auto claim = [&](const std::string& path) {
    if (!path.empty()) {
      require_writable(path);
    }
    if (!take(path)) {
      fail<SetupError>("cannot write {}: another argument names the same file", path);
    }
  };
  take(options_.waivers);
  take(options_.baseline);
  claim(options_.json);
  std::ranges::for_each(sources, take);
  claim(options_.junit);
  claim(options_.html);
}

void Publisher::apply_waivers(Report& report) const {
  if (waivers_) {
    report.set_waivers(*waivers_);
  }
}

void Publisher::checkpoint(const Report& report) const {
  if (!options_.json.empty()) {
    try_to_write(options_.json, to_json_text, Assessment(report, nullptr));
  }
}

int Publisher::publish(const Report& report) const {
  const Assessment assessment(report, baseline_ ? &*baseline_ : nullptr);
  // The files come first: whoever reads standard output may be gone.
  bool written = try_to_write(options_.json, to_json_text, assessment);
  written &= try_to_write(options_.junit, to_junit, assessment);
  written &= try_to_write(options_.html, to_html, assessment);
  if (baseline_ && baseline_->candidate.plugin != report.candidate.plugin) {
    fmt::print(stderr, "tenon: warning: the baseline is of the plugin {}, and this run of {}\n",
               printable(baseline_->candidate.plugin), printable(report.candidate.plugin));
  }
  print_findings(assessment);
  return !written ? 2 : assessment.is_success() ? 0 : 1;
}

int publish_stored(const std::vector<std::string>& paths, const ReportOptions& options) {
  const Publisher publisher(options, paths);
  Report whole = read_report(paths.front());
  std::vector<Plan> plans = {whole.plan};
  for (const std::string& path : std::span(paths).subspan(1)) {
    const Report part = read_report(path);
    if (const std::optional<std::string> cause = mismatch(whole, part)) {
      fail<SetupError>("cannot merge {} and {}: {}", paths.front(), path, *cause);
    }
    merge(whole, part);
    plans.push_back(part.plan);
  }
  if (plans.front().shards > 1) {
    whole.missing_shards = shards_not_among(plans);
  }
  // The other shards' files may never have arrived.
  if (whole.plan.shards > 1 && whole.unreached() > 0) {
    whole.ending = std::max(whole.ending, Ending::parts_missing);
  }
  publisher.apply_waivers(whole);
  print_heading(whole);
  return publisher.publish(whole);
}

}  // namespace tenon::conformance
