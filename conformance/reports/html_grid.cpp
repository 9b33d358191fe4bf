#include "reports/html_grid.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "runner/text.hpp"

namespace tenon::conformance {
namespace {

/// From the one that matters most, which colours a cell.
constexpr std::array kByWeight = {Grade::failed,  Grade::waived,   Grade::barred, Grade::host,
                                  Grade::skipped, Grade::declined, Grade::passed};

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
    if (cell.reason.empty() && (record.grade == Grade::declined || record.grade == Grade::skipped ||
                                record.grade == Grade::barred)) {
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
    rows += "<tr>" + in_tag("th", subject);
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
    headings += in_tag("th", dtype);
    dtypes += in_tag("option", dtype);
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

std::string html_grid(const Assessment& assessment) {
  const Cells cells = cells_of(assessment);
  return rules(cells) + grid(assessment.report.candidate, cells);
}

}  // namespace tenon::conformance
