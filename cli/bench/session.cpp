#include "bench/session.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <tenon/error.hpp>

#include "bench/selection.hpp"
#include "bench/table.hpp"
#include "cases/samples.hpp"
#include "reports/files.hpp"
#include "runner/child_roles.hpp"
#include "runner/text.hpp"
#include "runtime/fail.hpp"
#include "runtime/settings.hpp"

namespace tenon::cli {
namespace {

using namespace conformance;
using detail::fail;

constexpr size_t kFewestBatches = 5;
constexpr size_t kMostBatches = 101;

/// A measure that a call's time grows with.
double work_of(const Problem& problem) {
  const Case c = parse_sample(*problem.op, problem.dtype, problem.call);
  return problem.flops > 0 ? problem.flops : static_cast<double>(c.largest_operand());
}

void summarise(std::vector<double> seconds, Timing& timing) {
  std::ranges::sort(seconds);
  const size_t last = seconds.size() - 1;
  timing.batches = std::ssize(seconds);
  timing.median = seconds[last / 2];
  timing.lower_quartile = seconds[last / 4];
  timing.upper_quartile = seconds[last - last / 4];
}

/// One row in the making. The first side is the backend that is timed.
class Trial {
 public:
  Trial(std::vector<Side*> sides, const BenchOptions& options)
      : sides_(std::move(sides)), options_(options), timings_(sides_.size()) {}

  Row run(const Ladder& ladder) {
    try {
      climb(ladder);
      for (turn_ = 0; turn_ < sides_.size(); ++turn_) {
        timings_[turn_].checked = sides_[turn_]->check();
      }
      alternate();
      row_.own = timings_[0];
      if (sides_.size() > 1) {
        row_.other = timings_[1];
      }
    } catch (const Error& error) {
      const std::string culprit = turn_ == 0 ? "" : "the other side: ";
      row_.error = culprit + error.what();
    }
    return row_;
  }

 private:
  /// Returns the longest that a side waits for one call.
  double open(const Problem& problem) {
    row_.problem = problem;
    double wait = 0;
    for (turn_ = 0; turn_ < sides_.size(); ++turn_) {
      const Side::Opened opened = sides_[turn_]->open(problem);
      timings_[turn_].route = opened.route;
      row_.bytes = opened.bytes;
      wait = std::max(wait, opened.wait);
    }
    return wait;
  }

  /// Leaves the largest size open that fits every side, and whose call should end in time there.
  void climb(const Ladder& ladder) {
    double wait = open(ladder[0]);
    for (size_t i = 1; i < ladder.size(); ++i) {
      if (wait * work_of(ladder[i]) / work_of(ladder[i - 1]) > options_.longest_call) {
        return;
      }
      try {
        wait = open(ladder[i]);
      } catch (const OutOfMemoryError&) {
        open(ladder[i - 1]);
        return;
      }
    }
  }

  /// Each side goes first in every other round, so that neither gains from a drift or from the
  /// other's leavings.
  void alternate() {
    std::vector<std::vector<double>> seconds(sides_.size());
    const Clock::time_point deadline = deadline_in(Seconds(options_.time));
    for (size_t round = 0;
         round < kFewestBatches || (round < kMostBatches && Clock::now() < deadline); ++round) {
      for (size_t i = 0; i < sides_.size(); ++i) {
        turn_ = (round + i) % sides_.size();
        const Side::Batch batch = sides_[turn_]->time();
        if (!(batch.seconds > 0 && std::isfinite(batch.seconds))) {
          fail("its event_elapsed gives no time above 0 for a batch of calls");
        }
        seconds[turn_].push_back(batch.seconds);
        timings_[turn_].clock = batch.clock;
      }
    }
    for (size_t i = 0; i < sides_.size(); ++i) {
      summarise(std::move(seconds[i]), timings_[i]);
    }
  }

