// Inline and compute-at: moving the computation of a local to where it is read.
#include <algorithm>

#include "loops/dependence.hpp"

namespace tenon::detail::loops {
namespace {

/// A loop that tells a producer's elements apart.
struct Axis {
  Statement* loop;
  int64_t stride;
};

/// The loops below the first `shared` of the path, from the largest |stride| to the smallest.
/// Nothing if two of their iterations may write one element.
std::optional<std::vector<Axis>> axes_of(const Access& write, size_t shared) {
  std::vector<Axis> axes;
  for (Statement* outer : std::span(*write.around).subspan(shared)) {
    if (const int64_t stride = write.at->coefficient(outer->var); stride != 0) {
      axes.push_back({outer, stride});
    }
  }
  std::ranges::stable_sort(axes, std::greater(), [](const Axis& axis) {
    return axis.loop->count == 1 ? 0 : std::abs(axis.stride);
  });
  int64_t finer = 0;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    if (axis->loop->count > 1 && std::abs(axis->stride) <= finer) {
      return std::nullopt;
    }
    finer += std::abs(axis->stride) * (axis->loop->count - 1);
  }
  return axes;
}

/// The iteration of each axis in which `write` stores what `read` loads, if those are affine.
std::optional<std::vector<Index>> iterations_for(const Access& read, const Access& write,
                                                 const std::vector<Axis>& axes) {
  // Count from the lowest element, so that every stride is positive.
  Index rest = *read.at - *write.at;
  for (const auto& [outer, stride] : axes) {
    rest.add(outer->var, stride);
    rest.offset -= std::min<int64_t>(stride, 0) * (outer->count - 1);
  }
  std::vector<Index> iterations;
  for (const auto& [outer, stride] : axes) {
    Index& iteration = iterations.emplace_back();
    const int64_t step = std::abs(stride);
    if (outer->count == 1) {
      continue;
    }
    for (const auto& [var, coefficient] : rest.terms()) {
      iteration.add(var, coefficient % step == 0 ? coefficient / step : 0);
    }
    rest.add(iteration, -step);
    const int64_t low = range_of(rest, *read.around).low;
    iteration.offset = low / step - (low % step < 0 ? 1 : 0);
    rest.offset -= iteration.offset * step;
    const Range range = range_of(iteration, *read.around);
    if (range.low < 0 || range.high >= outer->count) {
      return std::nullopt;
    }
    if (stride < 0) {
      iteration = Index(outer->count - 1) - iteration;
    }
  }
  const Range left = range_of(rest, *read.around);
  return left.low == 0 && left.high == 0 ? std::optional(iterations) : std::nullopt;
}

size_t shared_length(const Path& a, const Path& b) {
  return std::ranges::mismatch(a, b).in1 - a.begin();
}

/// The statement at this depth on the way to an access.
Statement* branch_to(const Access& access, size_t depth) {
  return depth < access.around->size() ? (*access.around)[depth] : access.store;
}

/// Whether an access lies in the body at the end of the path's first `shared`, from `first` to
/// `last`.
bool lies_between(const Access& access, const Path& path, size_t shared, const Statement* first,
                  const Statement* last) {
  return shared_length(*access.around, path) >= shared && first <= branch_to(access, shared) &&
         branch_to(access, shared) <= last;
}

/// Whether `write` may store an element before `read` loads it, in one iteration of the outermost
/// `depth` loops.
bool may_come_first(const Access& write, const Access& read, size_t depth, bool earlier_in_text) {
  size_t level = 0;
  for (const Statement* outer :
       std::span(*write.around).first(shared_length(*write.around, *read.around))) {
    if (outer->is_loop() && level++ >= depth &&
        (may_meet(write, read, same_until(level - 1, Relation::earlier)) ||
         (outer->is_marked() && may_meet(write, read, same_until(level - 1, Relation::later))))) {
      return true;
    }
  }
  return earlier_in_text && may_meet(write, read, Relations(level, Relation::same));
}

/// Puts each value in place of the load that it is for. Equal nodes become one, or a chain of
/// locals that each have two users would grow exponentially.
void splice(Expression& expression, std::span<std::pair<const Node*, Expression>> values) {
  Expression result;
  const auto add = [&](Node& node, const std::vector<int32_t>& moved) {
    for (int32_t& arg : node.args) {
      arg = arg < 0 ? arg : moved[arg];
    }
    const auto place = static_cast<int32_t>(std::ranges::find(result, node) - result.begin());
    if (place == std::ssize(result)) {
      result.push_back(std::move(node));
    }
    return place;
  };
  std::vector<int32_t> moved;
  for (Node& node : expression) {
    const auto value = std::ranges::find(values, &node, [](auto& pair) { return pair.first; });
    if (value == values.end()) {
      moved.push_back(add(node, moved));
      continue;
    }
    std::vector<int32_t> inner;
    for (Node& part : value->second) {
      inner.push_back(add(part, inner));
    }
    moved.push_back(inner.back());
  }
  result.resize(moved.back() + 1);
  expression = std::move(result);
}

/// Removes a statement, and then those around it that are empty. The path's first is in the nest's
/// own body.
void remove_statement(Nest& nest, Path around, const Statement* statement) {
  for (;; statement = around.back(), around.pop_back()) {
    std::vector<Statement>& body = around.empty() ? nest.body : around.back()->body;
    body.erase(body.begin() + (statement - body.data()));
    if (around.empty() || !body.empty()) {
      return;
    }
  }
}

Outcome check_local(const Nest& nest, ArrayId local) {
  const bool is_local = local >= 0 && local < std::ssize(nest.arrays) && nest.arrays[local].local;
  return is_local ? Outcome{} : refuse("array {} is not a local", local);
}

/// Sets `value` to what `read` gets from `write`, in terms of the loops around the read.
Outcome inlined_value(const Nest& nest, const Accesses& all, const Access& write,
                      const Access& read, Expression& value) {
  const std::string name = name_of(nest, write.array);
  const size_t shared = shared_length(*write.around, *read.around);
  const auto own = std::span(*write.around).subspan(shared);
  if (&read < &write) {
    return refuse("{} is read before its store", name);
  }
  if (std::ranges::any_of(own, &Statement::is_condition)) {
    return refuse("the store to {} has a condition", name);
  }
  const auto axes = axes_of(write, shared);
  const auto iterations = axes ? iterations_for(read, write, *axes) : std::nullopt;
  if (!iterations) {
    return refuse("no affine iteration of its store writes {}[{}]", name, to_string(*read.at));
  }
  Statement copy = *write.store;
  for (size_t i = 0; i < axes->size(); ++i) {
    substitute(copy, (*axes)[i].loop->var, (*iterations)[i]);
  }
  for (const Statement* outer : own) {
    // Where several iterations write an element, the last one counts.
    substitute(copy, outer->var, outer->count - 1);
  }
  const size_t depth = loop_depth(std::span(*write.around).first(shared));
  for (Node& node : copy.value) {
    if (node.kind != Node::Kind::load) {
      continue;
    }
    if (std::ranges::count(own, owner_of({.array = node.array, .around = write.around})) > 0) {
      return refuse("{} needs {}, which a loop around only its store declares", name,
                    name_of(nest, node.array));
    }
    const Access moved{node.array, &node.at, read.store, &node, read.around};
    for (const Access& other : all) {
      if (other.array == node.array && other.writes() &&
          lies_between(other, *write.around, shared, branch_to(write, shared),
                       branch_to(read, shared)) &&
          may_come_first(other, moved, depth, &other < &read)) {
        return refuse("{} may change between the store to {} and a load of it",
                      name_of(nest, node.array), name);
      }
    }
  }
  value = std::move(copy.value);
  return {};
}

/// The iterations of an axis that one iteration of the consumer needs.
struct Window {
  Index start;
  int64_t count = 0;
};

/// `outside` ends with the consumer's loop.
Window window_of(const Axis& axis, std::span<const Index> iterations,
                 std::span<const Access* const> reads, const Path& outside) {
  const Window whole{0, axis.loop->count};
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

Outcome inline_local(Nest& nest, ArrayId local) {
  if (Outcome valid = check_local(nest, local); !valid) {
    return valid;
  }
  const Accesses all(nest.body, {});
  const auto is_write = [&](const Access& each) { return each.array == local && each.writes(); };
  const auto write = std::ranges::find_if(all, is_write);
  if (std::ranges::count_if(all, is_write) != 1 || write->commutes_with(*write)) {
    return refuse("{} is not written by one store that replaces", name_of(nest, local));
  }
  std::vector<std::pair<const Node*, Expression>> values;
  std::vector<Statement*> readers;
  for (const Access& read : all) {
    if (read.array != local || read.writes()) {
      continue;
    }
    Expression& value = values.emplace_back(read.node, Expression()).second;
    if (Outcome found = inlined_value(nest, all, *write, read, value); !found) {
      return found;
    }
    readers.push_back(read.store);
  }
  for (size_t first = 0, count = 0; first < readers.size(); first += count) {
    count = std::ranges::count(readers, readers[first]);
    splice(readers[first]->value, std::span(values).subspan(first, count));
  }
  if (Statement* owner = owner_of(*write)) {
    std::erase(owner->locals, local);
  }
  remove_statement(nest, *write->around, write->store);
  nest.arrays[local].length = 0;
  return {};
}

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
  for_each_statement(*producer, [&](const Statement& each) { marked = marked || each.is_marked(); });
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
