// What the transformations share to find and change statements.
#pragma once

#include <fmt/format.h>

#include <span>

#include "loops/transform.hpp"

namespace tenon::detail::loops {

inline std::string format_as(Var var) { return to_string(var); }

template <class... Args>
Outcome refuse(fmt::format_string<const Args&...> format, const Args&... arguments) {
  return {.refusal = fmt::vformat(format.get(), fmt::make_format_args(arguments...))};
}

/// Loops and conditions, outermost first.
using Path = std::vector<Statement*>;

/// Where a statement is, until a body on the way to it changes.
struct Place {
  explicit operator bool() const { return statement != nullptr; }
  std::vector<Statement>::iterator iterator() const {
    return siblings->begin() + (statement - siblings->data());
  }

  Statement* statement = nullptr;
  std::vector<Statement>* siblings = nullptr;
  Path around;
};

Place find_loop(Nest& nest, Var var);
/// A refusal, unless `place` holds a loop that is neither parallel nor vector.
Outcome check_plain(const Place& place, Var var);

size_t loop_depth(std::span<Statement* const> path);

/// Calls `visit` with the statement and then with each inside it.
void for_each_statement(Statement& statement, const auto& visit) {
  visit(statement);
  for (Statement& inner : statement.body) {
    for_each_statement(inner, visit);
  }
}

/// Calls `visit` with each index in the statement, and its array or -1.
void for_each_index(Statement& statement, const auto& visit) {
  for_each_statement(statement, [&](Statement& each) {
    visit(each.at, each.array);
    for (Node& node : each.value) {
      if (!node.at.terms().empty() || node.array >= 0) {
        visit(node.at, node.array);
      }
    }
  });
}

void substitute(Statement& statement, Var var, const Index& value);
/// Gives a loop a new variable.
void rename(Nest& nest, Statement& statement);

/// Returns the place of `tail`'s value.
int32_t append(Expression& expression, Expression tail);

}  // namespace tenon::detail::loops
