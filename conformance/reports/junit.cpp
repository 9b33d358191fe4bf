#include <fmt/ranges.h>

#include "reports/formats.hpp"
#include "runner/text.hpp"

namespace tenon::conformance {
namespace {

std::string test_case(std::string_view name, const std::string& body) {
  const size_t split = name.rfind('.');
  return fmt::format("<testcase classname=\"{}\" name=\"{}\"{}\n",
                     markup_escaped(name.substr(0, split)), markup_escaped(name.substr(split + 1)),
                     body.empty() ? "/>" : ">" + body + "</testcase>");
}

std::string element(std::string_view tag, std::string_view message, std::string_view text = "") {
  return fmt::format("<{0} message=\"{1}\">{2}</{0}>", tag, markup_escaped(message),
                     markup_escaped(text));
}

std::string body_of(const Report& report, const NamedRecord& named) {
  const Record& record = named.second;
  switch (record.grade) {
    case Grade::passed:
      return "";
    case Grade::failed:
      return element("failure", record.message, describe_failure(report, named));
    case Grade::waived:
      return element("skipped", "waived: " + record.waiver, record.message);
    default:
      return element("skipped", record.message);
  }
}

std::string properties(const Assessment& assessment) {
  const Report& report = assessment.report;
  const Candidate& candidate = report.candidate;
  std::vector<std::pair<std::string, std::string>> all = {
      {"verdict", assessment.verdict()},
      {"plugin", candidate.plugin},
      {"plugin_version", candidate.version},
      {"device", candidate.device},
      {"declarations", fmt::to_string(fmt::join(candidate.declarations, "; "))},
      {"options", fmt::to_string(fmt::join(candidate.options, ","))},
      {"disabled_kernels", fmt::to_string(fmt::join(candidate.disabled_kernels, ","))},
      {"validated", candidate.validated ? "true" : "false"},
      {"tenon_version", report.tenon_version},
      {"level", std::string(name_of(report.plan.selection.level))},
      {"seed", std::to_string(report.plan.selection.seed)}};
  for (const ProfileVerdict& found : assessment.profiles) {
    all.emplace_back(fmt::format("profile_{}_{}", name_of(found.profile), report.profile_version),
                     name_of(found.standing));
  }
  std::string text;
  for (const auto& [name, value] : all) {
    text += fmt::format("<property name=\"{}\" value=\"{}\"/>\n", name, markup_escaped(value));
  }
  return text;
}

}  // namespace

std::string to_junit(const Assessment& assessment) {
  const Report& report = assessment.report;
  std::string cases;
  Counts counts;
  for (const NamedRecord& named : report.records) {
    if (named.second.grade != Grade::inapplicable) {
      ++counts[named.second.grade];
      cases += test_case(named.first, body_of(report, named));
    }
  }
  // A reader of this format sees only cases, and must not take an interrupted run for a good one.
  const bool unexplained = !assessment.is_success() && counts[Grade::failed] == 0;
  if (unexplained) {
    cases += test_case("run.verdict", element("error", assessment.verdict()));
  }
  const std::string totals =
      fmt::format(R"(tests="{}" failures="{}" errors="{}" skipped="{}" time="{:.3f}")",
                  counts.total() + int{unexplained}, counts[Grade::failed], int{unexplained},
                  counts.skipped() + counts[Grade::waived] + counts[Grade::barred], report.seconds);
  return fmt::format(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"tenon conform\" {0}>\n"
      "<testsuite name=\"{1}\" timestamp=\"{2}\" {0}>\n<properties>\n{3}</properties>\n{4}"
      "</testsuite>\n</testsuites>\n",
      totals, markup_escaped(report.candidate.title()), markup_escaped(report.started),
      properties(assessment), cases);
}

}  // namespace tenon::conformance
