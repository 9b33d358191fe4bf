#include "schedule/lower.hpp"

#include <algorithm>
#include <climits>

#include "loops/arithmetic.hpp"
#include "runtime/dtypes.hpp"

namespace tenon::detail {
namespace {

/// Keeping a value costs a store and a load, and room in the cache.
constexpr int kWorthKeeping = 6;

int work_of(uint32_t op) {
  switch (op) {
    case TENON_OP_COPY:
    case TENON_OP_ADD:
    case TENON_OP_SUB:
    case TENON_OP_MUL:
    case TENON_OP_MAXIMUM:
    case TENON_OP_MINIMUM:
    case TENON_OP_EQ:
    case TENON_OP_LT:
    case TENON_OP_WHERE:
    case TENON_OP_BITWISE_AND:
    case TENON_OP_BITWISE_OR:
    case TENON_OP_BITWISE_XOR:
    case TENON_OP_SHIFT_LEFT:
    case TENON_OP_SHIFT_RIGHT:
    case TENON_OP_FLOOR:
    case TENON_OP_ROUND:
    case TENON_OP_NEG:
    case TENON_OP_ABS:
    case TENON_OP_RELU:
    case TENON_OP_RELU_BACKWARD:
      return 1;
    case TENON_OP_DIV:
    case TENON_OP_SQRT:
      return 6;
    default:
      return 16;
  }
}

class Lowering {
 public:
  Lowering(const Formula& formula, const Phases& phases, const LoopPlan& plan)
      : formula_(formula),
        phases_(phases),
        plan_(plan),
        locals_(formula.terms.size(), -1),
        in_box_(dense_over(plan.loops.size())),
        in_rows_(dense_over(plan.over_rows)) {}

  Lowered run() && {
    // Each store gets an array of its own, so the nest need not prove what the formula promises:
    // that it shares no element with another store, nor with a load at another position.
    for (int32_t a = 0; a < std::ssize(formula_.arrays); ++a) {
      add_part_of(a);
    }
    for (const Formula::Store& store : formula_.stores) {
      add_part_of(store.array);
    }
    // Within a phase they stay in this order, with the stores last.
    add_kept_values();
    add_reductions();
    add_stores();
    std::ranges::stable_sort(jobs_, {}, &Job::phase);
    for (const Job& job : jobs_) {
      emit(job);
    }
    return std::move(result_);
  }

 private:
  struct Job {
    int phase = 0;
    loops::ArrayId array = -1;
    const Formula::Position* at = nullptr;
    /// The value is this term, or else the local `copied`.
    int32_t term = -1;
    loops::ArrayId copied = -1;
    uint32_t combiner = TENON_COMBINE_REPLACE;
    int saving = 0;
  };

  Formula::Position dense_over(size_t loop_count) const {
    Formula::Position at{0, Dims(formula_.sizes.size(), 0)};
    int64_t stride = 1;
    for (size_t i = loop_count; i-- > 0;) {
      for (size_t k = plan_.loops[i].dims.size(); k-- > 0;) {
        const size_t d = plan_.loops[i].dims[k];
        at.strides[d] = std::exchange(stride, stride * formula_.sizes[d]);
      }
    }
    return at;
  }

  void add_part_of(int32_t array) {
    result_.nest.add_array({formula_.arrays[array].dtype, formula_.arrays[array].length});
    result_.origins.push_back(array);
  }

  loops::ArrayId array_of_store(size_t store) const {
    return static_cast<loops::ArrayId>(formula_.arrays.size() + store);
  }

  loops::ArrayId add_local(DType dtype, const Formula::Position& at,
                           std::optional<Scalar> initial = {}) {
    return result_.nest.add_array(
        {dtype, reach(formula_.sizes, at.strides).extent(), true, initial});
  }

