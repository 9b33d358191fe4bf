#include "run/ranking.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <map>
#include <memory>
#include <vector>

#include "dispatch/dispatch.hpp"
#include "observe/summary.hpp"
#include "runner/text.hpp"

namespace tenon::cli {
namespace {

using namespace detail;
using conformance::counted;
using conformance::printable;

template <size_t kSize>
std::string text_of(const std::array<char, kSize>& field) {
  return printable({field.begin(), std::ranges::find(field, '\0')});
}

struct Totals {
  int64_t processes = 0;
  int64_t unreadable = 0;
  int64_t calls = 0;
  int64_t nanoseconds = 0;
  int64_t untimed_calls = 0;
  std::map<std::tuple<std::string, std::string, Route, Cause>, LedgerRow> rows;

  void add(const std::filesystem::path& file) {
    const auto ledger = std::make_unique<Ledger>();
    std::ifstream stream(file, std::ios::binary);
    if (!stream.read(reinterpret_cast<char*>(ledger.get()), sizeof(Ledger)) ||
        ledger->version != kLedgerVersion || ledger->row_count > ledger->rows.size()) {
      ++unreadable;
      return;
    }
    ++processes;
    calls += ledger->calls;
    nanoseconds += ledger->nanoseconds;
    untimed_calls += ledger->untimed_calls;
    for (const LedgerRow& row : std::span(ledger->rows).first(ledger->row_count)) {
      const auto [total, is_new] =
          rows.try_emplace({text_of(row.backend), text_of(row.op), row.route, row.cause}, row);
      if (!is_new) {
        merge(total->second, row);
      }
    }
  }
};

std::string why(const LedgerRow& row) {
  const std::string detail = text_of(row.detail);
  if (row.cause == Cause::declined) {
    return "its kernel declined: " + detail;
  }
  return (row.cause == Cause::no_kernel ? "no kernel for this op and dtype"
                                        : "no kernel takes these operands") +
         (detail.empty() ? "" : ", and the route on the device needs " + detail);
}

/// The fields of the TenonKernel that would have taken the calls.
std::string entry_for(const LedgerRow& row) {
  constexpr std::array kLayouts = {"WHOLE", "CONTIGUOUS", "DENSE", "STRIDED"};
  std::vector<std::string> fields = {
      fmt::format("TENON_LAYOUT_{}", kLayouts.at(static_cast<size_t>(row.layout)))};
  if ((row.flags & TENON_KERNEL_IN_PLACE) != 0) {
    fields.emplace_back("TENON_KERNEL_IN_PLACE");
  }
  if ((row.flags & TENON_KERNEL_SCALARS) != 0) {
    fields.emplace_back("TENON_KERNEL_SCALARS");
  }
  if (row.rank != 0) {
    fields.push_back(fmt::format("max_rank {}", row.rank));
  }
  if (row.unaligned != 0) {
    fields.emplace_back("any alignment");
  }
  return fmt::format("{} in {}, with {}", text_of(row.op), dtype_names(row.dtypes),
                     fmt::join(fields, ", "));
}

std::string ranking(const Totals& totals, const RankingOptions& options) {
  std::vector<LedgerRow> rows;
  int64_t calls = 0;
  int64_t nanoseconds = 0;
  for (const auto& [key, row] : totals.rows) {
    rows.push_back(row);
    calls += row.calls;
    nanoseconds += row.nanoseconds;
  }
  if (rows.empty()) {
    return "All were native: there is no kernel to write.\n";
  }
  std::ranges::stable_sort(rows, std::greater(), [&](const LedgerRow& row) {
    return options.by == "bytes" ? std::pair(row.bytes, row.nanoseconds)
                                 : std::pair(row.nanoseconds, row.bytes);
  });
  const auto share = [&](int64_t time) {
    return fmt::format("{:.1f}%",
                       100 * static_cast<double>(time) /
                           static_cast<double>(std::max<int64_t>(totals.nanoseconds, 1)));
  };
  constexpr std::string_view kRow = "{:>3}  {:<36} {:<10} {:>8} {:>9} {:>6} {:>10}\n";
  std::string text = fmt::format("Other routes than native took {} of that, in {}.\n\n",
                                 share(nanoseconds), counted(calls, "call"));
  text += fmt::format(kRow, "", "Kernel to write", "Route", "Calls", "Time", "Share", "Bytes");
  const size_t shown = std::min<size_t>(rows.size(), options.top);
  for (size_t i = 0; i < shown; ++i) {
    const LedgerRow& row = rows[i];
    text += fmt::format(kRow, i + 1, text_of(row.op) + " on " + text_of(row.backend),
                        to_string(row.route), row.calls,
                        show_time(static_cast<double>(row.nanoseconds)), share(row.nanoseconds),
                        show_bytes(static_cast<double>(row.bytes)));
    text += fmt::format("       why:   {}\n       write: {}\n", why(row), entry_for(row));
  }
  if (shown < rows.size()) {
    text +=
        fmt::format("     and {} more, which --top {} shows\n", rows.size() - shown, rows.size());
  }
  // A vendor's own op, whose name has a dot, is not among those described.
  const auto first = std::ranges::find_if(
      rows, [](const LedgerRow& row) { return text_of(row.op).find('.') == std::string::npos; });
  if (first != rows.end()) {
    text += fmt::format(
        "\n`tenon ops --describe {}` gives that op's contract, and a kernel to start from.\n",
        text_of(first->op));
  }
  return text;
}

}  // namespace

std::string rank_kernels(const std::string& folder, const RankingOptions& options) {
  Totals totals;
  std::error_code removed;
  for (const auto& file : std::filesystem::directory_iterator(folder, removed)) {
    totals.add(file.path());
  }
  std::string text =
      totals.calls == 0
          ? fmt::format(
                "\ntenon run: no op with kernels was seen. The program must use Tenon, and keep {} "
                "in its environment.\n",
                kLedgerVariable)
          : fmt::format("\ntenon run: {} of ops took {}, in {} {}.\n{}",
                        counted(totals.calls, "call"),
                        show_time(static_cast<double>(totals.nanoseconds)), totals.processes,
                        totals.processes == 1 ? "process" : "processes", ranking(totals, options));
  if (totals.untimed_calls > 0) {
    text += fmt::format(
        "For {} on an asynchronous device, the time is the host's: the plugin has no "
        "event_elapsed, "
        "or the process did not wait for them.\n",
        counted(totals.untimed_calls, "call"));
  }
  if (totals.unreadable > 0) {
    text += fmt::format("Left out: {} of another release of Tenon, or cut short.\n",
                        counted(totals.unreadable, "record"));
  }
  return text;
}

}  // namespace tenon::cli
