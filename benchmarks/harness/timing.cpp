#include "harness/timing.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <vector>

namespace bench {
namespace {

// Far longer than reading the clock, and short enough that most batches are not interrupted.
constexpr double kBatchSeconds = 1e-3;

double seconds_per_call(const Job& job, int64_t count) {
  const auto start = std::chrono::steady_clock::now();
  job(count);
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  return elapsed.count() / static_cast<double>(count);
}

/// How many calls fill a batch. It goes by the best of several tries, as the first ones are cold.
int64_t batch_size(const Job& job) {
  double best = kBatchSeconds;
  int64_t count = 1;
  for (int attempt = 0; attempt < 4; ++attempt) {
    best = std::min(best, seconds_per_call(job, count));
    count = std::lround(kBatchSeconds / best);
  }
  return count;
}

double quantile(std::vector<double> values, double share) {
  std::ranges::sort(values);
  return values[std::lround(share * static_cast<double>(values.size() - 1))];
}

}  // namespace

double time_once(const Job& job) { return seconds_per_call(job, 1); }

Timing time_alternately(const Job& tenon, const Job& peer, int rounds) {
  const int64_t tenon_count = batch_size(tenon);
  const int64_t peer_count = batch_size(peer);
  std::vector<double> tenon_times;
  std::vector<double> peer_times;
  std::vector<double> ratios;
  for (int round = 0; round < rounds; ++round) {
    if (round % 2 == 0) {
      tenon_times.push_back(seconds_per_call(tenon, tenon_count));
      peer_times.push_back(seconds_per_call(peer, peer_count));
    } else {
      peer_times.push_back(seconds_per_call(peer, peer_count));
      tenon_times.push_back(seconds_per_call(tenon, tenon_count));
    }
    ratios.push_back(peer_times.back() / tenon_times.back());
  }
  return {.tenon_seconds = quantile(tenon_times, 0.5),
          .peer_seconds = quantile(peer_times, 0.5),
          .ratio = quantile(ratios, 0.5),
          .lower_quartile = quantile(ratios, 0.25),
          .upper_quartile = quantile(ratios, 0.75)};
}

}  // namespace bench
