#include <algorithm>

#include "dispatch/op.hpp"
#include "loops/nest.hpp"

namespace tenon::detail::loops {
namespace {

class Printer {
 public:
  explicit Printer(const Nest& nest) : nest_(nest) {}

  void declare(ArrayId id) {
    const Array& array = nest_.arrays[id];
    line(fmt::format("{} {}[{}]{}", array.dtype, name_of(nest_, id), array.length,
                     array.initial ? " = " + show_number(*array.initial) : ""));
  }

  void print(const Statement& statement) {
    if (statement.is_store()) {
      constexpr std::array kAssignments = {"+=", "*=", "max=", "min=", "="};
      const std::string value = show(statement.value);
      line(fmt::format("{} {} {}", element(statement.array, statement.at),
                       kAssignments[statement.combiner], value));
      return;
    }
    if (statement.is_loop()) {
      line(fmt::format("{}{}for {} < {}:", statement.parallel ? "parallel " : "",
                       statement.vector ? "vector " : "", to_string(statement.var),
                       statement.count));
    } else {
      line(fmt::format("if {} < {}:", to_string(statement.at), statement.count));
    }
    ++depth_;
    for (const ArrayId id : statement.locals) {
      declare(id);
    }
    for (const Statement& inner : statement.body) {
      print(inner);
    }
    --depth_;
  }

  std::string text;

 private:
  void line(const std::string& content) { text += std::string(2 * depth_, ' ') + content + '\n'; }

  std::string element(ArrayId array, const Index& at) const {
    return fmt::format("{}[{}]", name_of(nest_, array), to_string(at));
  }

  /// A result with several users gets a name, on a line of its own.
  std::string show(const Expression& expression) {
    std::vector<int> users(expression.size());
    for (const Node& node : expression) {
      for (const int32_t arg : node.args) {
        if (arg >= 0) {
          ++users[arg];
        }
      }
    }
    std::vector<std::string> shown;
    for (const Node& node : expression) {
      std::string value = show(node, shown);
      if (node.kind == Node::Kind::apply && users[shown.size()] > 1) {
        line(fmt::format("let v{} = {}", shown.size(), value));
        value = fmt::format("v{}", shown.size());
      }
      shown.push_back(std::move(value));
    }
    return shown.back();
  }

  std::string show(const Node& node, const std::vector<std::string>& earlier) const {
    switch (node.kind) {
      case Node::Kind::constant:
        return show_number(node.value);
      case Node::Kind::position:
        return fmt::format("{}({})", node.dtype, to_string(node.at));
      case Node::Kind::load:
        return element(node.array, node.at);
      case Node::Kind::apply:
        break;
    }
    std::string call(node.op == TENON_OP_COPY ? tenon::to_string(node.dtype)
                                              : find_op(node.op)->name);
    for (size_t i = 0; i < node.args.size() && node.args[i] >= 0; ++i) {
      call += (i == 0 ? "(" : ", ") + earlier[node.args[i]];
    }
    return call + ")";
  }

  const Nest& nest_;
  size_t depth_ = 0;
};

bool declares(const std::vector<Statement>& body, ArrayId id) {
  return std::ranges::any_of(body, [&](const Statement& statement) {
    return std::ranges::count(statement.locals, id) > 0 || declares(statement.body, id);
  });
}

}  // namespace

std::string show_number(Scalar value) {
  return value.is_floating_point() ? fmt::format("{}", value.real())
                                   : std::to_string(value.to<int64_t>());
}

std::string name_of(const Nest& nest, ArrayId array) {
  return fmt::format("{}{}", nest.arrays[array].local ? 't' : 'a', array);
}

std::string to_string(Var var) { return fmt::format("i{}", static_cast<int32_t>(var)); }

std::string to_string(const Index& index) {
  std::string text;
  const auto add = [&](int64_t number, const std::string& name) {
    text += text.empty() ? (number < 0 ? "-" : "") : (number < 0 ? " - " : " + ");
    if (name.empty() || std::abs(number) != 1) {
      text += std::to_string(std::abs(number)) + (name.empty() ? "" : "*");
    }
    text += name;
  };
  for (const auto& [var, coefficient] : index.terms()) {
    add(coefficient, to_string(var));
  }
  if (index.offset != 0 || text.empty()) {
    add(index.offset, "");
  }
  return text;
}

std::string to_string(const Nest& nest, const Statement& statement) {
  Printer printer(nest);
  printer.print(statement);
  return printer.text;
}

std::string to_string(const Nest& nest) {
  Printer printer(nest);
  for (ArrayId id = 0; id < std::ssize(nest.arrays); ++id) {
    if (nest.arrays[id].local && nest.arrays[id].length > 0 && !declares(nest.body, id)) {
      printer.declare(id);
    }
  }
  for (const Statement& statement : nest.body) {
    printer.print(statement);
  }
  return printer.text;
}

}  // namespace tenon::detail::loops
