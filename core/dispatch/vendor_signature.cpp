#include "dispatch/vendor_signature.hpp"

#include <fmt/ranges.h>

#include <charconv>
#include <set>

#include "dispatch/op.hpp"
#include "runtime/plugin.hpp"

namespace tenon::detail {
namespace {

using Strings = std::vector<std::string>;

class Reader {
 public:
  explicit Reader(std::string_view text) : rest_(text) {}

  [[noreturn]] void expected(std::string_view what) {
    skip_spaces();
    fail("expected {} {}", what, rest_.empty() ? "at its end" : fmt::format("at \"{}\"", rest_));
  }

  bool takes(std::string_view symbol) {
    skip_spaces();
    const bool found = rest_.starts_with(symbol);
    rest_.remove_prefix(found ? symbol.size() : 0);
    return found;
  }

  void take(std::string_view symbol) {
    if (!takes(symbol)) {
      expected(fmt::format("`{}`", symbol));
    }
  }

  /// A word that `suits`.
  std::string word(std::string_view what, bool (*suits)(std::string_view) = is_plugin_name) {
    skip_spaces();
    const std::string_view found = rest_.substr(0, rest_.find_first_of(" (),;:?=[]-"));
    if (!suits(found)) {
      expected(what);
    }
    rest_.remove_prefix(found.size());
    return std::string(found);
  }

  std::string new_name() {
    std::string name = word("a name of lower-case letters, digits and _");
    if (!names_.insert(name).second) {
      fail("it has two parameters named {}", name);
    }
    return name;
  }

  template <class T>
  T number(std::string_view what) {
    skip_spaces();
    T value{};
    const auto [end, error] = std::from_chars(rest_.begin(), rest_.end(), value);
    if (error != std::errc()) {
      expected(what);
    }
    rest_.remove_prefix(end - rest_.begin());
    return value;
  }

  void finish() {
    skip_spaces();
    if (!rest_.empty()) {
      expected("`,` or the end");
    }
  }

 private:
  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(' '), rest_.size())); }

  std::string_view rest_;
  std::set<std::string> names_;
};

bool is_operand_type(std::string_view word) {
  return word == "wide" ||
         std::ranges::any_of(kAllDTypes, [&](DType dtype) { return word == to_string(dtype); });
}

bool is_attribute_type(std::string_view word) {
  return word == "int" || word == "ints" || word == "bool" || word == "float";
}

Strings read_operands(Reader& reader, bool are_inputs) {
  Strings operands;
  do {
    std::string& operand = operands.emplace_back(reader.new_name());
    operand += are_inputs && reader.takes("?") ? "?" : "";
    if (reader.takes(":")) {
      operand += ": " + reader.word("a dtype or `wide` (attributes follow a `;`)", is_operand_type);
    }
  } while (reader.takes(","));
  return operands;
}

VendorOp::Attribute read_default(Reader& reader, std::string_view type) {
  if (type == "float") {
    return reader.number<double>("a number");
  }
  if (type == "int") {
    return reader.number<int64_t>("a whole number");
  }
  if (type == "bool") {
    const auto is_truth = [](std::string_view word) { return word == "true" || word == "false"; };
    return reader.word("`true` or `false`", is_truth) == "true";
  }
  std::vector<int64_t> list;
  reader.take("[");
  if (!reader.takes("]")) {
    do {
      list.push_back(reader.number<int64_t>("a whole number"));
    } while (reader.takes(","));
    reader.take("]");
  }
  return list;
}

void check_count(const Strings& list, size_t most, std::string_view what) {
  if (list.size() > most) {
    fail("it has {} {}, and the most is {}", list.size(), what, most);
  }
}

}  // namespace

VendorSignature::VendorSignature(std::string_view text) {
  Reader reader(text);
  name = reader.word("a name of lower-case letters, digits and _");
  reader.take("(");
  const Strings inputs = read_operands(reader, /*are_inputs=*/true);
  Strings attributes;
  Strings with_defaults;
  for (bool more = reader.takes(";"); more; more = reader.takes(",")) {
    const std::string attribute = reader.new_name();
    reader.take(":");
    const std::string type = reader.word("int, ints, bool or float", is_attribute_type);
    with_defaults.push_back(attributes.emplace_back(fmt::format("{}: {}", attribute, type)));
    defaults.emplace_back();
    if (reader.takes("=")) {
      with_defaults.back() +=
          std::visit([](const auto& value) { return fmt::format(" = {}", value); },
                     defaults.back().emplace(read_default(reader, type)));
    }
  }
  reader.take(")");
  reader.take("->");
  const Strings outputs = read_operands(reader, /*are_inputs=*/false);
  reader.finish();
  check_count(inputs, kMaxInputs, "inputs");
  check_count(attributes, kMaxAttrs, "attributes");
  check_count(outputs, kMaxOutputs, "outputs");

  const auto with = [&](const Strings& middle) {
    return fmt::format("({}{}{}) -> {}", fmt::join(inputs, ", "), middle.empty() ? "" : "; ",
                       fmt::join(middle, ", "), fmt::join(outputs, ", "));
  };
  parameters = with(attributes);
  parameters_with_defaults = with(with_defaults);
}

}  // namespace tenon::detail
