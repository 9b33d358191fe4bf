#include "loops/dependence.hpp"

#include <algorithm>

#include "tensor/equation.hpp"

namespace tenon::detail::loops {
namespace {

Range span_of(int64_t coefficient, Range values) {
  const int64_t first = coefficient * values.low;
  const int64_t last = coefficient * values.high;
  return {std::min(first, last), std::max(first, last)};
}

int64_t count_of(Var var, const Path& around) {
  return (*std::ranges::find(around, var, &Statement::var))->count;
}

/// The m for which `index` has m times each term of `part`, or 0.
int64_t multiple_of(const Index& index, const Index& part) {
  if (part.terms().empty()) {
    return 0;
  }
  const auto [first, unit] = part.terms().front();
  const int64_t multiple = index.coefficient(first) / unit;
  const bool whole = std::ranges::all_of(part.terms(), [&](const Index::Term& term) {
    const int64_t coefficient = index.coefficient(term.first);
    return coefficient % term.second == 0 && coefficient / term.second == multiple;
  });
  return whole ? multiple : 0;
}

/// Calls `visit` with a coefficient and a range for independent unknowns whose sum covers `index`,
/// less its offset. Terms that a condition bounds together, as a mask does, make one unknown.
void for_each_unknown(Index index, const Path& around, const auto& visit) {
  for (auto outer = around.rbegin(); outer != around.rend(); ++outer) {
    const Index& bounded = (*outer)->at;
    if (const int64_t multiple = multiple_of(index, bounded); multiple != 0) {
      Range values;
      for (const auto& [var, coefficient] : bounded.terms()) {
        const Range part = span_of(coefficient, {0, count_of(var, around) - 1});
        values = {values.low + part.low, values.high + part.high};
        index.add(var, -multiple * coefficient);
      }
      for (const Statement* other : around) {
        const int64_t most = other->count - 1 - other->at.offset;
        if (const int64_t sign = multiple_of(other->at, bounded);
            other->at.terms().size() == bounded.terms().size() && std::abs(sign) == 1) {
          values.low = sign < 0 ? std::max(values.low, -most) : values.low;
          values.high = sign > 0 ? std::min(values.high, most) : values.high;
        }
      }
      // If the conditions never hold, any range covers the index.
      visit(multiple, Range{values.low, std::max(values.low, values.high)});
    }
  }
  for (const auto& [var, coefficient] : index.terms()) {
    visit(coefficient, Range{0, count_of(var, around) - 1});
  }
}

/// Whether a sum of bounded multiples can be zero.
class BoundedSum {
 public:
  explicit BoundedSum(int64_t constant) : lowest_(constant) {}

  void add(int64_t coefficient, Range values) {
    lowest_ += span_of(coefficient, values).low;
    if (coefficient != 0 && values.high > values.low && ++terms_ <= Equation::kMaxTerms) {
      equation_.add(coefficient, values.high - values.low);
    }
  }
  bool may_be_zero() { return terms_ > Equation::kMaxTerms || equation_.may_reach(-lowest_); }

 private:
  Equation equation_;
  int64_t lowest_;
  size_t terms_ = 0;
};

}  // namespace

bool Access::commutes_with(const Access& other) const {
  return writes() && other.writes() && store->combiner != TENON_COMBINE_REPLACE &&
         store->combiner == other.store->combiner;
}

Accesses::Accesses(std::span<Statement> statements, const Path& around) {
  collect(statements, paths_.emplace_back(around));
}

void Accesses::collect(std::span<Statement> statements, const Path& around) {
  for (Statement& statement : statements) {
    if (!statement.is_store()) {
      Path& inside = paths_.emplace_back(around);
      inside.push_back(&statement);
      collect(statement.body, inside);
      continue;
    }
    for (Node& node : statement.value) {
      if (node.kind == Node::Kind::load) {
        push_back({node.array, &node.at, &statement, &node, &around});
      }
    }
    push_back({statement.array, &statement.at, &statement, nullptr, &around});
  }
}

Relations same_until(size_t depth, Relation last) {
  Relations relations(depth + 1, Relation::same);
  relations.back() = last;
  return relations;
}

Statement* owner_of(const Access& access) {
  for (Statement* outer : *access.around) {
    if (std::ranges::count(outer->locals, access.array) > 0) {
      return outer;
    }
  }
  return nullptr;
}

bool may_meet(const Access& a, const Access& b, const Relations& relations) {
  const Statement* owner = owner_of(a);
  if (a.array != b.array || owner != owner_of(b)) {
    return false;
  }
  BoundedSum difference(a.at->offset - b.at->offset);
  Index rest_of_a = *a.at;
  Index rest_of_b = *b.at;
  auto around_a = a.around->begin();
  auto around_b = b.around->begin();
  // Down to its owner, other iterations have other copies of a local.
  bool copied = owner != nullptr;
  for (const Relation relation : relations) {
    const auto is_loop = [](const Statement* outer) { return outer->is_loop(); };
    around_a = std::find_if(around_a, a.around->end(), is_loop);
    around_b = std::find_if(around_b, b.around->end(), is_loop);
    const Statement& loop_a = **around_a++;
    const Statement& loop_b = **around_b++;
    const int64_t x = a.at->coefficient(loop_a.var);
    const int64_t y = b.at->coefficient(loop_b.var);
    const int64_t last = loop_a.count - 1;
    if (relation != Relation::any) {
      rest_of_a.add(loop_a.var, -x);
      rest_of_b.add(loop_b.var, -y);
    }
    if (relation == Relation::same) {
      difference.add(x - y, {0, last});
    } else if (relation != Relation::any) {
      if (copied || last == 0) {
        return false;
      }
      // The earlier of the two iterations, and their distance.
      difference.add(x - y, {0, last - 1});
      difference.add(relation == Relation::earlier ? -y : x, {1, last});
    }
    copied = copied && &loop_a != owner;
  }
  for_each_unknown(std::move(rest_of_a), *a.around,
                   [&](int64_t coefficient, Range values) { difference.add(coefficient, values); });
  for_each_unknown(std::move(rest_of_b), *b.around, [&](int64_t coefficient, Range values) {
    difference.add(-coefficient, values);
  });
  return difference.may_be_zero();
}

ArrayId ordered_through(std::span<const Access> first, std::span<const Access> second,
                        const Relations& relations) {
  // Stores are few, so each direction starts from them.
  for (const Access& a : first) {
    for (const Access& b : a.writes() ? second : second.first(0)) {
      if (a.array == b.array && !a.commutes_with(b) && may_meet(a, b, relations)) {
        return a.array;
      }
    }
  }
  for (const Access& b : second) {
    for (const Access& a : b.writes() ? first : first.first(0)) {
      if (a.array == b.array && !a.writes() && may_meet(a, b, relations)) {
        return a.array;
      }
    }
  }
  return -1;
}

Range range_of(const Index& index, const Path& around) {
  Range range{index.offset, index.offset};
  for_each_unknown(index, around, [&](int64_t coefficient, Range values) {
    const Range part = span_of(coefficient, values);
    range = {range.low + part.low, range.high + part.high};
  });
  return range;
}

}  // namespace tenon::detail::loops
