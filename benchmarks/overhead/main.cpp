// What a call costs when there is next to nothing to compute: Tenon beside libtorch.
#include <fmt/format.h>

#include "harness/program.hpp"
#include "overhead/floors.hpp"
#include "overhead/workloads.hpp"

namespace bench {
namespace {

constexpr double kTarget = 8;
constexpr double kTargetForEachRow = 4;

void measure(const Options& options) {
  const std::vector<Workload> ours = tenon_workloads();
  const std::vector<Workload> theirs = libtorch_workloads();
  fmt::print("Overhead beside libtorch {}: one thread, medians of {} rounds\n\n",
             libtorch_version(), options.rounds);
  fmt::print("{:<28}{:>10}{:>13}{:>9}  {}\n", "", "Tenon ns", "libtorch ns", "ratio", "quartiles");
  Summary summary;
  for (size_t i = 0; i < ours.size(); ++i) {
    const std::string& name = ours[i].name;
    if (!options.selects(name)) {
      continue;
    }
    check_agreement(name, ours[i].result, theirs[i].result, 1e-5);
    const Timing timing = time_alternately(ours[i].job, theirs[i].job, options.rounds);
    fmt::print("{:<28}{:>10.1f}{:>13.1f}{:>8.2f}x  {:.2f} to {:.2f}\n", name,
               timing.tenon_seconds * 1e9, timing.peer_seconds * 1e9, timing.ratio,
               timing.lower_quartile, timing.upper_quartile);
    summary.add(name, timing.ratio);
  }
  const double mean = summary.geometric_mean();
  const auto& worst = summary.worst();
  fmt::print("\ngeometric mean {:.2f}x: the target of {}x is {}\n", mean, kTarget,
             mean >= kTarget ? "met" : "MISSED");
  fmt::print("worst row {:.2f}x, {}: the target of {}x is {}\n\n", worst.ratio, worst.name,
             kTargetForEachRow, worst.ratio >= kTargetForEachRow ? "met" : "MISSED");
  if (options.selects(ours[0].name)) {
    // Last, as it gives the plugin another host.
    const Workload bare = bare_add();
    check_agreement(bare.name, ours[0].result, bare.result, 1e-5);
    const Timing timing = time_alternately(ours[0].job, bare.job, options.rounds);
    fmt::print("add takes {:.1f} times a bare call of its kernel, which takes {:.1f} ns\n",
               1 / timing.ratio, timing.peer_seconds * 1e9);
    fmt::print("a program starts, runs its first ops and exits in {:.1f} ms\n\n",
               first_op_seconds(std::min(options.rounds, 51)) * 1e3);
  }
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) { return bench::run_program(argc, argv, 501, bench::measure); }
