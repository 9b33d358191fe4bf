// Split, merge and reorder: the same statements, under other loops.
#include <algorithm>

#include "loops/dependence.hpp"

namespace tenon::detail::loops {
namespace {

Outcome split(Nest& nest, Var var, int64_t factor, bool masked) {
  const Place place = find_loop(nest, var);
  if (Outcome plain = check_plain(place, var); !plain) {
    return plain;
  }
  Statement& outer = *place.statement;
  const int64_t count = outer.count;
  if (factor < 1 || factor > count) {
    return refuse("the factor {} is not from 1 to the {} iterations of {}", factor, count, var);
  }
  const int64_t rest = count % factor;
  std::optional<Statement> tail;
  if (rest != 0 && !masked) {
    tail = outer;
    tail->count = rest;
    substitute(*tail, var, Index(var) + (count - rest));
  }

  const Var inner = nest.new_var();
  const Index whole = Index(var) * factor + inner;
  substitute(outer, var, whole);
  Statement part = loop(inner, factor, std::exchange(outer.body, {}));
  part.locals = std::exchange(outer.locals, {});
  outer.count = count / factor;
  if (rest != 0 && masked) {
    ++outer.count;
    Statement mask = condition(whole, count, std::exchange(part.body, {}));
    part.body.push_back(std::move(mask));
  }
  outer.body.push_back(std::move(part));
  if (!tail) {
    return {.loops = {inner}};
  }
  for_each_statement(*tail, [&](Statement& each) {
    if (each.is_loop()) {
      rename(nest, each);
    }
  });
  const Var tail_var = tail->var;
  place.siblings->insert(place.iterator() + 1, std::move(*tail));
  return {.loops = {inner, tail_var}};
}

/// `ranks[i]` is the new place of the band's loop i. An order is reversed when the outermost loop
/// in which two iterations differ is another one afterwards, in which they differ the other way.
ArrayId reversed_by(const Place& band, const std::vector<size_t>& ranks) {
  const Accesses accesses(band);
  const size_t depth = loop_depth(band.around);
  for (size_t before = 0; before < ranks.size(); ++before) {
    for (size_t after = before + 1; after < ranks.size(); ++after) {
      if (ranks[after] > ranks[before]) {
        continue;
      }
      Relations relations(depth, Relation::same);
      for (size_t i = 0; i < ranks.size(); ++i) {
        relations.push_back(i < before || ranks[i] < ranks[after] ? Relation::same : Relation::any);
      }
      relations[depth + before] = Relation::earlier;
      relations[depth + after] = Relation::later;
      if (const ArrayId array = ordered_through(accesses, accesses, relations); array >= 0) {
        return array;
      }
    }
  }
  return -1;
}

}  // namespace

Outcome split_with_tail(Nest& nest, Var var, int64_t factor) {
  return split(nest, var, factor, false);
}

Outcome split_with_mask(Nest& nest, Var var, int64_t factor) {
  return split(nest, var, factor, true);
}

Outcome merge(Nest& nest, Var outer, Var inner) {
  const Place place = find_loop(nest, outer);
  if (Outcome plain = check_plain(place, outer); !plain) {
    return plain;
  }
  Statement& merged = *place.statement;
  if (merged.body.size() != 1 || !merged.body[0].is_loop() || merged.body[0].var != inner) {
    return refuse("{} is not the only statement in {}", inner, outer);
  }
  if (Outcome plain = check_plain({.statement = merged.body.data()}, inner); !plain) {
    return plain;
  }
  if (!merged.locals.empty()) {
    return refuse("{} declares {}", outer, name_of(nest, merged.locals[0]));
  }
  const int64_t count = merged.body[0].count;
  if (merged.count > INT64_MAX / count) {
    return refuse("{} times {} iterations do not fit in 64 bits", merged.count, count);
  }
  const Index* uneven = nullptr;
  for_each_index(merged, [&](const Index& index, ArrayId) {
    const int64_t step = index.coefficient(outer);
    uneven = step % count == 0 && step / count == index.coefficient(inner) ? uneven : &index;
  });
  if (uneven != nullptr) {
    return refuse("{} does not step evenly through {} and {}", to_string(*uneven), outer, inner);
  }
  for_each_index(merged, [&](Index& index, ArrayId) {
    const int64_t step = index.coefficient(inner);
    index.add(inner, -step);
    index.add(outer, step - step * count);
  });
  Statement gone = std::move(merged.body[0]);
  merged.count *= count;
  merged.locals = std::move(gone.locals);
  merged.body = std::move(gone.body);
  return {};
}

Outcome reorder(Nest& nest, const std::vector<Var>& order) {
  Place first;
  for (const Var var : order) {
    Place place = find_loop(nest, var);
    if (Outcome plain = check_plain(place, var); !plain) {
      return plain;
    }
    if (std::ranges::count(order, var) > 1) {
      return refuse("{} is named twice", var);
    }
    if (!first || place.around.size() < first.around.size()) {
      first = std::move(place);
    }
  }
  Path band;
  Path conditions;
  std::vector<size_t> ranks;
  for (Statement* next = first.statement; band.size() < order.size(); next = next->body.data()) {
    const auto named = std::ranges::find(order, next->var);
    (next->is_loop() ? band : conditions).push_back(next);
    const bool more = band.size() < order.size();
    if ((next->is_loop() && named == order.end()) || (more && next->body.size() != 1)) {
      return refuse("the loops are not perfectly nested in {}", first.statement->var);
    }
    if (more && !next->locals.empty()) {
      return refuse("{} declares {}", next->var, name_of(nest, next->locals[0]));
    }
    if (next->is_loop()) {
      ranks.push_back(named - order.begin());
    }
  }
  if (std::ranges::is_sorted(ranks)) {
    return {};
  }
  if (const ArrayId array = reversed_by(first, ranks); array >= 0) {
    return refuse("the new order would reverse a dependence through {}", name_of(nest, array));
  }

  std::vector<Statement> body = std::move(band.back()->body);
  for (auto outer = conditions.rbegin(); outer != conditions.rend(); ++outer) {
    Statement moved = condition((*outer)->at, (*outer)->count, std::exchange(body, {}));
    body.push_back(std::move(moved));
  }
  const auto count_at = [&](size_t rank) {
    return band[std::ranges::find(ranks, rank) - ranks.begin()]->count;
  };
  Statement rebuilt = loop(order.back(), count_at(order.size() - 1), std::move(body));
  rebuilt.locals = band.back()->locals;
  for (size_t rank = order.size() - 1; rank-- > 0;) {
    rebuilt = loop(order[rank], count_at(rank), std::move(rebuilt));
  }
  *first.statement = std::move(rebuilt);
  return {};
}

}  // namespace tenon::detail::loops
