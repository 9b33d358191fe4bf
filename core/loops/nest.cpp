#include "loops/nest.hpp"

#include "loops/editing.hpp"

namespace tenon::detail::loops {

bool same_bits(const Scalar& a, const Scalar& b) {
  const auto bits = [](const Scalar& x) {
    return x.is_floating_point() ? std::bit_cast<int64_t>(x.real()) : x.to<int64_t>();
  };
  return a.type() == b.type() && bits(a) == bits(b);
}

ArrayId Nest::add_array(const Array& array) {
  arrays.push_back(array);
  return static_cast<ArrayId>(arrays.size() - 1);
}

Expression Nest::load(ArrayId array, Index at) const {
  return {{.kind = Node::Kind::load,
           .dtype = arrays[array].dtype,
           .array = array,
           .at = std::move(at)}};
}

Expression constant(Scalar value, DType dtype) { return {{.dtype = dtype, .value = value}}; }

Expression position(Index at, DType dtype) {
  return {{.kind = Node::Kind::position, .dtype = dtype, .at = std::move(at)}};
}

Expression apply(uint32_t op, DType dtype, const std::vector<Expression>& args) {
  Expression result;
  Node node{.kind = Node::Kind::apply, .dtype = dtype, .op = op};
  for (size_t i = 0; i < args.size(); ++i) {
    node.args.at(i) = append(result, args[i]);
  }
  result.push_back(std::move(node));
  return result;
}

Statement loop(Var var, int64_t count, Statement inner) {
  Statement result = loop(var, count, std::vector<Statement>());
  result.body.push_back(std::move(inner));
  return result;
}

Statement loop(Var var, int64_t count, std::vector<Statement> body) {
  return {.kind = Statement::Kind::loop, .var = var, .count = count, .body = std::move(body)};
}

Statement condition(Index at, int64_t count, std::vector<Statement> body) {
  return {.kind = Statement::Kind::condition,
          .count = count,
          .body = std::move(body),
          .at = std::move(at)};
}

Statement store(ArrayId array, Index at, Expression value, uint32_t combiner) {
  return {.at = std::move(at), .array = array, .combiner = combiner, .value = std::move(value)};
}

}  // namespace tenon::detail::loops
