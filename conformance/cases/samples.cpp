#include "cases/samples.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

namespace tenon::conformance {
namespace {

using detail::fail;

/// Leaves out empty pieces, and does not split inside brackets.
std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> pieces;
  size_t start = 0;
  int depth = 0;
  for (size_t i = 0; i <= text.size(); ++i) {
    if (i == text.size() || (text[i] == separator && depth == 0)) {
      const size_t first = text.find_first_not_of(' ', start);
      if (first < i) {
        pieces.push_back(text.substr(first, i - first));
      }
      start = i + 1;
    } else {
      depth += (text[i] == '[' || text[i] == '(') - (text[i] == ']' || text[i] == ')');
    }
  }
  return pieces;
}

template <class T>
std::optional<T> try_number(std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

template <class T>
T expect(std::optional<T> value, std::string_view what, std::string_view text) {
  if (!value) {
    fail("expected {}, not \"{}\"", what, text);
  }
  return *value;
}

int64_t parse_integer(std::string_view text) {
  if (const auto bits = try_number<uint64_t>(text)) {
    return static_cast<int64_t>(*bits);
  }
  return expect(try_number<int64_t>(text), "an integer", text);
}

Shape parse_list(std::string_view text, std::string_view brackets) {
  if (!text.starts_with(brackets[0]) || !text.ends_with(brackets[1])) {
    fail("expected a list in {}, not \"{}\"", brackets, text);
  }
  Shape list;
  for (const std::string_view entry : split(text.substr(1, text.size() - 2), ',')) {
    list.push_back(parse_integer(entry));
  }
  return list;
}

Shape parse_shape(std::string_view text) {
  return text == "*" ? Shape{3, 4, 5} : parse_list(text, "[]");
}

OperandSpec parse_input(std::string_view text, const detail::TensorParameter& parameter, DType t) {
  OperandSpec input{.dtype = parameter.dtype_in(t)};
  const size_t colon = text.find(':');
  if (text.substr(0, colon) == "-") {
    input.layout = Layout::absent;
    return input;
  }
  input.shape = parse_shape(text.substr(0, colon));
  if (colon != std::string_view::npos) {
    const std::string_view domain = text.substr(colon + 1);
    const size_t bracket = std::min(domain.find('('), domain.size());
    input.domain = expect(from_name<Domain>(domain.substr(0, bracket)), "a domain", domain);
    if (input.domain == Domain::index || input.domain == Domain::offsets) {
      const Shape limit = parse_list(domain.substr(bracket), "()");
      input.limit = limit.empty() ? 0 : limit[0];
      input.dtype = kInt64;
    } else if (input.domain == Domain::boolean) {
      input.dtype = kBool;
    }
  }
  return input;
}

Case parse_line(const Op& op, DType dtype, std::string_view line) {
  Case c{.dtype = dtype, .attrs = std::vector<std::string>(op.attrs.size())};
  for (size_t i = 0; i < op.outputs.size(); ++i) {
    c.outputs.push_back({.dtype = op.output_dtype(i, dtype), .layout = Layout::fresh});
  }
  const bool variadic = !op.inputs.empty() && op.inputs.back().variadic;
  const std::vector<std::string_view> words = split(line, ' ');
  for (size_t i = 0; i < words.size(); ++i) {
    if (words[i] == "->" && i + 1 < words.size()) {
      c.outputs[0].shape = parse_shape(words[++i]);
      c.outputs[0].layout = Layout::contiguous;
    } else if (const size_t equals = words[i].find('='); equals != std::string_view::npos) {
      const std::string_view name = words[i].substr(0, equals);
      const auto found = std::ranges::find(op.attrs, name, &detail::AttrParameter::name);
      if (found == op.attrs.end()) {
        fail("it has no attribute {}", name);
      }
      c.attrs[found - op.attrs.begin()] = words[i].substr(equals + 1);
    } else if (c.inputs.size() < op.inputs.size() || variadic) {
      c.inputs.push_back(parse_input(words[i], parameter_of(op, c.inputs.size()), dtype));
    } else {
      fail("it has only {} inputs", op.inputs.size());
    }
  }
  while (c.inputs.size() < op.inputs.size()) {
    if (!op.inputs[c.inputs.size()].optional) {
      fail("input {} is missing", op.inputs[c.inputs.size()].name);
    }
    c.inputs.push_back({.layout = Layout::absent});
  }
  if (op.needs_output && c.outputs[0].layout == Layout::fresh) {
    fail("the output's shape is missing");
  }
  if (op.has_kernels() && std::ranges::count(c.attrs, "") != 0) {
    fail("an attribute is missing");
  }
  const AttrValues readable(op, c);
  return c;
}

/// As <tenon/ops.h> promises a kernel: of the dtype's kind, and exact in it.
Scalar for_kernel(Scalar value, DType dtype) {
  const Scalar exact = detail::rounded_to(value, dtype);
  return is_floating_point(dtype) ? exact : Scalar(exact.to<int64_t>());
}

}  // namespace

Case parse_sample(const Op& op, DType dtype, std::string_view line) {
  try {
    return parse_line(op, dtype, line);
  } catch (const Error& error) {
    fail("{}: the sample \"{}\": {}", op.name, line, error.what());
  }
}

std::vector<Case> parse_samples(const Op& op, DType dtype) {
  std::vector<Case> samples;
  for (const std::string_view line : split(op.samples, '\n')) {
    samples.push_back(parse_sample(op, dtype, line));
  }
  return samples;
}

Scalar parse_scalar(std::string_view text) {
  if (text == "true" || text == "false") {
    return text == "true";
  }
  if (const auto integer = try_number<int64_t>(text)) {
    return *integer;
  }
  return expect(try_number<double>(text), "a number", text);
}

Case with_other_values(const Op& op, Case c) {
  for (size_t i = 0; i < op.attrs.size(); ++i) {
    if ((op.value_attrs >> i & 1) == 0 || c.attrs[i].empty()) {
      continue;
    }
    if (op.attrs[i].type == "bits") {
      c.attrs[i] = std::to_string(parse_integer(c.attrs[i]) ^ 1);
      continue;
    }
    // Whole numbers stay whole, as counts must, and fractions stay below 1.
    const Scalar value = parse_scalar(c.attrs[i]);
    if (op.attrs[i].type != "float" && !value.is_floating_point()) {
      c.attrs[i] = std::to_string(value.to<int64_t>() ^ 1);
    } else {
      const auto real = value.to<double>();
      c.attrs[i] = fmt::format("{}", real >= 1 ? real + 1 : real / 2);
    }
  }
  return c;
}

const detail::TensorParameter& parameter_of(const Op& op, size_t input) {
  return op.inputs[std::min(input, op.inputs.size() - 1)];
}

std::optional<size_t> attr_of_type(const Op& op, std::string_view type) {
  const auto found = std::ranges::find(op.attrs, type, &detail::AttrParameter::type);
  return found == op.attrs.end() ? std::nullopt : std::optional<size_t>(found - op.attrs.begin());
}

std::string_view combiner_of(const Op& op, const Case& c) {
  const std::optional<size_t> position = attr_of_type(op, "combiner");
  return position ? std::string_view(c.attrs[*position]) : "";
}

size_t line_dim(const Case& c) {
  const int64_t dim = parse_integer(c.attrs[0]);
  return dim < 0 ? dim + c.inputs[0].shape.size() : dim;
}

AttrValues::AttrValues(const Op& op, const Case& c, bool magnitudes) {
  for (size_t i = 0; i < op.attrs.size(); ++i) {
    const std::string_view type = op.attrs[i].type;
    const std::string_view text = c.attrs[i];
    if (text.empty()) {
      attrs_.emplace_back();
    } else if (type == "text") {
      attrs_.emplace_back(text);
    } else if (type == "dtype") {
      attrs_.emplace_back(expect(from_name<DType>(text), "a dtype", text));
    } else if (type == "combiner") {
      const auto* found = std::ranges::find(detail::kCombinerNames, text);
      if (found == detail::kCombinerNames.end()) {
        fail("expected a combiner, not \"{}\"", text);
      }
      attrs_.emplace_back(found - detail::kCombinerNames.begin());
    } else if (type == "ints") {
      lists_.push_back(text.starts_with('(') ? parse_list(text, "()") : Shape{parse_integer(text)});
      attrs_.emplace_back(IntArrayRef(lists_.back()));
    } else if (type == "float" || type == "scalar") {
      Scalar value = parse_scalar(text);
      if (type == "float" || (magnitudes && value.to<double>() < 0)) {
        value = magnitudes ? std::abs(value.to<double>()) : value.to<double>();
      } else if (op.has_kernels()) {
        value = for_kernel(value, c.dtype);
      }
      attrs_.emplace_back(value);
    } else {
      attrs_.emplace_back(type == "bool" ? parse_scalar(text).to<int64_t>() : parse_integer(text));
    }
  }
}

}  // namespace tenon::conformance
