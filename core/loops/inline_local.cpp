#include <algorithm>

#include "loops/producer.hpp"

namespace tenon::detail::loops {
namespace {

/// Whether `write` may store an element before `read` loads it, in one iteration of the outermost
/// `depth` loops.
bool may_come_first(const Access& write, const Access& read, size_t depth, bool earlier_in_text) {
  size_t level = 0;
  for (const Statement* outer :
       std::span(*write.around).first(shared_length(*write.around, *read.around))) {
    level += outer->is_loop() ? 1 : 0;
    if (outer->is_loop() && level > depth &&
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

}  // namespace tenon::detail::loops
