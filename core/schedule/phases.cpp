#include "schedule/phases.hpp"

#include <algorithm>

namespace tenon::detail {
namespace {

int32_t store_over(const Formula& formula, const Formula::Term& load) {
  for (int32_t s = 0; s < std::ssize(formula.stores); ++s) {
    const Formula::Store& store = formula.stores[s];
    if (store.array == load.array && store.at.offset == load.at.offset &&
        std::ranges::equal(store.at.strides, load.at.strides)) {
      return s;
    }
  }
  return -1;
}

/// Marks the live terms, and says whether a store had to move.
bool delay_stores(const Formula& formula, Phases& phases) {
  std::vector<int> last(formula.terms.size(), -1);
  for (size_t s = 0; s < formula.stores.size(); ++s) {
    last[formula.stores[s].term] = std::max(last[formula.stores[s].term], phases.of_stores[s]);
  }
  bool moved = false;
  for (size_t t = formula.terms.size(); t-- > 0;) {
    if (last[t] < 0) {
      continue;
    }
    phases.terms[t].live = true;
    const bool reduces = formula.terms[t].kind == Formula::Kind::reduce;
    for (const int32_t arg : formula.terms[t].args) {
      if (arg >= 0) {
        last[arg] = std::max(last[arg], reduces ? phases.of_term(t) : last[t]);
      }
    }
    for (const int32_t s = phases.terms[t].overwritten_by; s >= 0 && phases.of_stores[s] < last[t];
         moved = true) {
      phases.of_stores[s] += 2;
    }
  }
  return moved;
}

}  // namespace

bool varies_in_reduced(const Formula& formula, const Formula::Position& at) {
  for (size_t d = 0; d < at.strides.size(); ++d) {
    if ((formula.reduced >> d & 1) != 0 && at.strides[d] != 0) {
      return true;
    }
  }
  return false;
}

Phases phases_of(const Formula& formula) {
  Phases phases;
  phases.terms.reserve(formula.terms.size());
  for (const Formula::Term& term : formula.terms) {
    Phases::Term facts;
    for (const int32_t arg : term.args) {
      if (arg >= 0) {
        facts.varies = facts.varies || phases.terms[arg].varies;
        facts.level = std::max(facts.level, phases.terms[arg].level);
      }
    }
    if (term.kind == Formula::Kind::reduce) {
      facts.varies = false;
      ++facts.level;
    } else if (term.kind == Formula::Kind::load || term.kind == Formula::Kind::position) {
      facts.varies = varies_in_reduced(formula, term.at);
      facts.overwritten_by = term.kind == Formula::Kind::load ? store_over(formula, term) : -1;
    }
    phases.terms.push_back(facts);
  }
  for (const Formula::Store& store : formula.stores) {
    const int level = phases.terms[store.term].level;
    const bool everywhere = formula.reduced == 0 || varies_in_reduced(formula, store.at);
    phases.of_stores.push_back(everywhere ? 2 * level + 1 : std::max(2 * level, 2));
    phases.passes = std::max(phases.passes, level + (everywhere ? 1 : 0));
    phases.reduces = phases.reduces || level > 0;
  }
  while (delay_stores(formula, phases)) {
  }
  return phases;
}

}  // namespace tenon::detail