  /// For each term, the work of computing it from loads and from what is the same for a whole row.
  std::vector<int> work_of_terms() const {
    std::vector<int> work(formula_.terms.size());
    for (size_t t = 0; t < work.size(); ++t) {
      const Formula::Term& term = formula_.terms[t];
      if (!phases_.terms[t].varies) {
        continue;
      }
      if (term.kind == Formula::Kind::load) {
        const int64_t stride = term.at.strides[plan_.loops.back().dims.back()];
        work[t] = stride == 0 || stride == 1 ? 1 : kWorthKeeping;
        continue;
      }
      work[t] = term.kind == Formula::Kind::apply ? work_of(term.op) : 1;
      for (const int32_t arg : term.args) {
        work[t] = std::min(work[t] + (arg < 0 ? 0 : work[arg]), 1 << 20);
      }
    }
    return work;
  }

  /// From the stores backwards, the first costly terms that several passes need.
  void add_kept_values() {
    const std::vector<int> work = work_of_terms();
    std::vector<std::pair<int, int>> needed(work.size(), {INT_MAX, -1});
    const auto need = [&](int32_t term, int first, int last) {
      needed[term] = {std::min(needed[term].first, first), std::max(needed[term].second, last)};
    };
    for (size_t s = 0; s < formula_.stores.size(); ++s) {
      need(formula_.stores[s].term, phases_.of_stores[s], phases_.of_stores[s]);
    }
    for (auto t = static_cast<int32_t>(work.size()); t-- > 0;) {
      const Formula::Term& term = formula_.terms[t];
      auto [first, last] = needed[t];
      if (!phases_.terms[t].live) {
        continue;
      }
      if (term.kind == Formula::Kind::reduce) {
        first = last = phases_.of_term(t);
      } else if (first < last && work[t] >= kWorthKeeping && !is_half(term.dtype)) {
        locals_[t] = add_local(term.dtype, in_box_);
        jobs_.push_back({first, locals_[t], &in_box_, t, -1, TENON_COMBINE_REPLACE, work[t]});
        last = first;
      }
      for (const int32_t arg : term.args) {
        if (arg >= 0) {
          need(arg, first, last);
        }
      }
    }
    std::ranges::reverse(jobs_);
  }

  void add_reductions() {
    for (size_t t = 0; t < formula_.terms.size(); ++t) {
      const Formula::Term& term = formula_.terms[t];
      if (term.kind == Formula::Kind::reduce && phases_.terms[t].live) {
        locals_[t] = add_local(term.dtype, in_rows_, loops::identity_of(term.op, term.dtype));
        jobs_.push_back({phases_.of_term(t), locals_[t], &in_rows_, term.args[0], -1, term.op});
      }
    }
  }

  void add_stores() {
    // For each term, the one store that overwrites what it loads.
    constexpr int32_t kSeveral = -2;
    std::vector<int32_t> threat;
    for (size_t t = 0; t < formula_.terms.size(); ++t) {
      int32_t store = phases_.terms[t].overwritten_by;
      for (const int32_t arg : formula_.terms[t].args) {
        if (arg >= 0 && threat[arg] != -1 && formula_.terms[t].kind != Formula::Kind::reduce) {
          store = store == -1 || store == threat[arg] ? threat[arg] : kSeveral;
        }
      }
      threat.push_back(store);
    }
    std::vector<Job> stores;
    for (int32_t s = 0; s < std::ssize(formula_.stores); ++s) {
      const Formula::Store& store = formula_.stores[s];
      Job job{phases_.of_stores[s], array_of_store(s), &store.at, store.term};
      if (threat[store.term] != -1 && threat[store.term] != s) {
        const Formula::Position& at = is_pass(job.phase) ? in_box_ : in_rows_;
        job.copied = add_local(formula_.terms[store.term].dtype, at);
        jobs_.push_back({job.phase, job.copied, &at, store.term});
      }
      stores.push_back(job);
    }
    jobs_.insert(jobs_.end(), stores.begin(), stores.end());
  }

  static loops::Index index_of(const Formula::Position& at, const Stage& stage) {
    loops::Index index = at.offset;
    for (size_t d = 0; d < stage.vars.size(); ++d) {
      index.add(stage.vars[d], at.strides[d]);
    }
    return index;
  }

