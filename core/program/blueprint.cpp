#include "program/blueprint.hpp"

#include <cmath>

namespace tenon::detail {
namespace {

using Kind = Expression::Kind;

Scalar evaluated(Kind kind, Scalar a, Scalar b) {
  if (kind == Kind::square_root) {
    return std::sqrt(a.real());
  }
  if (kind == Kind::divide) {
    return a.real() / b.real();
  }
  if (a.is_floating_point() || b.is_floating_point()) {
    if (kind == Kind::floor_divide) {
      fail("a formula takes the floordiv of a real number");
    }
    return kind == Kind::add ? a.real() + b.real() : a.real() * b.real();
  }
  const auto x = a.to<int64_t>();
  const auto y = b.to<int64_t>();
  if (kind == Kind::floor_divide) {
    if (y < 1) {
      fail("a formula divides by {}", y);
    }
    return x / y - (x % y < 0 ? 1 : 0);
  }
  int64_t result = 0;
  if (kind == Kind::add ? __builtin_add_overflow(x, y, &result)
                        : __builtin_mul_overflow(x, y, &result)) {
    fail("a formula overflows");
  }
  return result;
}

const Expression* expression_of(const Blueprint& blueprint, const Term& term) {
  const int64_t index = term.variable - std::ssize(blueprint.dims);
  return index < 0 ? nullptr : &blueprint.expressions[index];
}

/// `budget` counts the terms that may still be written.
std::string text_within(const Blueprint& blueprint, const Term& term, int& budget) {
  if (--budget < 0) {
    return "...";
  }
  if (term.is_literal()) {
    return term.literal.is_floating_point() ? fmt::to_string(term.literal.real())
                                            : fmt::to_string(term.literal.to<int64_t>());
  }
  const Expression* const whole = expression_of(blueprint, term);
  if (whole == nullptr) {
    return blueprint.dims[term.variable].name;
  }
  const auto part = [&](const Term& inner) {
    const Expression* const nested = expression_of(blueprint, inner);
    const bool bare = nested == nullptr || whole->kind == Kind::add ||
                      whole->kind == Kind::square_root ||
                      (nested->kind == Kind::multiply && whole->kind == Kind::multiply);
    const std::string text = text_within(blueprint, inner, budget);
    return bare ? text : '(' + text + ')';
  };
  const std::string a = part(whole->a);
  if (whole->kind == Kind::square_root) {
    return "sqrt(" + a + ')';
  }
  const std::string b = part(whole->b);
  if (whole->kind == Kind::add) {
    return b.starts_with('-') ? a + " - " + b.substr(1) : a + " + " + b;
  }
  return a + (whole->kind == Kind::multiply ? "*" : (whole->kind == Kind::divide ? "/" : "//")) + b;
}

bool is_identifier(const std::string& name) {
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  return !name.empty() && name.size() <= kMaxNameBytes && !is_digit(name[0]) &&
         std::ranges::all_of(name, [&](char c) {
           return c == '_' || is_digit(c) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
         });
}

}  // namespace

std::string at_sizes(const std::vector<Dim>& dims, const DimSizes& sizes) {
  std::string text;
  for (size_t i = 0; i < dims.size(); ++i) {
    text += fmt::format("{} {} = {}", i == 0 ? " at" : ",", dims[i].name, sizes[i]);
  }
  return text;
}

void check_dims(const std::vector<Dim>& dims) {
  if (dims.size() > kMaxDims) {
    fail<ValueError>("there are {} dims, and the limit is {}", dims.size(), kMaxDims);
  }
  for (const Dim& dim : dims) {
    if (!is_identifier(dim.name)) {
      fail<ValueError>("the name of the dim \"{:.200}\" is no ASCII identifier", dim.name);
    }
    if (std::ranges::count(dims, dim.name, &Dim::name) > 1) {
      fail<ValueError>("two different dims have the name {}", dim.name);
    }
    if (dim.min < 1 || dim.max <= dim.min || dim.max < 3 || dim.max > kLargestDim) {
      fail<ValueError>(
          "the dim {} goes from {} to {}; it needs a min of 1 or more, and a greater max from 3 to "
          "2^40",
          dim.name, dim.min, dim.max);
    }
  }
}

Variables::Variables(const Blueprint& blueprint, const DimSizes& sizes)
    : values_(sizes.begin(), sizes.end()) {
  for (const Expression& expression : blueprint.expressions) {
    values_.push_back(evaluated(expression.kind, (*this)[expression.a], (*this)[expression.b]));
  }
}

int64_t Variables::integer(const Term& term) const {
  const Scalar value = (*this)[term];
  if (value.type() != kInt64) {
    fail("the {} {} stands where an integer belongs", value.type(), value.real());
  }
  return value.to<int64_t>();
}

Dims Variables::integers(const Terms& terms) const {
  Dims values;
  for (const Term& term : terms) {
    values.push_back(integer(term));
  }
  return values;
}

View Variables::view(const SymbolicView& view) const {
  return {view.buffer, view.dtype, integers(view.sizes), integers(view.strides),
          integer(view.offset)};
}

std::string formula_text(const Blueprint& blueprint, const Term& term) {
  int budget = 64;
  return text_within(blueprint, term, budget);
}

InputSize input_size(const Blueprint& blueprint, const Term& term) {
  const auto is_integer = [](const Term& t) {
    return t.is_literal() && t.literal.type() == kInt64;
  };
  if (is_integer(term)) {
    return {.offset = term.literal.to<int64_t>()};
  }
  InputSize size;
  Term rest = term;
  const Expression* outer = expression_of(blueprint, rest);
  if (outer != nullptr && outer->kind == Kind::add && is_integer(outer->b)) {
    size.offset = outer->b.literal.to<int64_t>();
    rest = outer->a;
    outer = expression_of(blueprint, rest);
  }
  if (outer != nullptr && outer->kind == Kind::multiply && is_integer(outer->a)) {
    size.scale = outer->a.literal.to<int64_t>();
    rest = outer->b;
  }
  if (rest.is_literal() || expression_of(blueprint, rest) != nullptr || size.scale < 1 ||
      size.offset < -kLargestDim || size.offset > kLargestDim) {
    fail("an input has the size {}, which is not scale * dim + offset",
         formula_text(blueprint, term));
  }
  size.dim = rest.variable;
  return size;
}

void for_each_term(Blueprint& blueprint,
                   const std::function<void(Term&, const TermPlace&)>& visit) {
  using Place = TermPlace::Kind;
  const auto visit_all = [&](Terms& terms, const TermPlace& place) {
    for (Term& term : terms) {
      visit(term, place);
    }
  };
  const auto visit_view = [&](SymbolicView& view, const SymbolicCall* call) {
    visit_all(view.sizes, {Place::size, call});
    for (size_t d = view.strides.size(); d-- > 0;) {
      visit(view.strides[d], {Place::stride, call, &view.sizes[d]});
    }
    visit(view.offset, {Place::offset, call});
  };
  for (size_t i = 0; i < blueprint.inputs.size(); ++i) {
    visit_all(blueprint.buffers[i].shape, {Place::size});
  }
  for (SymbolicCall& call : blueprint.calls) {
    for_each_operand(call, [&](SymbolicView& view) { visit_view(view, &call); });
    for (auto& input : call.inputs) {
      if (auto* number = std::get_if<Term>(&input)) {
        visit(*number, {Place::number, &call});
      }
    }
    for (auto& attr : call.attrs) {
      if (auto* list = std::get_if<Terms>(&attr)) {
        visit_all(*list, {Place::attribute, &call});
      } else {
        visit(std::get<Term>(attr), {Place::attribute, &call});
      }
    }
  }
  for (NamedView& output : blueprint.outputs) {
    visit_view(output.view, nullptr);
  }
  for (size_t i = blueprint.inputs.size(); i < blueprint.buffers.size(); ++i) {
    visit_all(blueprint.buffers[i].shape, {Place::shape});
  }
}

}  // namespace tenon::detail
