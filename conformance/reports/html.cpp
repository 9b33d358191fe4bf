// One page that needs no other file. Every text goes through markup_escaped(), and none into the
// script.
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "reports/formats.hpp"
#include "reports/html_assets.hpp"
#include "runner/text.hpp"

namespace tenon::conformance {
namespace {

/// From the one that matters most, which colours a cell.
constexpr std::array kByWeight = {Grade::failed,  Grade::waived,   Grade::host,
                                  Grade::skipped, Grade::declined, Grade::passed};
/// Past so many failures, a page would be slow to open, and so has only their messages.
constexpr size_t kDetailedFailures = 3000;
constexpr size_t kOpenCauses = 3;

std::string tag(std::string_view name, std::string_view text) {
  return fmt::format("<{0}>{1}</{0}>", name, markup_escaped(text));
}

std::string list_of(const std::vector<std::string>& items) {
  std::string html;
  for (const std::string& item : items) {
    html += tag("li", item) + '\n';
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
                  tag("strong", assessment.headline()),
                  tag("p", assessment.verdict().substr(assessment.headline().size() + 1)),
                  tag("p", fmt::format("{} passed, {}", counts[Grade::passed],
                                       shortfall.empty() ? "0 failed" : shortfall)));
  for (const ProfileVerdict& found : assessment.profiles) {
    constexpr std::string_view kColours[] = {"passed", "failed", "skipped"};
    html += fmt::format(
        "<div><span class=\"tag {}\">{}</span><b>{}</b> <span class=faint>profile, version "
        "{}</span>{}</div>",
        kColours[static_cast<size_t>(found.standing)], name_of(found.standing),
        name_of(found.profile), assessment.report.profile_version, tag("p", found.detail));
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
      {"Plugin", fmt::format("{} {}, ABI {}", candidate.plugin, candidate.version, candidate.abi)},
      {"File", fmt::format("{} (digest {})", candidate.path, candidate.digest)},
      {"Device",
       fmt::format("{}, {}synchronous", candidate.device, candidate.asynchronous ? "a" : "")},
      {"Dtypes", fmt::to_string(fmt::join(candidate.dtypes, ", "))},
      {"Declares", fmt::to_string(fmt::join(candidate.declarations, "; "))},
      {"Cases", fmt::format("{}, seed {}",
                            plan.fuzz > 0 ? "drawn at random"
                                          : fmt::format("level {}", name_of(plan.selection.level)),
                            plan.selection.seed)},
      {"Only", filters_of(plan)},
      {"Run", fmt::format("{}, {:.1f} s, Tenon {}", report.started, report.seconds,
                          report.tenon_version)}};
  std::string html = "<div class=facts><dl>";
  for (const auto& [name, value] : rows) {
    html += value.empty() ? "" : tag("dt", name) + tag("dd", value);
  }
  const auto grades = names_of(Grade{}).first(kByWeight.size());
  html += fmt::format("</dl><table><thead><tr><th>tier<th>{}<tbody>", fmt::join(grades, "<th>"));
  for (const auto& [tier, counts] : assessment.tiers) {
    html += fmt::format("<tr><th>{}<td>{}", name_of(tier),
                        fmt::join(std::span(counts.by_grade).first(grades.size()), "<td>"));
  }
  return html + "</table></div>\n";
}

std::string causes(const Assessment& assessment) {
  std::string html = assessment.causes.empty() ? "" : "<h2>Failures, by cause</h2>\n";
  for (size_t i = 0; i < assessment.causes.size(); ++i) {
    const Cause& cause = assessment.causes[i];
    const NamedRecord& first = *cause.failures.front();
    html += fmt::format(
        "<details class=\"cause failed\" id=cause{}{}><summary>{} <span "
        "class=faint>{}</span></summary>{}",
        i, i < kOpenCauses ? " open" : "", tag("b", cause.title()), markup_escaped(cause.extent()),
        tag("pre", first.first + '\n' + describe_failure(assessment.report, first)));
    if (cause.failures.size() > 1) {
      html += fmt::format("<details><summary>{}</summary><ul>\n",
                          counted(std::ssize(cause.failures) - 1, "other failure"));
      const bool few = assessment.counts[Grade::failed] <= int64_t{kDetailedFailures};
      size_t room = few ? kDetailedFailures : kDetailedFailures / assessment.causes.size();
      for (const NamedRecord* named : cause.failures | std::views::drop(1)) {
        html += room > 0
                    ? fmt::format("<li><details>{}{}</details>\n", tag("summary", named->first),
                                  tag("pre", describe_failure(assessment.report, *named)))
                    : fmt::format("<li>{} {}\n", tag("code", named->first),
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
                     lines.size() <= 20 ? " open" : "", tag("summary", comparison.describe()),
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
        tag("b", reason), counted(std::ssize(cases), "failure"), list_of(cases));
  }
  for (const UnusedWaiver& unused : assessment.unused_waivers) {
    html += fmt::format("<p><span class=\"tag host\">unused</span> {}</p>\n",
                        markup_escaped(unused.describe()));
  }
  return html.empty() ? "" : "<h2>Waivers</h2>\n" + html;
}

struct Cell {
  Counts counts;
  std::optional<Route> route;
  /// Why the first case that was skipped was so.
  std::string reason;
  std::optional<size_t> cause;

  Grade worst() const {
    return *std::ranges::find_if(kByWeight, [&](Grade grade) { return counts[grade] > 0; });
  }
  std::string tooltip() const {
    const std::string shortfall = counts.shortfall();
    return markup_escaped(fmt::format("{} passed{}{}{}", counts[Grade::passed],
                                      shortfall.empty() ? "" : ", " + shortfall,
                                      route ? fmt::format("; route: {}", name_of(*route)) : "",
                                      reason.empty() ? "" : "; " + reason));
  }
  std::string linked(const std::string& html) const {
    return cause ? fmt::format("<a href=#cause{}>{}</a>", *cause, html) : html;
  }
};

/// By subject, then by dtype.
using Cells = std::map<std::string, std::map<std::string, Cell>>;

Cells cells_of(const Assessment& assessment) {
  Cells cells;
  for (const auto& [name, record] : assessment.report.records) {
    if (record.grade == Grade::inapplicable) {
      continue;
    }
    Cell& cell = cells[record.subject][record.dtype];
    cell.counts[record.grade] += record.count;
    if (record.typical && record.grade == Grade::passed) {
      cell.route = std::max(cell.route.value_or(Route::native), record.route);
    }
    if (cell.reason.empty() &&
        (record.grade == Grade::declined || record.grade == Grade::skipped)) {
      cell.reason = record.message;
    }
  }
  for (size_t i = assessment.causes.size(); i-- > 0;) {
    for (const NamedRecord* named : assessment.causes[i].failures) {
      cells[named->second.subject][named->second.dtype].cause = i;
    }
  }
  return cells;
}

std::string rules(const Cells& cells) {
  std::string html;
  for (const auto& [subject, row] : cells) {
    if (const auto found = row.find(""); found != row.end()) {
      const Cell& cell = found->second;
      const std::string_view mark = cell.worst() == Grade::passed ? "" : phrase_of(cell.worst());
      html += cell.linked(fmt::format("<span class=\"tag {}\" title=\"{}\">{}{}{}</span>",
                                      name_of(cell.worst()), cell.tooltip(),
                                      markup_escaped(subject), mark.empty() ? "" : " ", mark)) +
              '\n';
    }
  }
  return html.empty() ? "" : "<h2>Runtime rules</h2>\n<p>" + html + "</p>\n";
}

std::string grid_cell(const Cell& cell) {
  std::vector<std::string_view> grades;
  for (const Grade grade : kByWeight) {
    if (cell.counts[grade] > 0) {
      grades.push_back(name_of(grade));
    }
  }
  const Grade worst = cell.worst();
  const std::string text = worst == Grade::passed
                               ? std::to_string(cell.counts[worst])
                               : fmt::format("{} {}", cell.counts[worst], name_of(worst));
  return fmt::format("<td class={} data-has=\"{}\" title=\"{}\">{}", name_of(worst),
                     fmt::join(grades, " "), cell.tooltip(), cell.linked(text));
}

std::string grid(const Candidate& candidate, const Cells& cells) {
  std::string rows;
  for (const auto& [subject, row] : cells) {
    if (row.contains("")) {
      continue;
    }
    rows += "<tr>" + tag("th", subject);
    for (const std::string& dtype : candidate.dtypes) {
      rows += row.contains(dtype) ? grid_cell(row.at(dtype)) : "<td>";
    }
    rows += '\n';
  }
  if (rows.empty()) {
    return "";
  }
  std::string headings;
  std::string dtypes;
  for (const std::string& dtype : candidate.dtypes) {
    headings += tag("th", dtype);
    dtypes += tag("option", dtype);
  }
  std::string outcomes;
  for (const Grade grade : kByWeight) {
    outcomes += fmt::format("<option value={}>some {}", name_of(grade), phrase_of(grade));
  }
  return fmt::format(
      "<h2>Ops by dtype</h2>\n<p class=faint>A bare number counts cases that all passed. Otherwise "
      "a cell "
      "counts those that fared worst. Point at it for the rest.</p>\n"
      "<form hidden><input type=search name=op placeholder=\"Filter ops: add, conv\" "
      "aria-label=Ops>"
      "<select name=dtype aria-label=Dtype><option>all dtypes{}</select>"
      "<select name=outcome aria-label=Outcome><option value=\"\">any outcome{}</select>"
      "<output name=shown class=faint></output></form>\n"
      "<div class=scroll><table id=grid><thead><tr><th>op{}<tbody>\n{}</table></div>\n",
      dtypes, outcomes, headings, rows);
}

}  // namespace

std::string to_html(const Assessment& assessment) {
  const Candidate& candidate = assessment.report.candidate;
  const Cells cells = cells_of(assessment);
  return fmt::format(
      "<!doctype html>\n<html lang=en>\n<meta charset=utf-8>\n"
      "<meta name=viewport content=\"width=device-width, initial-scale=1\">\n"
      "<meta http-equiv=Content-Security-Policy "
      "content=\"default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n"
      "{}\n<style>{}</style>\n<h1><small>Tenon "
      "conformance</small>{}</h1>\n{}{}{}{}{}{}{}<script>{}</script>\n</html>\n",
      tag("title", fmt::format("{}: {}", assessment.headline(), candidate.title())), kPageStyle,
      markup_escaped(candidate.title()), verdict(assessment), facts(assessment),
      assessment.comparison ? regressions(*assessment.comparison) : "", causes(assessment),
      waivers(assessment), rules(cells), grid(candidate, cells), kPageScript);
}

}  // namespace tenon::conformance
