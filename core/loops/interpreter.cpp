#include "loops/interpreter.hpp"

#include <unordered_map>

#include "loops/arithmetic.hpp"
#include "runtime/fail.hpp"

namespace tenon::detail::loops {
namespace {

class Interpreter {
 public:
  Interpreter(const Nest& nest, std::vector<HostArray>& arrays)
      : nest_(nest),
        arrays_(arrays),
        iterations_(nest.var_count, -1),
        locals_(nest.arrays.size()),
        hidden_(nest.arrays.size()) {
    for (ArrayId id = 0; id < std::ssize(nest.arrays); ++id) {
      const Array& array = nest.arrays[id];
      if (!array.local && (id >= std::ssize(arrays) || arrays[id].dtype != array.dtype ||
                           arrays[id].size() != array.length)) {
        fail<ValueError>("{} needs {} elements of {}", name_of(nest, id), array.length,
                         array.dtype);
      }
    }
    hide_declared(nest.body);
  }

  void run(const std::vector<Statement>& body) {
    for (const Statement& statement : body) {
      if (statement.is_loop()) {
        run_loop(statement);
      } else if (statement.is_store()) {
        run_store(statement);
      } else if (value_of(statement.at) < statement.count) {
        run(statement.body);
      }
    }
  }

 private:
  void hide_declared(const std::vector<Statement>& body) {
    for (const Statement& statement : body) {
      for (const ArrayId id : statement.locals) {
        hidden_[id] = true;
      }
      hide_declared(statement.body);
    }
  }

  void run_loop(const Statement& statement) {
    int64_t& iteration = iterations_.at(static_cast<size_t>(statement.var));
    for (int64_t i = 0; i < statement.count; ++i) {
      iteration = statement.is_marked() ? statement.count - 1 - i : i;
      for (const ArrayId id : statement.locals) {
        locals_[id].clear();
        hidden_[id] = false;
      }
      run(statement.body);
    }
    iteration = -1;
    for (const ArrayId id : statement.locals) {
      hidden_[id] = true;
    }
  }

  void run_store(const Statement& statement) {
    values_.clear();
    for (const Node& node : statement.value) {
      values_.push_back(value_of(node));
    }
    const ArrayId id = statement.array;
    const Array& array = nest_.arrays[id];
    if (statement.value.back().dtype != array.dtype) {
      fail<TypeError>("a value of {} is stored to {}, which holds {}", statement.value.back().dtype,
                      name_of(nest_, id), array.dtype);
    }
    const int64_t at = checked(id, statement.at);
    Scalar value = values_.back();
    if (statement.combiner != TENON_COMBINE_REPLACE) {
      value = combine(statement.combiner, array.dtype, read(id, at), value);
    }
    if (array.local) {
      locals_[id][at] = value;
    } else {
      arrays_[id].set(at, value);
    }
  }

  Scalar value_of(const Node& node) const {
    switch (node.kind) {
      case Node::Kind::constant:
        return rounded_to(node.value, node.dtype);
      case Node::Kind::position:
        return rounded_to(value_of(node.at), node.dtype);
      case Node::Kind::load:
        return read(node.array, checked(node.array, node.at));
      case Node::Kind::apply:
        break;
    }
    std::array<Scalar, 3> args;
    for (size_t i = 0; i < args.size() && node.args[i] >= 0; ++i) {
      args[i] = values_.at(node.args[i]);
    }
    return compute(node.op, node.dtype, args);
  }

  int64_t value_of(const Index& index) const {
    int64_t sum = index.offset;
    for (const auto& [var, coefficient] : index.terms()) {
      const int64_t iteration = iterations_.at(static_cast<size_t>(var));
      if (iteration < 0) {
        fail<ValueError>("{} is used outside its loop", to_string(var));
      }
      sum += coefficient * iteration;
    }
    return sum;
  }

  int64_t checked(ArrayId id, const Index& index) const {
    const int64_t at = value_of(index);
    if (hidden_[id]) {
      fail<ValueError>("{} is used outside the loop that declares it", name_of(nest_, id));
    }
    if (at < 0 || at >= nest_.arrays[id].length) {
      fail<IndexError>("{}[{}] is outside its {} elements", name_of(nest_, id), at,
                       nest_.arrays[id].length);
    }
    return at;
  }

  Scalar read(ArrayId id, int64_t at) const {
    const Array& array = nest_.arrays[id];
    if (!array.local) {
      return arrays_[id].at(at);
    }
    if (const auto element = locals_[id].find(at); element != locals_[id].end()) {
      return element->second;
    }
    if (!array.initial) {
      fail<ValueError>("{}[{}] is read before it is written", name_of(nest_, id), at);
    }
    return rounded_to(*array.initial, array.dtype);
  }

  const Nest& nest_;
  std::vector<HostArray>& arrays_;
  std::vector<int64_t> iterations_;
  /// Only the written elements, so a local may have any length.
  std::vector<std::unordered_map<int64_t, Scalar>> locals_;
  std::vector<bool> hidden_;
  std::vector<Scalar> values_;
};

}  // namespace

std::vector<HostArray> interpret(const Nest& nest, std::vector<HostArray> arrays) {
  Interpreter(nest, arrays).run(nest.body);
  return arrays;
}

}  // namespace tenon::detail::loops
