// Fuse and distribute: which statements share a loop.
#include <algorithm>

#include "loops/dependence.hpp"

namespace tenon::detail::loops {

Outcome fuse(Nest& nest, Var first, Var second) {
  const Place a = find_loop(nest, first);
  const Place b = find_loop(nest, second);
  if (Outcome plain = check_plain(a, first); !plain) {
    return plain;
  }
  if (Outcome plain = check_plain(b, second); !plain) {
    return plain;
  }
  if (a.siblings != b.siblings || a.statement + 1 != b.statement) {
    return refuse("{} does not directly follow {}", second, first);
  }
  Statement& fused = *a.statement;
  Statement& gone = *b.statement;
  if (fused.count != gone.count) {
    return refuse("{} has {} iterations, and {} has {}", first, fused.count, second, gone.count);
  }
  // After a split, a loop and its tail declare the same locals.
  for (Statement* one : {&fused, &gone}) {
    for (const ArrayId local : one->locals) {
      bool twice = false;
      for_each_statement(one == &fused ? gone : fused, [&](const Statement& each) {
        twice = twice || std::ranges::count(each.locals, local) > 0;
      });
      if (twice) {
        return refuse("both {} and {} have a {} of their own", first, second, name_of(nest, local));
      }
    }
  }
  const Relations overtaken = same_until(loop_depth(a.around), Relation::later);
  if (const ArrayId array = ordered_through(Accesses(a), Accesses(b), overtaken); array >= 0) {
    return refuse("{} depends on later iterations of {} through {}", second, first,
                  name_of(nest, array));
  }
  substitute(gone, second, first);
  std::ranges::move(gone.body, std::back_inserter(fused.body));
  std::ranges::copy(gone.locals, std::back_inserter(fused.locals));
  b.siblings->erase(b.iterator());
  return {};
}

Outcome distribute(Nest& nest, Var var, const std::vector<size_t>& pivots) {
  const Place place = find_loop(nest, var);
  if (!place) {
    return check_plain(place, var);
  }
  Statement& whole = *place.statement;
  Path inside = place.around;
  inside.push_back(&whole);
  const Relations overtaken = same_until(loop_depth(place.around), Relation::later);
  size_t start = 0;
  for (const size_t pivot : pivots) {
    if (pivot <= start || pivot >= whole.body.size()) {
      return refuse("the pivots do not ascend between the {} statements of {}", whole.body.size(),
                    var);
    }
    const Accesses run(std::span(whole.body).subspan(start, pivot - start), inside);
    const Accesses rest(std::span(whole.body).subspan(pivot), inside);
    for (const ArrayId local : whole.locals) {
      if (std::ranges::count(run, local, &Access::array) > 0 &&
          std::ranges::count(rest, local, &Access::array) > 0) {
        return refuse("{}, which {} declares, is used on both sides of statement {}",
                      name_of(nest, local), var, pivot);
      }
    }
    if (const ArrayId array = ordered_through(run, rest, overtaken); array >= 0) {
      return refuse("what is before statement {} of {} depends on the rest through {}", pivot, var,
                    name_of(nest, array));
    }
    start = pivot;
  }
  if (pivots.empty()) {
    return {.loops = {var}};
  }

  std::vector<Statement> body = std::exchange(whole.body, {});
  std::vector<Statement> pieces(pivots.size() + 1, whole);
  for (size_t i = 0; i < body.size(); ++i) {
    pieces[std::ranges::upper_bound(pivots, i) - pivots.begin()].body.push_back(std::move(body[i]));
  }
  Outcome outcome;
  for (Statement& piece : pieces) {
    const Accesses used({&piece, 1}, {});
    std::erase_if(piece.locals, [&](ArrayId local) {
      return std::ranges::count(used, local, &Access::array) == 0;
    });
    if (!outcome.loops.empty()) {
      rename(nest, piece);
    }
    outcome.loops.push_back(piece.var);
  }
  place.siblings->insert(place.siblings->erase(place.iterator()),
                         std::make_move_iterator(pieces.begin()),
                         std::make_move_iterator(pieces.end()));
  return outcome;
}

namespace {

Outcome distribute_where(Nest& nest, Var var, bool (*parts)(const Statement&, const Statement&)) {
  const Place place = find_loop(nest, var);
  std::vector<size_t> pivots;
  for (size_t i = 1; place && i < place.statement->body.size(); ++i) {
    if (parts(place.statement->body[i - 1], place.statement->body[i])) {
      pivots.push_back(i);
    }
  }
  return distribute(nest, var, pivots);
}

}  // namespace

Outcome distribute_over_statements(Nest& nest, Var var) {
  return distribute_where(nest, var, [](const Statement&, const Statement&) { return true; });
}

Outcome distribute_over_inner_loops(Nest& nest, Var var) {
  return distribute_where(
      nest, var, [](const Statement& a, const Statement& b) { return a.is_loop() || b.is_loop(); });
}

}  // namespace tenon::detail::loops
