#include <algorithm>

#include "loops/dependence.hpp"

namespace tenon::detail::loops {
namespace {

/// Turns `for i < n: if c * i + d < bound` into a shorter loop.
void absorb_condition(Statement& statement) {
  if (!statement.is_loop() || statement.body.size() != 1 || !statement.body[0].is_condition()) {
    return;
  }
  const Index& at = statement.body[0].at;
  const int64_t step = at.coefficient(statement.var);
  if (step == 0 || at.terms().size() != 1) {
    return;
  }
  // It holds for some iterations and not for all, or it would be gone.
  const int64_t room = statement.body[0].count - 1 - at.offset;
  const int64_t skipped = step > 0 ? 0 : (-room - step - 1) / -step;
  statement.count = step > 0 ? room / step + 1 : statement.count - skipped;
  Statement gone = std::move(statement.body[0]);
  statement.body = std::move(gone.body);
  substitute(statement, statement.var, Index(statement.var) + skipped);
}

/// Says whether it changed anything.
bool simplify_body(std::vector<Statement>& body, Path& around) {
  bool changed = false;
  for (auto next = body.begin(); next != body.end();) {
    Statement& statement = *next;
    bool needless = false;
    if (statement.is_condition()) {
      const Range range = range_of(statement.at, around);
      needless = range.high < statement.count;
      if (range.low >= statement.count) {
        statement.body.clear();
      }
    } else if (statement.count == 1 && !statement.is_marked() && statement.locals.empty()) {
      substitute(statement, statement.var, 0);
      needless = true;
    }
    if (needless || (!statement.is_store() && statement.body.empty())) {
      std::vector<Statement> inner = std::move(statement.body);
      next = body.insert(body.erase(next), std::make_move_iterator(inner.begin()),
                         std::make_move_iterator(inner.end()));
      changed = true;
      continue;
    }
    around.push_back(&statement);
    changed = simplify_body(statement.body, around) || changed;
    around.pop_back();
    const int64_t count = statement.count;
    absorb_condition(statement);
    changed = changed || statement.count != count;
    ++next;
  }
  return changed;
}

}  // namespace

void simplify(Nest& nest) {
  Path around;
  while (simplify_body(nest.body, around)) {
  }
}

}  // namespace tenon::detail::loops
