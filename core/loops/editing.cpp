#include "loops/editing.hpp"

#include <algorithm>

namespace tenon::detail::loops {
namespace {

bool search_loop(std::vector<Statement>& body, Var var, Place& place) {
  for (Statement& statement : body) {
    if (statement.is_loop() && statement.var == var) {
      place.statement = &statement;
      place.siblings = &body;
      return true;
    }
    if (!statement.is_store() && search_loop(statement.body, var, place)) {
      place.around.insert(place.around.begin(), &statement);
      return true;
    }
  }
  return false;
}

}  // namespace

Place find_loop(Nest& nest, Var var) {
  Place place;
  search_loop(nest.body, var, place);
  return place;
}

Outcome check_plain(const Place& place, Var var) {
  if (!place) {
    return refuse("there is no loop {}", var);
  }
  if (place.statement->is_marked()) {
    return refuse("{} is already a {} loop", var, place.statement->vector ? "vector" : "parallel");
  }
  return {};
}

size_t loop_depth(std::span<Statement* const> path) {
  return std::ranges::count_if(path, &Statement::is_loop);
}

void substitute(Statement& statement, Var var, const Index& value) {
  for_each_index(statement, [&](Index& index, ArrayId) { index.substitute(var, value); });
}

void rename(Nest& nest, Statement& statement) {
  const Var var = nest.new_var();
  substitute(statement, std::exchange(statement.var, var), var);
}

int32_t append(Expression& expression, Expression tail) {
  const auto shift = static_cast<int32_t>(expression.size());
  for (Node& node : tail) {
    for (int32_t& arg : node.args) {
      arg += arg < 0 ? 0 : shift;
    }
    expression.push_back(std::move(node));
  }
  return static_cast<int32_t>(expression.size() - 1);
}

}  // namespace tenon::detail::loops