  std::vector<Side*> sides_;
  const BenchOptions& options_;
  std::vector<Timing> timings_;
  /// The side that is being asked, and is to blame for a failure.
  size_t turn_ = 0;
  Row row_;
};

/// Empty if it is none. Times whose middle halves overlap differ by no more than noise does.
std::string regression(const Row& row, double percent, bool against_itself) {
  const Timing& now = *row.own;
  const Timing& other = *row.other;
  const auto rank = [](const Timing& timing) {
    return from_name<Route>(timing.route).value_or(Route::adapted);
  };
  if (against_itself && rank(now) > rank(other)) {
    return fmt::format("its route was {}, and is {}", other.route, now.route);
  }
  const double slowdown = 100 * (now.median / other.median - 1);
  return slowdown > percent && now.lower_quartile > other.upper_quartile
             ? fmt::format("it takes {:.0f}% longer", slowdown)
             : "";
}

/// Prints the regressions, and says whether the run may pass.
bool holds_its_speed(const Results& results, double percent) {
  const auto plugin_of = [](const Identity& side) {
    return side.label.substr(0, side.label.find(':'));
  };
  int64_t compared = 0;
  int64_t regressed = 0;
  for (const Row& row : results.rows) {
    if (!row.own || !row.other) {
      continue;
    }
    ++compared;
    const std::string why =
        regression(row, percent, plugin_of(results.own) == plugin_of(*results.other));
    if (!why.empty()) {
      ++regressed;
      fmt::print("REGRESSED {}: {}\n", row.problem.name(), why);
    }
  }
  if (compared == 0) {
    fmt::print("No row has both sides, so --max-slowdown checked nothing.\n");
  } else {
    fmt::print("{} of {} regressed.\n", regressed, compared);
  }
  return compared > 0 && regressed == 0;
}

std::unique_ptr<Side> start(const std::string& backend, const std::string& origin,
                            const BenchOptions& options) {
  try {
    return std::make_unique<Side>(backend, Seconds(options.timeout), !options.against.empty());
  } catch (const Error& error) {
    fail<SetupError>("{}{}: {}", origin, backend, error.what());
  }
}

}  // namespace

int bench(const BenchOptions& options) {
  // These layers would be timed too.
  for (const char* variable : {"TENON_VALIDATE", "TENON_COMPARE", "TENON_PROFILE"}) {
    unsetenv(variable);
  }
  if (!options.json.empty()) {
    require_writable(options.json);
  }
  const Results baseline = options.baseline.empty() ? Results() : read_results(options.baseline);
  const std::vector<Ladder> ladders =
      select_problems(require_selected(Seconds(options.timeout)), options, baseline.rows);

  const auto own =
      start(detail::environment("TENON_BACKEND").value_or("cpu"), "TENON_BACKEND=", options);
  const auto other =
      options.against.empty() ? nullptr : start(options.against, "--against ", options);
  Results results{.own = own->identity()};
  if (other || !options.baseline.empty()) {
    results.other = other ? other->identity() : baseline.own;
  }
  fmt::print("{}", table_heading(results, other ? "" : ", from " + printable(options.baseline)));
  std::fflush(stdout);

  for (const Ladder& ladder : ladders) {
    std::vector<Side*> sides = {own.get()};
    if (other && other->has(ladder[0].dtype)) {
      sides.push_back(other.get());
    }
    Row& row = results.rows.emplace_back(Trial(sides, options).run(ladder));
    for (const Row& earlier : baseline.rows) {
      if (earlier.problem.name() == row.problem.name()) {
        row.other = earlier.own;
      }
    }
    fmt::print("{}", table_row(results, row));
    std::fflush(stdout);
  }

  fmt::print("{}", table_summary(results));
  if (!options.json.empty()) {
    write_whole_file(options.json, to_json(results));
  }
  const bool fast_enough = !options.max_slowdown || holds_its_speed(results, *options.max_slowdown);
  const bool all_timed =
      std::ranges::all_of(results.rows, [](const Row& row) { return !!row.own; });
  return fast_enough && all_timed ? 0 : 1;
}

}  // namespace tenon::cli
