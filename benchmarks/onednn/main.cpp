// Large float32 matmuls and convolutions: Tenon beside the fastest way to call oneDNN directly.
#include <fmt/format.h>
#include <omp.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <tenon/tenon.hpp>

#include "harness/program.hpp"
#include "harness/results.hpp"
#include "harness/timing.hpp"
#include "onednn/problems.hpp"

namespace bench {
namespace {

constexpr double kTarget = 0.95;
constexpr int kHeats = 7;

template <class Function>
Job repeated(const Function& function) {
  return [&function](int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
      function();
    }
  };
}

/// Goes by each method's best time, which other work on the machine disturbs least.
const Method& fastest(const std::vector<Method>& methods, int heats) {
  if (methods.empty()) {
    throw std::runtime_error("oneDNN has only reference code for this row");
  }
  std::vector<double> best(methods.size(), INFINITY);
  for (int heat = 0; heat < heats; ++heat) {
    for (size_t i = 0; i < methods.size(); ++i) {
      const bool hopeless = heat >= 2 && best[i] > 3 * std::ranges::min(best);
      if (!hopeless) {
        best[i] = std::min(best[i], time_once(repeated(methods[i].run)));
      }
    }
  }
  return methods[std::ranges::min_element(best) - best.begin()];
}

Values values(const tenon::Tensor& x) { return {x.sizes().vec(), x.to_vector<float>()}; }

double measure_row(const Row& row, int rounds) {
  const Problem problem = row.make();
  const Method& peer = fastest(problem.peer_methods, std::min(rounds, kHeats));
  // Otherwise another method's result could stand in for this one's.
  problem.peer_output.fill_(NAN);
  peer.run();
  check_agreement(row.name, values(problem.tenon()), values(problem.peer_output), 1e-4);

  const Timing timing = time_alternately(repeated(problem.tenon), repeated(peer.run), rounds);
  fmt::print("{:<45}{:>6.0f}{:>7.0f}{:>6.0f}%{:>5.0f} to {:<4.0f} {}\n", row.name,
             problem.flops / timing.tenon_seconds / 1e9, problem.flops / timing.peer_seconds / 1e9,
             100 * timing.ratio, 100 * timing.lower_quartile, 100 * timing.upper_quartile,
             peer.name);
  return timing.ratio;
}

void measure_with(int threads, const Options& options) {
  tenon::set_num_threads(threads);
  omp_set_num_threads(threads);
  fmt::print("Kernels beside oneDNN {}: {} thread{}, medians of {} rounds\n\n", onednn_version(),
             threads, threads == 1 ? "" : "s", options.rounds);
  fmt::print("{:<45}{:>6}{:>7}{:>7}  {:<11} {}\n", "GFLOP/s", "Tenon", "oneDNN", "share",
             "quartiles", "oneDNN's fastest method");
  Summary summary;
  for (const Row& row : rows()) {
    if (options.selects(row.name)) {
      summary.add(row.name, measure_row(row, options.rounds));
    }
  }
  const auto meets_target = [](const Summary::Row& row) { return row.ratio >= kTarget; };
  fmt::print("\ngeometric mean {:.1f}%: {} of {} rows meet the target of {:.0f}%\n",
             100 * summary.geometric_mean(), std::ranges::count_if(summary.rows(), meets_target),
             summary.rows().size(), 100 * kTarget);
  fmt::print("worst row {:.1f}%: {}\n\n", 100 * summary.worst().ratio, summary.worst().name);
}

void measure(const Options& options) {
  measure_with(1, options);
  if (omp_get_num_procs() > 1) {
    measure_with(2, options);
  }
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) { return bench::run_program(argc, argv, 41, bench::measure); }
