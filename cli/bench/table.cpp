#include "bench/table.hpp"

#include <fmt/format.h>

#include <cmath>

#include "runner/text.hpp"

namespace tenon::cli {
namespace {

using conformance::counted;

constexpr std::string_view kProblem = "{:<27} {:<8} {:<23} ";
constexpr std::string_view kOwn = "{:<10} {:<6} {:>9} {:>4} {:>7} {:>7}";
constexpr std::string_view kOther = "  {:<10} {:>9} {:>8}";

/// Three significant digits, without an exponent.
std::string figure(double value) {
  const int decimals = value > 0 ? 2 - static_cast<int>(std::floor(std::log10(value))) : 0;
  return fmt::format("{:.{}f}", value, std::max(decimals, 0));
}

std::string duration(double seconds) {
  for (const auto& [unit, scale] : {std::pair("ns", 1e9), {"us", 1e6}, {"ms", 1e3}}) {
    if (seconds * scale < 999.5) {
      return fmt::format("{} {}", figure(seconds * scale), unit);
    }
  }
  return figure(seconds) + " s";
}

std::string describe(const Identity& side) {
  return fmt::format("{} ({}{}{}; {})", side.label, side.device.empty() ? "unnamed" : side.device,
                     side.version.empty() ? "" : "; version ", side.version,
                     counted(side.threads, "host thread"));
}

}  // namespace

std::string table_heading(const Results& results, const std::string& other_origin) {
  std::string text = fmt::format("Timing {}\n", describe(results.own));
  if (results.other) {
    text += fmt::format("Other: {}{}\n", describe(*results.other), other_origin);
  }
  text += '\n' + fmt::format(kProblem, "Op", "Dtype", "Shape") +
          fmt::format(kOwn, "Route", "Clock", "Time", "+-", "GB/s", "GFLOP/s");
  return text + (results.other ? fmt::format(kOther, "Other", "Time", "Speed-up") : "") + '\n';
}

std::string table_row(const Results& results, const Row& row) {
  const Problem& problem = row.problem;
  std::string text =
      fmt::format(kProblem, problem.op->name, to_string(problem.dtype), problem.shapes());
  if (!row.own) {
    return text + "FAILED: " + row.error + '\n';
  }
  const Timing& own = *row.own;
  const double spread = (own.upper_quartile - own.lower_quartile) / 2 / own.median;
  text += fmt::format(kOwn, own.route, own.clock, duration(own.median),
                      fmt::format("{:.0f}%", 100 * spread),
                      figure(static_cast<double>(row.bytes) / own.median / 1e9),
                      problem.flops > 0 ? figure(problem.flops / own.median / 1e9) : "-");
  if (row.other) {
    text += fmt::format(kOther, row.other->route, duration(row.other->median),
                        figure(row.other->median / own.median) + 'x');
  } else if (results.other) {
    text += fmt::format(kOther, "-", "-", "-");
  }
  return text + '\n';
}

std::string table_summary(const Results& results) {
  int64_t timed = 0;
  int64_t checked = 0;
  int64_t kernels = 0;
  int64_t compared = 0;
  double logarithms = 0;
  for (const Row& row : results.rows) {
    if (!row.own) {
      continue;
    }
    const bool native = row.own->route == "native";
    ++timed;
    checked += row.own->checked ? 1 : 0;
    kernels += native ? 1 : 0;
    if (native && row.other && row.other->route != "host") {
      ++compared;
      logarithms += std::log(row.other->median / row.own->median);
    }
  }
  std::string text = fmt::format("\n{} timed: {} native, {} checked against cpu. {} failed.\n",
                                 timed, kernels, checked, std::ssize(results.rows) - timed);
  if (compared > 0) {
    text +=
        fmt::format("Speed-up of {}, as a geometric mean: {}x.\n", counted(compared, "native row"),
                    figure(std::exp(logarithms / static_cast<double>(compared))));
  }
  return text;
}

}  // namespace tenon::cli
