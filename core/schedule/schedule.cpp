// Carries out a LoopPlan with the transformations of core/loops, which check every step of it.
#include "schedule/schedule.hpp"

#include <algorithm>

#include "loops/editing.hpp"
#include "runtime/fail.hpp"
#include "schedule/flatten.hpp"
#include "schedule/lower.hpp"

namespace tenon::detail {
namespace {

using Vars = std::vector<loops::Var>;

/// A formula that keeps its promises gets no refusal.
Vars insist(loops::Outcome outcome) {
  if (!outcome) {
    fail("compile: the formula cannot be scheduled: {}", outcome.refusal);
  }
  return std::move(outcome.loops);
}

class Scheduler {
 public:
  Scheduler(const Formula& formula, const Phases& phases, const LoopPlan& plan,
            const Target& target)
      : formula_(formula), plan_(plan), target_(target), lowered_(lower(formula, phases, plan)) {}

  /// Nothing if a kernel needs too many operands.
  std::optional<Schedule> run() && {
    inline_what_is_not_recalled();
    const std::vector<Band> bands = fuse_stages();
    if (plan_.split) {
      split_passes(bands);
    } else if (!bands.empty()) {
      fuse_phases(bands);
    }
    simplify(nest_);
    while (true) {
      Schedule result = flatten(nest_, lowered_.origins, formula_.arrays);
      const auto crowded = std::ranges::find_if(result.kernels, [&](const FusedKernel& kernel) {
        return kernel.inputs.size() + kernel.outputs.size() > target_.max_operands;
      });
      if (crowded == result.kernels.end()) {
        return result;
      }
      if (!plan_.split || !halve(nest_.body[crowded - result.kernels.begin()])) {
        return std::nullopt;
      }
    }
  }

 private:
  /// The loops of one phase, in the plan's order. Outside a pass, only those over rows.
  struct Band {
    int phase = 0;
    Vars vars;
    bool reduces = false;
  };

  /// The values that save the most work for their bytes stay.
  void inline_what_is_not_recalled() {
    const bool can_recall = !plan_.split && plan_.loops.size() == plan_.over_rows + 1 &&
                            plan_.vector == plan_.over_rows;
    const auto bytes = [&](const Stage* stage) {
      return element_size(nest_.arrays[stage->array].dtype);
    };
    std::vector<const Stage*> kept;
    for (const Stage& stage : lowered_.stages) {
      if (stage.saving > 0) {
        kept.push_back(&stage);
      }
    }
    std::ranges::stable_sort(kept, std::greater(),
                             [&](const Stage* stage) { return 8 * stage->saving / bytes(stage); });
    int64_t room = can_recall ? target_.max_recalled_bytes / plan_.loops.back().count : 0;
    for (const Stage* stage : kept) {
      if (bytes(stage) <= room) {
        room -= bytes(stage);
      } else {
        insist(inline_local(nest_, stage->array));
      }
    }
    std::erase_if(lowered_.stages, [&](const Stage& stage) {
      return stage.saving > 0 && nest_.arrays[stage.array].length == 0;
    });
  }

  Vars order_and_merge(const Stage& stage) {
    const auto wanted =
        std::span(plan_.loops).first(is_pass(stage.phase) ? plan_.loops.size() : plan_.over_rows);
    Vars order;
    for (const LoopPlan::Loop& loop : wanted) {
      for (const size_t d : loop.dims) {
        order.push_back(stage.vars[d]);
      }
    }
    insist(reorder(nest_, order));
    Vars merged;
    for (const LoopPlan::Loop& loop : wanted) {
      merged.push_back(loop.dims.empty() ? stage.only_row : stage.vars[loop.dims[0]]);
      for (size_t i = 1; i < loop.dims.size(); ++i) {
        insist(merge(nest_, merged.back(), stage.vars[loop.dims[i]]));
      }
    }
    return merged;
  }

  void fuse_outermost(size_t count, const Vars& first, const Vars& second) {
    for (size_t i = 0; i < count; ++i) {
      insist(fuse(nest_, first[i], second[i]));
    }
  }

  std::vector<Band> fuse_stages() {
    std::vector<Band> bands;
    for (const Stage& stage : lowered_.stages) {
      Vars vars = order_and_merge(stage);
      if (bands.empty() || bands.back().phase != stage.phase) {
        bands.push_back({stage.phase, std::move(vars)});
      } else {
        fuse_outermost(vars.size(), bands.back().vars, vars);
      }
      bands.back().reduces = bands.back().reduces || nest_.arrays[stage.array].initial;
    }
    return bands;
  }

