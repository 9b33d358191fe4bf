// One page that needs no other file. Every text goes through markup_escaped(), and none into the
// script.
#include <fmt/ranges.h>

#include <ranges>

#include "reports/formats.hpp"
#include "reports/html_assets.hpp"
#include "reports/html_grid.hpp"
#include "runner/text.hpp"

namespace tenon::conformance {
namespace {

/// Past so many failures, a page would be slow to open, and so has only their messages.
constexpr size_t kDetailedFailures = 3000;
constexpr size_t kOpenCauses = 3;

std::string list_of(const std::vector<std::string>& items) {
  std::string html;
  for (const std::string& item : items) {
    html += in_tag("li", item) + '\n';
  }
  return "<ul>" + html + "</ul>\n";
}

std::string verdict(const Assessment& assessment) {
  const Counts& counts = assessment.counts;
  const std::string shortfall = counts.shortfall();
  const std::string_view colour = !assessment.is_success()     ? "failed"
                                  : assessment.partial.empty() ? "passed"
                                                               : "host";
  std::string html =
      fmt::format("<div class=\"verdict {}\">{}{}{}</div>\n<div class=cards>", colour,
                  in_tag("strong", assessment.headline()),
                  in_tag("p", assessment.verdict().substr(assessment.headline().size() + 1)),
                  in_tag("p", fmt::format("{} passed, {}", counts[Grade::passed],
                                          shortfall.empty() ? "0 failed" : shortfall)));
  for (const ProfileVerdict& found : assessment.profiles) {
    constexpr std::string_view kColours[] = {"passed", "failed", "skipped"};
    html += fmt::format(
        "<div><span class=\"tag {}\">{}</span><b>{}</b> <span class=faint>profile, version "
        "{}</span>{}</div>",
        kColours[static_cast<size_t>(found.standing)], name_of(found.standing),
        name_of(found.profile), assessment.report.profile_version, in_tag("p", found.detail));
  }
  return html + "</div>\n";
}

std::string filters_of(const Plan& plan) {
  const Selection& selection = plan.selection;
  std::vector<std::string> words = selection.subjects;
  for (const DType dtype : selection.dtypes) {
    words.emplace_back(name_of(dtype));
  }
  for (const Tier tier : selection.tiers) {
    words.push_back(fmt::format("the {} tier", name_of(tier)));
  }
  if (!selection.names.empty()) {
    words.push_back(counted(std::ssize(selection.names), "named case"));
  }
  if (plan.profile) {
    words.push_back(fmt::format("the profile {}", name_of(*plan.profile)));
  }
  return fmt::to_string(fmt::join(words, ", "));
}

std::string facts(const Assessment& assessment) {
  const Report& report = assessment.report;
  const Candidate& candidate = report.candidate;
  const Plan& plan = report.plan;
  const std::pair<const char*, std::string> rows[] = {
      {"Plugin",
       fmt::format("{}{}{}, ABI {}", candidate.plugin, candidate.version.empty() ? "" : " ",
                   candidate.version, candidate.abi)},
      {"File", fmt::format("{} (digest {})", candidate.path, candidate.digest)},
      {"Device",
       fmt::format("{}, {}synchronous", candidate.device, candidate.asynchronous ? "a" : "")},
      {"Dtypes", fmt::to_string(fmt::join(candidate.dtypes, ", "))},
      {"Declares", fmt::to_string(fmt::join(candidate.declarations, "; "))},
      {"Options", fmt::to_string(fmt::join(candidate.options, ", "))},
      {"Switched off", fmt::to_string(fmt::join(candidate.disabled_kernels, ", "))},
      {"Validation", candidate.validated ? "on" : ""},
      {"Cases", fmt::format("{}, seed {}",
                            plan.fuzz > 0 ? "drawn at random"
                                          : fmt::format("level {}", name_of(plan.selection.level)),
                            plan.selection.seed)},
      {"Only", filters_of(plan)},
      {"Run", fmt::format("{}, {:.1f} s, Tenon {}", report.started, report.seconds,
                          report.tenon_version)}};
  std::string html = "<div class=facts><dl>";
  for (const auto& [name, value] : rows) {
    html += value.empty() ? "" : in_tag("dt", name) + in_tag("dd", value);
  }
  const auto grades = names_of(Grade{}).first(static_cast<size_t>(Grade::inapplicable));
  html += fmt::format("</dl><table><thead><tr><th>tier<th>{}<tbody>", fmt::join(grades, "<th>"));
  for (const auto& [tier, counts] : assessment.tiers) {
    html += fmt::format("<tr><th>{}<td>{}", name_of(tier),
                        fmt::join(std::span(counts.by_grade).first(grades.size()), "<td>"));
  }
  return html + "</table></div>\n";
}

std::string detail_of(const Report& report, const NamedRecord& failed) {
  const FailureText text = failure_text(report, failed);
  std::string html = in_tag("pre", text.call);
  for (const std::string& finding : text.findings) {
    html += "<p>" + in_tag("b", finding) + "</p>";
  }
  html += "<dl>";
  for (const auto& [label, aid] : text.aids) {
    html += in_tag("dt", label) + "<dd>" + in_tag("code", aid);
  }
  return html + "</dl>";
}

std::string causes(const Assessment& assessment) {
  std::string html = assessment.causes.empty() ? "" : "<h2>Failures, by cause</h2>\n";
  for (size_t i = 0; i < assessment.causes.size(); ++i) {
    const Cause& cause = assessment.causes[i];
    const NamedRecord& first = *cause.failures.front();
    html += fmt::format(
        "<details class=\"cause failed\" id=cause{}{}><summary>{} <span "
        "class=faint>{}</span></summary>{}",
        i, i < kOpenCauses ? " open" : "", in_tag("b", cause.title()),
        markup_escaped(cause.extent()),
        "<p>" + in_tag("code", first.first) + "</p>" + detail_of(assessment.report, first));
    if (cause.failures.size() > 1) {
      html += fmt::format("<details><summary>{}</summary><ul>\n",
                          counted(std::ssize(cause.failures) - 1, "other failure"));
      const bool few = assessment.counts[Grade::failed] <= int64_t{kDetailedFailures};
      size_t room = few ? kDetailedFailures : kDetailedFailures / assessment.causes.size();
      for (const NamedRecord* named : cause.failures | std::views::drop(1)) {
        html += room > 0
                    ? fmt::format("<li><details>{}{}</details>\n", in_tag("summary", named->first),
                                  detail_of(assessment.report, *named))
                    : fmt::format("<li>{} {}\n", in_tag("code", named->first),
                                  markup_escaped(named->second.message));
        room -= room > 0 ? 1 : 0;
      }
      html += "</ul></details>";
    }
    html += "</details>\n";
  }
  return html;
}

std::string regressions(const Comparison& comparison) {
  std::vector<std::string> lines;
  for (const Regression& regression : comparison.regressions) {
    lines.push_back(regression.describe());
  }
  return fmt::format("<h2>Against the baseline</h2><details{}>{}{}</details>\n",
                     lines.size() <= 20 ? " open" : "", in_tag("summary", comparison.describe()),
                     list_of(lines));
}

std::string waivers(const Assessment& assessment) {
  std::map<std::string, std::vector<std::string>> by_reason;
  for (const auto& [name, record] : assessment.report.records) {
    if (record.grade == Grade::waived) {
      by_reason[record.waiver].push_back(name + ": " + record.message);
    }
  }
  std::string html;
  for (const auto& [reason, cases] : by_reason) {
    html += fmt::format(
        "<details class=\"cause waived\"><summary>{} <span "
        "class=faint>{}</span></summary>{}</details>\n",
        in_tag("b", reason), counted(std::ssize(cases), "failure"), list_of(cases));
  }
  for (const UnusedWaiver& unused : assessment.unused_waivers) {
    html += fmt::format("<p><span class=\"tag host\">unused</span> {}</p>\n",
                        markup_escaped(unused.describe()));
  }
  return html.empty() ? "" : "<h2>Waivers</h2>\n" + html;
}

}  // namespace

std::string to_html(const Assessment& assessment) {
  const Candidate& candidate = assessment.report.candidate;
  return fmt::format(
      "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n"
      "<meta name=viewport content=\"width=device-width, initial-scale=1\">\n"
      "<meta http-equiv=Content-Security-Policy "
      "content=\"default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n"
      "{}\n<style>{}</style>\n<h1><small>Tenon "
      "conformance</small>{}</h1>\n{}{}{}{}{}{}<script>{}</script>\n</html>\n",
      in_tag("title", fmt::format("{}: {}", assessment.headline(), candidate.title())), kPageStyle,
      markup_escaped(candidate.title()), verdict(assessment), facts(assessment),
      assessment.comparison ? regressions(*assessment.comparison) : "", causes(assessment),
      waivers(assessment), html_grid(assessment), kPageScript);
}

}  // namespace tenon::conformance
