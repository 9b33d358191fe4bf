// The loop-nest IR: loops and conditions around stores to flat arrays. docs/loops.md describes it.
#pragma once

#include <tenon/ops.h>

#include <array>
#include <optional>
#include <string>
#include <tenon/scalar.hpp>
#include <vector>

#include "loops/index.hpp"

namespace tenon::detail::loops {

/// A place in Nest::arrays.
using ArrayId = int32_t;

struct Array {
  DType dtype = kFloat32;
  int64_t length = 0;
  /// Nobody outside the nest sees it. Unless a loop declares it, it lives as long as the nest.
  bool local = false;
  /// What each element of a local starts as. Without it, an element is written before it is read.
  std::optional<Scalar> initial;
};

/// Tells -0 from 0, and takes a NaN for itself.
bool same_bits(const Scalar& a, const Scalar& b);

struct Node {
  enum class Kind : uint8_t {
    constant,  ///< `value`
    position,  ///< `at` itself, as an integer
    load,      ///< `array` at `at`
    apply,     ///< the elementwise `op` of `args`
  };

  bool operator==(const Node& other) const {
    return args == other.args && op == other.op && array == other.array && kind == other.kind &&
           dtype == other.dtype && at == other.at && same_bits(value, other.value);
  }

  Kind kind = Kind::constant;
  DType dtype = kFloat32;
  uint32_t op = 0;
  std::array<int32_t, 3> args = {-1, -1, -1};  ///< earlier nodes
  ArrayId array = -1;
  Index at;
  Scalar value = 0;
};

/// Its value is that of the last node. A node may have several users.
using Expression = std::vector<Node>;

struct Statement {
  enum class Kind : uint8_t {
    loop,       ///< runs `body` for each `var` below `count`, which is at least 1
    condition,  ///< runs `body` if `at` is below `count`
    store,      ///< combines `value` into `array` at `at`
  };

  bool is_loop() const { return kind == Kind::loop; }
  bool is_condition() const { return kind == Kind::condition; }
  bool is_store() const { return kind == Kind::store; }
  bool is_marked() const { return parallel || vector; }

  Kind kind = Kind::store;
  Var var = Var::none;
  int64_t count = 0;
  /// Its iterations share nothing.
  bool parallel = false;
  /// Its iterations share only elements that they all combine into.
  bool vector = false;
  /// Each iteration has these anew. They are used only inside loops that declare them.
  std::vector<ArrayId> locals;
  std::vector<Statement> body;

  Index at;
  ArrayId array = -1;
  /// A TENON_COMBINE_*. Stores with the same one, other than REPLACE, may run in any order.
  uint32_t combiner = TENON_COMBINE_REPLACE;
  Expression value;
};

/// Arrays do not overlap, and no two loops have the same variable.
struct Nest {
  Var new_var() { return Var{var_count++}; }
  ArrayId add_array(const Array& array);
  Expression load(ArrayId array, Index at) const;

  std::vector<Array> arrays;
  std::vector<Statement> body;
  int32_t var_count = 0;
};

Expression constant(Scalar value, DType dtype);
Expression position(Index at, DType dtype = kInt64);
Expression apply(uint32_t op, DType dtype, const std::vector<Expression>& args);

Statement loop(Var var, int64_t count, Statement inner);
Statement loop(Var var, int64_t count, std::vector<Statement> body);
Statement condition(Index at, int64_t count, std::vector<Statement> body);
Statement store(ArrayId array, Index at, Expression value,
                uint32_t combiner = TENON_COMBINE_REPLACE);

/// Variables are i0, i1 and so on, arrays a0, a1, and locals t2, t3.
std::string to_string(Var var);
std::string to_string(const Index& index);
std::string to_string(const Nest& nest, const Statement& statement);
std::string to_string(const Nest& nest);
std::string name_of(const Nest& nest, ArrayId array);
/// With all the digits that tell it from its neighbours.
std::string show_number(Scalar value);

}  // namespace tenon::detail::loops
