#include "program/description.hpp"

#include <charconv>
#include <nlohmann/json.hpp>

#include "io/nesting.hpp"

namespace tenon::detail {
namespace {

using Json = nlohmann::json;

constexpr int kDeepestNesting = 8;
constexpr size_t kLongestList = 1 << 20;

Json json_of(const Term& term) {
  if (!term.is_literal()) {
    return fmt::format("${}", term.variable);
  }
  if (term.literal.type() == kBool) {
    return term.literal.to<bool>();
  }
  // As text, since JSON has no infinity, and its readers do not tell 1.0 from 1.
  return term.literal.is_floating_point() ? Json(fmt::to_string(term.literal.real()))
                                          : Json(term.literal.to<int64_t>());
}

Json json_of(const Terms& terms) {
  Json list = Json::array();
  for (const Term& term : terms) {
    list.push_back(json_of(term));
  }
  return list;
}

Json json_of(const SymbolicView& view) {
  return Json::array({view.buffer, to_string(view.dtype), json_of(view.sizes),
                      json_of(view.strides), json_of(view.offset)});
}

Json json_of(std::monostate) { return nullptr; }

Json json_of(const std::vector<NamedView>& views) {
  Json list = Json::array();
  for (const auto& [name, view] : views) {
    list.push_back(Json::array({name, json_of(view)}));
  }
  return list;
}

Json json_of(const SymbolicCall& call) {
  Json fields = Json::array({call.op->name, to_string(call.dtype), Json::array(), Json::array(),
                             Json::array(), call.blamed});
  const auto either = [](const auto& value) { return json_of(value); };
  for (const auto& input : call.inputs) {
    fields[2].push_back(std::visit(either, input));
  }
  for (const auto& attr : call.attrs) {
    fields[3].push_back(std::visit(either, attr));
  }
  for (const SymbolicView& output : call.outputs) {
    fields[4].push_back(json_of(output));
  }
  return fields;
}

/// Before the parser builds anything.
void check_nesting(std::string_view text) {
  if (const std::optional<size_t> at = io::detail::find_excess_nesting(text, kDeepestNesting)) {
    fail("its description is nested too deeply, or has a NUL, at byte {}", *at);
  }
}

class DescriptionReader {
 public:
  DescriptionReader() {
    for (const Op* op : all_ops()) {
      if (op->has_kernels()) {
        ops_.emplace(op->name, op);
      }
    }
  }

  Blueprint read(const Json& root, Checksums& checksums) && {
    constexpr std::array kFields = {"dims",    "expressions", "buffers",    "inputs",
                                    "calls",   "outputs",     "parameters", "module_buffers",
                                    "tensors", "complex_op",  "nesting"};
    expect(root.is_object(), "an object", root);
    for (const char* field : kFields) {
      if (!root.contains(field) || root.size() > kFields.size()) {
        fail("its description lacks \"{}\", or has an unknown field", field);
      }
    }
    const auto each = [&](const char* field, size_t most, const auto& take) {
      place_ = field;
      const Json& items = list(root[field], 0, most);
      for (size_t i = 0; i < items.size(); ++i) {
        place_ = fmt::format("{}[{}]", field, i);
        take(items[i]);
      }
    };
    each("dims", kMaxDims, [&](const Json& item) {
      list(item, 3, 3);
      made_.dims.push_back({text(item[0]), integer(item[1]), integer(item[2])});
    });
    each("expressions", kMaxExpressions,
         [&](const Json& item) { made_.expressions.push_back(expression(item)); });
    each("buffers", kLongestList, [&](const Json& item) {
      list(item, 3, 3);
      made_.buffers.push_back({dtype(item[0]), terms(item[1]), text(item[2])});
    });
    each("inputs", made_.buffers.size(),
         [&](const Json& item) { made_.inputs.push_back(text(item)); });
    each("calls", kLongestList, [&](const Json& item) { made_.calls.push_back(call(item)); });
    for (const auto& [field, views] :
         {std::pair("outputs", &made_.outputs), std::pair("parameters", &made_.parameters),
          std::pair("module_buffers", &made_.module_buffers)}) {
      each(field, kLongestList, [&](const Json& item) {
        list(item, 2, 2);
        views->push_back({text(item[0]), view(item[1])});
      });
    }
    each("tensors", kLongestList, [&](const Json& item) {
      const int64_t sum = integer(list(item, 2, 2)[1]);
      expect(sum >= 0 && sum <= UINT32_MAX && checksums.emplace(text(item[0]), sum).second,
             "a new key and a CRC-32", item);
    });
    place_ = "complex_op";
    made_.complex_op = text(root["complex_op"]);
    place_ = "nesting";
    made_.nesting = text(root["nesting"], SIZE_MAX);
    return std::move(made_);
  }

 private:
  void expect(bool holds, std::string_view wanted, const Json& found) const {
    if (!holds) {
      fail("{} has {:.100} where {} belongs", place_, found.dump(), wanted);
    }
  }

  const Json& list(const Json& item, size_t least, size_t most) const {
    if (!item.is_array() || item.size() < least || item.size() > most) {
      expect(false, fmt::format("a list of {}{}", least == most ? "" : "up to ", most), item);
    }
    return item;
  }

  std::string text(const Json& item, size_t longest = kMaxNameBytes) const {
    expect(item.is_string() && item.get_ref<const std::string&>().size() <= longest, "a short text",
           item);
    return item.get<std::string>();
  }

