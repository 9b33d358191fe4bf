#include "cases/siblings.hpp"

#include <algorithm>
#include <set>

#include "cases/samples.hpp"
#include "cases/variations.hpp"

namespace tenon::conformance {
namespace {

using detail::Family;

/// Other values for one attribute, of which none leaves the result open.
std::set<std::string> other_values(const Op& op, const Case& c, size_t i) {
  const std::string_view type = op.attrs[i].type;
  const std::string& text = c.attrs[i];
  if (type == "bool") {
    return {parse_scalar(text).to<bool>() ? "false" : "true"};
  }
  if (type == "combiner") {
    return {text == "max" ? "min" : "max"};
  }
  if (type == "int") {
    const auto value = parse_scalar(text).to<int64_t>();
    return {std::to_string(op.attrs[i].name == "dim" && value > 0 ? value - 1 : value + 1)};
  }
  if (type == "ints") {
    std::set<std::string> lists;
    for (size_t at = 0; at < text.size(); ++at) {
      if (text[at] >= '0' && text[at] <= '8') {
        std::string list = text;
        list[at] = static_cast<char>(text[at] > '1' ? text[at] - 1 : text[at] + 1);
        lists.insert(list);
      }
    }
    return lists;
  }
  const std::string other = with_other_values(op, c).attrs[i];
  return {other != text ? other : "0.25"};
}

void for_each_operand(Case& c, const auto& visit) {
  std::ranges::for_each(c.inputs, visit);
  std::ranges::for_each(c.outputs, visit);
}

void add_shapes(const Op& op, const Case& c, std::vector<Variant>& all) {
  const Shape& first = (c.inputs.empty() ? c.outputs : c.inputs)[0].shape;
  const auto add = [&](Case other) { all.push_back({"its shapes", std::move(other)}); };
  for (size_t d = 0; d < first.size(); ++d) {
    Case longer = c;
    for_each_operand(longer, [&](OperandSpec& operand) {
      if (d < operand.shape.size() && operand.shape[d] == first[d]) {
        ++operand.shape[d];
      }
    });
    add(std::move(longer));
  }
  if (is_matrix_product(op)) {
    for (const int64_t size : c.inputs[1].shape) {
      add(with_size_replaced(c, size, size + 1));
    }
  } else if (op.family != Family::other || op.inputs.empty()) {
    Case reversed = c;
    for_each_operand(reversed, [](OperandSpec& operand) { std::ranges::reverse(operand.shape); });
    add(std::move(reversed));
  }
}

}  // namespace

std::vector<Variant> siblings_of(const Op& op, const Case& c, uint32_t layout) {
  std::vector<Variant> all;
  for (size_t i = 0; i < op.attrs.size(); ++i) {
    for (const std::string& value : other_values(op, c, i)) {
      all.emplace_back(fmt::format("{}={}", op.attrs[i].name, value), c).c.attrs[i] = value;
    }
  }
  if (layout == TENON_LAYOUT_STRIDED || layout == TENON_LAYOUT_DENSE) {
    const Layout other = layout == TENON_LAYOUT_STRIDED ? Layout::stepped : Layout::transposed;
    for (size_t i = 0; i < c.inputs.size(); ++i) {
      if (is_tensor(c.inputs[i].layout)) {
        const std::string what = fmt::format("the strides of {}", op.inputs[i].name);
        all.emplace_back(what, c).c.inputs[i].layout = other;
      }
    }
    for (size_t i = 0; i < c.outputs.size(); ++i) {
      const std::string what = fmt::format("the strides of {}", op.outputs[i].name);
      all.emplace_back(what, c).c.outputs[i].layout = other;
    }
  }
  add_shapes(op, c, all);
  return all;
}

void add_siblings(const Variations& cases) {
  std::set<size_t> given;
  for (const Variant& sample : cases.distinct_samples()) {
    const Case sized = boxy(cases.op, sample.c);
    Case c = with_given_outputs(as_promised(cases.scope, sized) ? sized : sample.c);
    c.mode = Mode::siblings;
    bool gives_another_input = false;
    for (size_t i = 0; i < c.inputs.size(); ++i) {
      gives_another_input |= c.inputs[i].layout != Layout::absent && given.insert(i).second;
    }
    // The first sample may be a sum, which bools do not have.
    const bool by_default = cases.scope.is_main_dtype || sample.name == "sample0" ||
                            gives_another_input || cases.dtype == kBool;
    cases.add(sample.name + "_siblings", at_level(by_default ? Level::standard : Level::full, c));
  }
}

}  // namespace tenon::conformance
