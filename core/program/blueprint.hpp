// A Graph for a range of sizes and for no device: each number in it may be a formula of the dims.
#pragma once

#include <functional>
#include <map>
#include <tenon/export.hpp>

#include "graph/graph.hpp"

namespace tenon::detail {

inline constexpr size_t kMaxDims = 16;
inline constexpr int64_t kLargestDim = int64_t{1} << 40;
inline constexpr size_t kMaxExpressions = 1 << 16;
inline constexpr size_t kMaxNameBytes = 1024;

/// A number, or one of a blueprint's variables: its dims, and then its expressions.
struct Term {
  Scalar literal;
  int32_t variable = -1;

  bool is_literal() const { return variable < 0; }
  bool is(int64_t value) const {
    return is_literal() && literal.type() == kInt64 && literal.to<int64_t>() == value;
  }
};
using Terms = std::vector<Term>;

/// Of integers, the first three give an integer. Its terms are literals or earlier variables.
struct Expression {
  enum class Kind : uint8_t { add, multiply, floor_divide, divide, square_root };
  static constexpr std::array<std::string_view, 5> kNames = {"add", "mul", "floordiv", "div",
                                                             "sqrt"};
  Kind kind = Kind::add;
  Term a;
  Term b;  ///< not for a square root
};

/// The stride of a size that is the literal 1 is 0.
struct SymbolicView {
  BufferId buffer = 0;
  DType dtype = kFloat32;
  Terms sizes;
  Terms strides;
  Term offset;
};

struct SymbolicBuffer {
  DType dtype = kFloat32;
  Terms shape;
  /// Not empty for one that holds the stored tensor of that key.
  std::string tensor;
};

struct SymbolicCall {
  const Op* op = nullptr;
  DType dtype = kFloat32;
  std::vector<std::variant<std::monostate, Term, SymbolicView>> inputs;
  std::vector<std::variant<Term, Terms>> attrs;
  std::vector<SymbolicView> outputs;
  std::string blamed;
};

struct NamedView {
  std::string name;
  SymbolicView view;
};

struct Blueprint {
  std::vector<Dim> dims;
  std::vector<Expression> expressions;
  /// Buffer i is input i, which is contiguous. Each size of an input is a number, or
  /// `scale * dim + offset`.
  std::vector<std::string> inputs;
  std::vector<SymbolicBuffer> buffers;
  std::vector<SymbolicCall> calls;
  std::vector<NamedView> outputs;
  /// Views of stored tensors.
  std::vector<NamedView> parameters;
  std::vector<NamedView> module_buffers;
  /// See Graph::complex_op.
  std::string complex_op;
  /// How a language's nested arguments and results map to the tensors. Core does not read it.
  std::string nesting;
};

/// Contiguous tensors on one device, by their keys.
using StoredTensors = std::map<std::string, Tensor>;

/// A value for each dim.
using DimSizes = std::vector<int64_t>;
/// " at n = 3, m = 4", or nothing without dims.
std::string at_sizes(const std::vector<Dim>& dims, const DimSizes& sizes);

/// Throws ValueError for bad names or ranges.
void check_dims(const std::vector<Dim>& dims);

/// The values of a blueprint's variables at some sizes. Throws if one overflows or divides by zero.
class Variables {
 public:
  Variables(const Blueprint& blueprint, const DimSizes& sizes);

  Scalar operator[](const Term& term) const {
    return term.is_literal() ? term.literal : values_[term.variable];
  }
  /// Throws if it is a real number.
  int64_t integer(const Term& term) const;
  Dims integers(const Terms& terms) const;
  View view(const SymbolicView& view) const;

 private:
  std::vector<Scalar> values_;
};

/// Such as "2*n + 1". A very long one is cut short.
std::string formula_text(const Blueprint& blueprint, const Term& term);

/// A size of an input, as `scale * dims[dim] + offset`.
struct InputSize {
  int32_t dim = -1;
  int64_t scale = 1;
  int64_t offset = 0;
};
/// Throws if the term has another form.
InputSize input_size(const Blueprint& blueprint, const Term& term);

/// Where a term stands.
struct TermPlace {
  enum class Kind : uint8_t { size, shape, stride, offset, number, attribute };

  Kind kind = Kind::size;
  /// Null for a term of a buffer or of a result.
  const SymbolicCall* call = nullptr;
  /// For a stride: the size that goes with it.
  const Term* size = nullptr;
};

/// Visits all that may depend on the dims, in an order that the structure alone decides.
void for_each_term(Blueprint& blueprint, const std::function<void(Term&, const TermPlace&)>& visit);

template <class SomeCall, class Visit>
void for_each_operand(SomeCall& call, Visit visit) {
  for (auto& input : call.inputs) {
    if (auto* view = std::get_if<SymbolicView>(&input)) {
      visit(*view);
    }
  }
  for (auto& output : call.outputs) {
    visit(output);
  }
}

}  // namespace tenon::detail