  int64_t integer(const Json& item) const {
    expect(item.is_number_integer() &&
               (!item.is_number_unsigned() || item.get<uint64_t>() <= INT64_MAX),
           "a 64-bit integer", item);
    return item.get<int64_t>();
  }

  DType dtype(const Json& item) const {
    const std::string name = text(item);
    auto found = kBool;
    while (!is_quantized(found) && to_string(found) != name) {
      found = static_cast<DType>(static_cast<int>(found) + 1);
    }
    expect(!is_quantized(found), "a dtype", item);
    return found;
  }

  Term term(const Json& item) const {
    if (!item.is_string()) {
      return item.is_boolean() ? Term{item.get<bool>()} : Term{integer(item)};
    }
    const std::string spelled = text(item);
    const auto parse = [&](size_t start, auto& value) {
      const char* const end = spelled.data() + spelled.size();
      const auto [stop, error] = std::from_chars(spelled.data() + start, end, value);
      return error == std::errc() && stop == end;
    };
    if (spelled.starts_with('$')) {
      uint32_t variable = 0;
      expect(parse(1, variable) && variable < made_.dims.size() + made_.expressions.size(),
             "an earlier variable", item);
      return {.variable = static_cast<int32_t>(variable)};
    }
    double real = 0;
    expect(parse(0, real), "a number", item);
    return {real};
  }

  Terms terms(const Json& item) const {
    Terms all;
    for (const Json& one : list(item, 0, kMaxRank)) {
      all.push_back(term(one));
    }
    return all;
  }

  Expression expression(const Json& item) const {
    const auto& names = Expression::kNames;
    const size_t position = std::ranges::find(names, text(list(item, 2, 3)[0])) - names.begin();
    const auto kind = static_cast<Expression::Kind>(position);
    const bool is_unary = kind == Expression::Kind::square_root;
    expect(position < names.size() && item.size() == (is_unary ? 2 : 3), "a formula", item);
    return {kind, term(item[1]), is_unary ? Term() : term(item[2])};
  }

  SymbolicView view(const Json& item) const {
    const int64_t buffer = integer(list(item, 5, 5)[0]);
    expect(buffer >= 0 && buffer < std::ssize(made_.buffers), "a buffer's number", item[0]);
    const Terms sizes = terms(item[2]);
    return {static_cast<BufferId>(buffer), dtype(item[1]), sizes,
            terms(list(item[3], sizes.size(), sizes.size())), term(item[4])};
  }

  SymbolicCall call(const Json& item) const {
    const std::string name = text(list(item, 6, 6)[0]);
    const auto found = ops_.find(name);
    if (found == ops_.end() || found->second->id == TENON_OP_RANDOM_BITS) {
      fail("{} is of the op \"{}\", which this Tenon does not have in programs", place_, name);
    }
    const Op& op = *found->second;
    SymbolicCall made{.op = &op, .dtype = dtype(item[1]), .blamed = text(item[5])};
    for (const Json& input : list(item[2], op.inputs.size(), op.inputs.size())) {
      if (input.is_null()) {
        made.inputs.emplace_back();
      } else if (input.is_array()) {
        made.inputs.emplace_back(view(input));
      } else {
        made.inputs.emplace_back(term(input));
      }
    }
    for (const Json& attr : list(item[3], op.attrs.size(), op.attrs.size())) {
      if (attr.is_array()) {
        made.attrs.emplace_back(terms(attr));
      } else {
        made.attrs.emplace_back(term(attr));
      }
    }
    for (const Json& output : list(item[4], op.outputs.size(), op.outputs.size())) {
      made.outputs.push_back(view(output));
    }
    return made;
  }

  std::map<std::string_view, const Op*> ops_;
  std::string place_ = "its description";
  Blueprint made_;
};

}  // namespace

std::string describe(const Blueprint& blueprint, const Checksums& checksums) {
  Json root;
  for (const char* field : {"dims", "expressions", "buffers", "calls", "tensors"}) {
    root[field] = Json::array();
  }
  for (const auto& [name, min, max] : blueprint.dims) {
    root["dims"].push_back(Json::array({name, min, max}));
  }
  for (const auto& [kind, a, b] : blueprint.expressions) {
    Json& added = root["expressions"].emplace_back(
        Json::array({Expression::kNames[static_cast<size_t>(kind)], json_of(a)}));
    if (kind != Expression::Kind::square_root) {
      added.push_back(json_of(b));
    }
  }
  for (const auto& [dtype, shape, tensor] : blueprint.buffers) {
    root["buffers"].push_back(Json::array({to_string(dtype), json_of(shape), tensor}));
  }
  for (const SymbolicCall& call : blueprint.calls) {
    root["calls"].push_back(json_of(call));
  }
  for (const auto& [key, sum] : checksums) {
    root["tensors"].push_back(Json::array({key, sum}));
  }
  root["inputs"] = blueprint.inputs;
  root["outputs"] = json_of(blueprint.outputs);
  root["parameters"] = json_of(blueprint.parameters);
  root["module_buffers"] = json_of(blueprint.module_buffers);
  root["complex_op"] = blueprint.complex_op;
  root["nesting"] = blueprint.nesting;
  try {
    return root.dump();
  } catch (const Json::type_error&) {
    fail<ValueError>("save: a program's names have to be UTF-8");
  }
}

Blueprint read_description(std::string_view text, Checksums& checksums) {
  check_nesting(text);
  const Json root = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (root.is_discarded()) {
    fail("its description is not valid JSON");
  }
  return DescriptionReader().read(root, checksums);
}

}  // namespace tenon::detail
