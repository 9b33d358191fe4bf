// Parallelise and vectorise, and rfactor, which frees the iterations of a reduction for them.
#include <algorithm>

#include "loops/arithmetic.hpp"
#include "loops/dependence.hpp"

namespace tenon::detail::loops {
namespace {

/// An array through which two iterations of the loop meet, or -1.
ArrayId carried_by(const Place& place, bool but_reductions) {
  const Var var = place.statement->var;
  const Accesses accesses(place);
  const Relations earlier = same_until(loop_depth(place.around), Relation::earlier);
  for (const Access& a : accesses) {
    for (const Access& b : std::span(accesses).first(a.writes() ? accesses.size() : 0)) {
      if (a.array != b.array || (but_reductions && a.commutes_with(b) &&
                                 a.at->coefficient(var) == 0 && b.at->coefficient(var) == 0)) {
        continue;
      }
      if (may_meet(a, b, earlier) || (!b.writes() && may_meet(b, a, earlier))) {
        return a.array;
      }
    }
  }
  return -1;
}

Statement* outermost(const Place& place) {
  return place.around.empty() ? place.statement : place.around.front();
}

}  // namespace

Outcome parallelize(Nest& nest, Var var) {
  const Place place = find_loop(nest, var);
  if (!place) {
    return check_plain(place, var);
  }
  if (const ArrayId array = carried_by(place, false); array >= 0) {
    return refuse("iterations of {} share elements of {}", var, name_of(nest, array));
  }
  place.statement->parallel = true;
  return {};
}

Outcome vectorize(Nest& nest, Var var) {
  const Place place = find_loop(nest, var);
  if (!place) {
    return check_plain(place, var);
  }
  Var other = Var::none;
  const auto note = [&](const Statement& each) {
    other = each.vector && each.var != var ? each.var : other;
  };
  for_each_statement(*place.statement, note);
  for (const Statement* outer : place.around) {
    note(*outer);
  }
  if (other != Var::none) {
    return refuse("{} is nested with the vector loop {}", var, other);
  }
  if (const ArrayId array = carried_by(place, true); array >= 0) {
    return refuse("iterations of {} share elements of {}", var, name_of(nest, array));
  }
  place.statement->vector = true;
  return {};
}

Outcome rfactor(Nest& nest, Var var, Var tail) {
  const Place place = find_loop(nest, var);
  const Place last = tail == Var::none ? place : find_loop(nest, tail);
  if (!place || !last) {
    return check_plain({}, place ? tail : var);
  }
  if (tail != Var::none && (last.siblings != place.siblings || last.statement <= place.statement)) {
    return refuse("{} does not follow {}", tail, var);
  }
  // The parts reach their array only after all of these.
  const Accesses passed({outermost(place), outermost(last) + 1}, {});
  const Accesses inside(place);
  const int64_t parts = place.statement->count + (tail == Var::none ? 0 : 1);
  std::vector<Access> targets;
  for (const Access& access : inside) {
    if (!access.commutes_with(access) || access.at->coefficient(var) != 0 ||
        std::ranges::count(targets, access.array, &Access::array) > 0) {
      continue;
    }
    const Array& array = nest.arrays[access.array];
    if (std::ranges::any_of(passed, [&](const Access& other) {
          return other.array == access.array && !other.commutes_with(access);
        })) {
      return refuse("{} is used in another way before its parts would be combined",
                    name_of(nest, access.array));
    }
    if (owner_of(access) != nullptr || (array.local && !array.initial)) {
      return refuse("not every element of {} has a value where its parts would be combined",
                    name_of(nest, access.array));
    }
    if (array.length > INT64_MAX / parts) {
      return refuse("{} parts of {} do not fit in 64 bits", parts, name_of(nest, access.array));
    }
    targets.push_back(access);
  }
  if (targets.empty()) {
    return refuse("no store combines over {}", var);
  }

  Outcome outcome;
  std::vector<Statement> combining;
  for (const Access& target : targets) {
    const DType dtype = nest.arrays[target.array].dtype;
    const int64_t length = nest.arrays[target.array].length;
    const uint32_t combiner = target.store->combiner;
    const ArrayId partial =
        nest.add_array({dtype, parts * length, true, identity_of(combiner, dtype)});
    const auto redirect = [&](Statement& statement, const Index& part) {
      for_each_statement(statement, [&](Statement& each) {
        if (each.array == target.array) {
          each.array = partial;
          each.at.add(part, length);
        }
      });
    };
    redirect(*place.statement, var);
    if (tail != Var::none) {
      redirect(*last.statement, parts - 1);
    }
    const Var element = nest.new_var();
    const Var part = nest.new_var();
    Expression value = nest.load(partial, Index(part) * length + element);
    combining.push_back(
        loop(element, length,
             loop(part, parts, store(target.array, element, std::move(value), combiner))));
    outcome.loops.push_back(element);
  }
  nest.body.insert(nest.body.begin() + (outermost(last) + 1 - nest.body.data()),
                   std::make_move_iterator(combining.begin()),
                   std::make_move_iterator(combining.end()));
  return outcome;
}

}  // namespace tenon::detail::loops
