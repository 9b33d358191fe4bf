#include <algorithm>

#include "loops/producer.hpp"

namespace tenon::detail::loops {
namespace {

/// The iterations of an axis that one iteration of the consumer needs.
struct Window {
  Index start;
  int64_t count = 0;
};

/// `outside` ends with the consumer's loop.
Window window_of(const Axis& axis, std::span<const Index> iterations,
                 std::span<const Access* const> reads, const Path& outside) {
  Window whole{0, axis.loop->count};
  Index start;
  Range range{INT64_MAX, INT64_MIN};
  for (size_t i = 0; i < reads.size(); ++i) {
    Index fixed;
    for (const Statement* outer : outside) {
      fixed.add(outer->var, iterations[i].coefficient(outer->var));
    }
    if (i > 0 && fixed != start) {
      return whole;
    }
    const Range varying = range_of(iterations[i] - fixed, *reads[i]->around);
    range = {std::min(range.low, varying.low), std::max(range.high, varying.high)};
    start = std::move(fixed);
  }
  const int64_t count = range.high - range.low + 1;
  return count < whole.count ? Window{start + range.low, count} : whole;
}

/// Makes an axis run over its window only.
void narrow(const Axis& axis, const Window& window, const Path& outside) {
  Statement& narrowed = *axis.loop;
  const Range starts = range_of(window.start, outside);
  const Index old = window.start + narrowed.var;
  substitute(narrowed, narrowed.var, old);
  // A masked consumer's last window may run past the producer's iterations.
  const auto require = [&](const Index& at, int64_t bound) {
    Statement guarded = condition(at, bound, std::exchange(narrowed.body, {}));
    narrowed.body.push_back(std::move(guarded));
  };
  if (starts.high + window.count > narrowed.count) {
    require(old, narrowed.count);
  }
  if (starts.low < 0) {
    require(old * -1, 1);
  }
  narrowed.count = window.count;
}

}  // namespace

Outcome compute_at(Nest& nest, ArrayId local, Var var) {
  const Place place = find_loop(nest, var);
  if (Outcome valid = place ? check_local(nest, local) : check_plain(place, var); !valid) {
    return valid;
  }
  const std::string name = name_of(nest, local);
  Path outside = place.around;
  outside.push_back(place.statement);
  const Accesses all(nest.body, {});
  const auto write = std::ranges::find_if(
      all, [&](const Access& each) { return each.array == local && each.writes(); });
  const size_t shared = write == all.end() ? 0 : shared_length(*write->around, outside);
  if (write == all.end() || shared == outside.size() ||
      branch_to(*write, shared) > outside[shared]) {
    return refuse("{} is not written before {}", name, var);
  }
  Statement* producer = branch_to(*write, shared);
  const auto in_producer = [&](const Access& access) {
    return lies_between(access, outside, shared, producer, producer);
  };
  // Otherwise one iteration could see what an earlier one left in it.
  Statement* owner = owner_of(*write);
  const auto nearest = std::find_if(outside.rend() - shared, outside.rend(),
                                    [](const Statement* outer) { return outer->is_loop(); });
  if (owner != (nearest == outside.rend() ? nullptr : *nearest)) {
    return refuse("{} does not belong to the innermost loop around its stores and {}", name, var);
  }
  bool marked = false;
  for_each_statement(*producer,
                     [&](const Statement& each) { marked = marked || each.is_marked(); });
  if (marked) {
    return refuse("{} is computed in a parallel or vector loop", name);
  }

  const Relations together(loop_depth(std::span(outside).first(shared)), Relation::same);
  std::vector<const Access*> reads;
  for (const Access& access : all) {
    if (!in_producer(access)) {
      if (access.array != local) {
        continue;
      }
      if (access.writes() || shared_length(*access.around, outside) < outside.size()) {
        return refuse("{} is written by several statements, or read outside {}", name, var);
      }
      reads.push_back(&access);
    } else if (access.array == local ? *access.at != *write->at : access.writes()) {
      return refuse("the statement that writes {} does not compute each element by itself", name);
    } else if (access.array != local && std::ranges::any_of(all, [&](const Access& other) {
                 return other.array == access.array && other.writes() &&
                        lies_between(other, outside, shared, producer, outside[shared]) &&
                        may_meet(other, access, together);
               })) {
      return refuse("{} may change between the stores to {} and the end of {}",
                    name_of(nest, access.array), name, var);
    }
  }
  if (reads.empty()) {
    return refuse("{} does not read {}", var, name);
  }
  const auto axes = axes_of(*write, shared);
  std::vector<std::vector<Index>> iterations(axes ? axes->size() : 0);
  for (const Access* read : reads) {
    const auto found = axes ? iterations_for(*read, *write, *axes) : std::nullopt;
    if (!found) {
      return refuse("no affine iteration of its stores writes {}[{}]", name, to_string(*read->at));
    }
    for (size_t a = 0; a < axes->size(); ++a) {
      iterations[a].push_back((*found)[a]);
    }
  }

  std::vector<Window> windows;
  Index written;
  std::vector<Index> loaded(reads.size());
  nest.arrays[local].length = 1;
  for (size_t a = 0; a < axes->size(); ++a) {
    const Window& window =
        windows.emplace_back(window_of((*axes)[a], iterations[a], reads, outside));
    nest.arrays[local].length *= window.count;
    written = written * window.count + (*axes)[a].loop->var;
    for (size_t i = 0; i < reads.size(); ++i) {
      loaded[i] = loaded[i] * window.count + iterations[a][i] - window.start;
    }
  }
  for (size_t i = 0; i < reads.size(); ++i) {
    reads[i]->node->at = loaded[i];
  }
  // Narrowing moves only a loop's body as a whole, so the other axes stay where they are.
  for (size_t a = 0; a < axes->size(); ++a) {
    narrow((*axes)[a], windows[a], outside);
  }
  for_each_index(*producer, [&](Index& at, ArrayId array) { at = array == local ? written : at; });
  if (owner != nullptr) {
    std::erase(owner->locals, local);
  }
  place.statement->locals.push_back(local);
  place.statement->body.insert(place.statement->body.begin(), std::move(*producer));
  remove_statement(nest, Path(outside.begin(), outside.begin() + shared), producer);
  return {};
}

}  // namespace tenon::detail::loops