  loops::Node node_of(int32_t t, bool from_local, const Stage& stage) const {
    using Kind = loops::Node::Kind;
    const Formula::Term& term = formula_.terms[t];
    loops::Node node{.kind = Kind::load, .dtype = term.dtype};
    if (from_local) {
      node.array = locals_[t];
      node.at = index_of(term.kind == Formula::Kind::reduce ? in_rows_ : in_box_, stage);
    } else if (term.kind == Formula::Kind::load) {
      const int32_t store = phases_.terms[t].overwritten_by;
      node.array = store < 0 ? term.array : array_of_store(store);
      node.at = index_of(term.at, stage);
    } else if (term.kind == Formula::Kind::position) {
      node.kind = Kind::position;
      node.at = index_of(term.at, stage);
    } else if (term.kind == Formula::Kind::constant) {
      node.kind = Kind::constant;
      node.value = rounded_to(term.value, term.dtype);
    } else {
      node.kind = Kind::apply;
      node.op = term.op;
      node.args = term.args;
    }
    return node;
  }

  loops::Expression expression_of(const Job& job, const Stage& stage) const {
    if (job.copied >= 0) {
      return result_.nest.load(job.copied,
                               index_of(is_pass(job.phase) ? in_box_ : in_rows_, stage));
    }
    const auto from_local = [&](int32_t t) { return locals_[t] >= 0 && locals_[t] != job.array; };
    // First 0 for each term that it needs, and then that term's node.
    std::vector<int32_t> nodes(job.term + 1, -1);
    nodes[job.term] = 0;
    for (int32_t t = job.term; t >= 0; --t) {
      for (const int32_t arg : formula_.terms[t].args) {
        if (arg >= 0 && nodes[t] == 0 && !from_local(t)) {
          nodes[arg] = 0;
        }
      }
    }
    loops::Expression expression;
    expression.reserve(std::ranges::count(nodes, 0));
    for (int32_t t = 0; t <= job.term; ++t) {
      if (nodes[t] == 0) {
        nodes[t] = static_cast<int32_t>(expression.size());
        for (int32_t& arg : expression.emplace_back(node_of(t, from_local(t), stage)).args) {
          arg = arg < 0 ? arg : nodes[arg];
        }
      }
    }
    return expression;
  }

  void emit(const Job& job) {
    loops::Nest& nest = result_.nest;
    Stage stage{.phase = job.phase, .array = job.array, .saving = job.saving};
    for (size_t d = 0; d < formula_.sizes.size(); ++d) {
      const bool absent = (formula_.reduced >> d & 1) != 0 && !is_pass(job.phase);
      stage.vars.push_back(absent ? loops::Var::none : nest.new_var());
    }
    loops::Statement statement =
        loops::store(job.array, index_of(*job.at, stage), expression_of(job, stage), job.combiner);
    for (size_t d = formula_.sizes.size(); d-- > 0;) {
      if (stage.vars[d] != loops::Var::none) {
        statement = loops::loop(stage.vars[d], formula_.sizes[d], std::move(statement));
      }
    }
    if (plan_.loops.front().dims.empty()) {
      stage.only_row = nest.new_var();
      statement = loops::loop(stage.only_row, 1, std::move(statement));
    }
    nest.body.push_back(std::move(statement));
    result_.stages.push_back(std::move(stage));
  }

  const Formula& formula_;
  const Phases& phases_;
  const LoopPlan& plan_;
  /// For each term, the local that holds it, or -1.
  std::vector<loops::ArrayId> locals_;
  Formula::Position in_box_;
  Formula::Position in_rows_;
  std::vector<Job> jobs_;
  Lowered result_;
};

}  // namespace

Lowered lower(const Formula& formula, const Phases& phases, const LoopPlan& plan) {
  return Lowering(formula, phases, plan).run();
}

}  // namespace tenon::detail