  void mark(const Vars& vars, std::optional<size_t> vector) {
    for (size_t i = 0; i < plan_.parallel; ++i) {
      insist(parallelize(nest_, vars[i]));
    }
    if (vector && *vector < vars.size()) {
      insist(vectorize(nest_, vars[*vector]));
    }
  }

  /// One kernel, which takes each row through all phases.
  void fuse_phases(const std::vector<Band>& bands) {
    for (const Band& band : std::span(bands).subspan(1)) {
      fuse_outermost(plan_.over_rows, bands[0].vars, band.vars);
      if (is_pass(band.phase) && plan_.vector >= plan_.over_rows) {
        insist(vectorize(nest_, band.vars.back()));
      }
    }
    mark(bands[0].vars, plan_.vector);
  }

  /// A kernel for each pass, one for its tail, and one that combines its parts and takes each row
  /// through the next phase.
  void split_passes(const std::vector<Band>& bands) {
    const size_t over_rows = plan_.over_rows;
    for (size_t i = 0; i < bands.size(); ++i) {
      const Band& band = bands[i];
      if (!is_pass(band.phase)) {
        mark(band.vars, plan_.loops[0].dims.empty() ? over_rows : over_rows - 1);
        continue;
      }
      const Vars combining = split_pass(band);
      if (!combining.empty()) {
        if (i + 1 < bands.size() && bands[i + 1].phase == band.phase + 1) {
          fuse_outermost(over_rows, combining, bands[++i].vars);
        }
        mark(combining, plan_.split->vector_over_parts ? over_rows : over_rows - 1);
      }
    }
  }

  /// Gives the loops that combine its parts, if it reduces.
  Vars split_pass(const Band& band) {
    const auto place = static_cast<ptrdiff_t>(plan_.split->loop);
    const loops::Var parts = band.vars[place];
    Vars order = band.vars;
    std::rotate(order.begin(), order.begin() + place, order.begin() + place + 1);
    insist(reorder(nest_, order));
    const Vars made = insist(split_with_tail(nest_, parts, plan_.split->factor));
    const loops::Var tail = made.size() > 1 ? made[1] : loops::Var::none;
    const Vars sums = band.reduces ? insist(rfactor(nest_, parts, tail)) : Vars();

    // Inside a part, and in the tail, the loops are as planned.
    for (const loops::Var outermost : made) {
      order = nested_from(outermost);
      std::rotate(order.begin(), order.begin() + 1, order.begin() + place + 1);
      insist(reorder(nest_, order));
      mark(order, plan_.vector);
    }
    insist(parallelize(nest_, parts));

    Vars combining;
    for (const loops::Var rows : sums) {
      for (size_t i = plan_.over_rows; i-- > 1;) {
        insist(split_with_tail(nest_, rows, plan_.loops[i].count));
      }
      if (combining.empty()) {
        combining = nested_from(rows);
      } else {
        fuse_outermost(combining.size(), combining, nested_from(rows));
      }
    }
    return combining;
  }

  /// The loop, and those that are perfectly nested in it.
  Vars nested_from(loops::Var var) {
    Vars vars = {var};
    for (const loops::Statement* outer = find_loop(nest_, var).statement;
         outer->body.size() == 1 && outer->body[0].is_loop(); outer = outer->body.data()) {
      vars.push_back(outer->body[0].var);
    }
    return vars;
  }

  /// Makes two kernels of one, unless it has only one store.
  bool halve(const loops::Statement& kernel) {
    const Vars vars = nested_from(kernel.var);
    const size_t statements = find_loop(nest_, vars.back()).statement->body.size();
    if (statements < 2) {
      return false;
    }
    insist(distribute(nest_, vars.back(), {statements / 2}));
    for (size_t i = vars.size() - 1; i-- > 0;) {
      insist(distribute_over_statements(nest_, vars[i]));
    }
    return true;
  }

  const Formula& formula_;
  const LoopPlan& plan_;
  const Target& target_;
  Lowered lowered_;
  loops::Nest& nest_ = lowered_.nest;
};

}  // namespace

Schedule schedule(const Formula& formula, const Target& target) {
  const Phases phases = phases_of(formula);
  LoopPlan plan = plan_loops(formula, phases, target);
  std::optional<Schedule> result = Scheduler(formula, phases, plan, target).run();
  if (!result && plan.split) {
    // One kernel needs no operands but the formula's arrays.
    plan.split.reset();
    result = Scheduler(formula, phases, plan, target).run();
  }
  if (!result) {
    fail<ValueError>("compile: a formula has {} arrays, but a kernel takes only {}",
                     formula.arrays.size(), target.max_operands);
  }
  return std::move(*result);
}

}  // namespace tenon::detail
