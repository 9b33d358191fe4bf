#include "schedule/loop_plan.hpp"

#include <algorithm>
#include <span>

namespace tenon::detail {
namespace {

/// The elements of a wide vector.
constexpr double kLanes = 16;
/// As in TenonCompileLimits.parallelism.
constexpr int64_t kLanesPerUnit = 64;
/// A column sum walks down this many rows at a time: about as many streams as a prefetcher follows.
constexpr int64_t kRowsPerPart = 32;
/// Beyond this, combining the parts is a long reduction itself.
constexpr int64_t kMaxParts = 1024;

struct Traffic {
  const Formula::Position* at;
  /// Its share of the memory traffic. A position has none, but its strides still limit merging.
  double weight;
};

std::vector<Traffic> traffic_of(const Formula& formula, const Phases& phases) {
  std::vector<Traffic> traffic;
  const auto add = [&](const Formula::Position& at, double weight) {
    // What is the same for a whole row is moved once for it.
    const bool per_row = formula.reduced != 0 && !varies_in_reduced(formula, at);
    traffic.push_back({&at, per_row ? weight / 64 : weight});
  };
  for (size_t t = 0; t < formula.terms.size(); ++t) {
    const Formula::Term& term = formula.terms[t];
    if (phases.terms[t].live &&
        (term.kind == Formula::Kind::load || term.kind == Formula::Kind::position)) {
      add(term.at, term.kind == Formula::Kind::load ? 1 : 0);
    }
  }
  for (const Formula::Store& store : formula.stores) {
    add(store.at, 1.5);
  }
  return traffic;
}

/// Whether most of the traffic takes longer steps in `a` than in `b`.
bool lies_outside(std::span<const Traffic> traffic, size_t a, size_t b) {
  double votes = 0;
  for (const auto& [at, weight] : traffic) {
    const int64_t x = std::abs(at->strides[a]);
    const int64_t y = std::abs(at->strides[b]);
    if (x != 0 && y != 0 && x != y) {
      votes += x > y ? weight : -weight;
    }
  }
  return votes > 0;
}

/// Over the dimensions in `mask`, by their strides, and merged where every position allows.
std::vector<LoopPlan::Loop> loops_over(const Formula& formula, std::span<const Traffic> traffic,
                                       uint32_t mask) {
  // Votes need not be transitive, which the standard sorts require.
  std::vector<size_t> order;
  for (size_t d = 0; d < formula.sizes.size(); ++d) {
    if ((mask >> d & 1) != 0) {
      order.insert(std::ranges::find_if(
                       order, [&](size_t other) { return lies_outside(traffic, d, other); }),
                   d);
    }
  }
  std::vector<LoopPlan::Loop> loops;
  for (const size_t d : order) {
    if (loops.empty() || !std::ranges::all_of(traffic, [&](const Traffic& each) {
          const Dims& strides = each.at->strides;
          return strides[loops.back().dims.back()] == strides[d] * formula.sizes[d];
        })) {
      loops.emplace_back();
    }
    loops.back().dims.push_back(d);
    loops.back().count *= formula.sizes[d];
  }
  return loops;
}

/// The time for one index of the box with this as the vector loop, in dense loads.
double vector_cost(std::span<const Traffic> traffic, const LoopPlan::Loop& loop, bool reduced) {
  double cost = 0.5;
  for (const auto& [at, weight] : traffic) {
    const int64_t stride = at->strides[loop.dims.back()];
    const auto gather = 2 + static_cast<double>(std::min<int64_t>(std::abs(stride), 16)) / 2;
    cost += weight * (stride == 0 || stride == 1 ? 1 : gather);
  }
  // A short loop leaves lanes idle, and a reduced one must also combine its lanes.
  const double idle = kLanes / static_cast<double>(loop.count);
  return cost * (reduced ? 1 + idle : std::max(1.0, idle));
}

void choose_vector_loop(LoopPlan& plan, std::span<const Traffic> traffic) {
  size_t best = 0;
  double lowest = 0;
  for (size_t i = 0; i < plan.loops.size(); ++i) {
    if (!plan.loops[i].dims.empty()) {
      const double cost = vector_cost(traffic, plan.loops[i], i >= plan.over_rows);
      if (!plan.vector || cost <= lowest) {
        plan.vector = best = i;
        lowest = cost;
      }
    }
  }
  if (!plan.vector) {
    return;
  }
  const size_t end = best < plan.over_rows ? plan.over_rows : plan.loops.size();
  int64_t inside = 1;
  for (size_t i = best + 1; i < end; ++i) {
    inside *= plan.loops[i].count;
  }
  if (plan.over_rows == plan.loops.size() && inside <= 8) {
    // Each lane takes its few neighbouring elements, so memory is still walked once.
    plan.parallel = best + 1;
    return;
  }
  const auto first = plan.loops.begin() + static_cast<ptrdiff_t>(best);
  std::rotate(first, first + 1, plan.loops.begin() + static_cast<ptrdiff_t>(end));
  plan.vector = end - 1;
}

/// The divisor that is nearest to `wanted`, and within half of it, or 0.
int64_t divisor_near(int64_t count, int64_t wanted, int64_t most) {
  for (int64_t distance = 0; distance <= wanted / 2; ++distance) {
    for (const int64_t candidate : {wanted + distance, wanted - distance}) {
      if (candidate >= 2 && candidate <= most && count % candidate == 0) {
        return candidate;
      }
    }
  }
  return 0;
}

/// A factor that gives about `parts` parts, and leaves no tail if it can: that costs a kernel.
int64_t factor_for(int64_t count, int64_t parts, int64_t most) {
  const int64_t divisor = divisor_near(count, parts, most);
  return count / (divisor > 0 ? divisor : parts);
}

std::optional<LoopPlan::Split> choose_split(const LoopPlan& plan, int passes,
                                            const Target& target) {
  int64_t rows = 1;
  int64_t extent = 1;
  for (size_t i = 0; i < plan.loops.size(); ++i) {
    (i < plan.over_rows ? rows : extent) *= plan.loops[i].count;
  }
  const bool by_columns = plan.vector < plan.over_rows;
  const int64_t width = by_columns ? plan.loops[*plan.vector].count : 1;
  const int64_t busy = by_columns ? (rows + kLanesPerUnit - 1) / kLanesPerUnit : rows;
  const auto parallelism = static_cast<int64_t>(std::min<uint64_t>(target.parallelism, 1U << 30));
  // Between split passes, a row no longer stays in the cache: it must pay more.
  const int64_t reluctance = passes > 1 ? 4 : 1;

  int64_t parts = parallelism / busy >= reluctance ? parallelism / busy : 1;
  if (by_columns && width >= 32 && extent >= kRowsPerPart * std::max<int64_t>(reluctance, 2)) {
    parts = std::max(parts, extent / kRowsPerPart);
  } else if (extent / 64 >= target.grain) {
    // Shorter sums are also more accurate.
    parts = std::max(parts, extent / 16 / target.grain);
  }
  const int64_t shortest = std::max(std::min<int64_t>(target.grain, 16), target.grain / width);
  const int64_t most = extent / shortest;
  parts = std::min({parts, most, kMaxParts});
  if (most < 2 * reluctance || parts < 2) {
    return std::nullopt;
  }

  // The outermost loop that gives all the parts, or else the one that gives the most.
  LoopPlan::Split split;
  int64_t got = 1;
  for (size_t i = plan.over_rows; i < plan.loops.size(); ++i) {
    const int64_t count = plan.loops[i].count;
    const int64_t limit = i == plan.vector ? count / std::min<int64_t>(target.grain, 256) : count;
    if (std::min(parts, limit) > got) {
      got = std::min(parts, limit);
      split = {i, factor_for(count, got, std::min(limit, 2 * most))};
    }
  }
  split.vector_over_parts = plan.loops[plan.over_rows - 1].count < 8 ||
                            (got >= 64 && rows / kLanesPerUnit < parallelism / 32);
  return got > 1 ? std::optional(split) : std::nullopt;
}

}  // namespace

LoopPlan plan_loops(const Formula& formula, const Phases& phases, const Target& target) {
  const std::vector<Traffic> traffic = traffic_of(formula, phases);
  LoopPlan plan{.loops = loops_over(formula, traffic, ~formula.reduced)};
  if (plan.loops.empty()) {
    plan.loops.emplace_back();
  }
  plan.over_rows = plan.parallel = plan.loops.size();
  std::ranges::move(loops_over(formula, traffic, formula.reduced), std::back_inserter(plan.loops));
  choose_vector_loop(plan, traffic);
  if (phases.reduces) {
    plan.split = choose_split(plan, phases.passes, target);
  }
  return plan;
}

}  // namespace tenon::detail
