#include "ops/skeleton.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <vector>

namespace tenon::cli {
namespace {

using detail::Family;
using detail::Op;
using detail::TensorParameter;
using Lines = std::vector<std::string>;

std::string upper(std::string_view text) {
  std::string result(text);
  std::ranges::transform(result, result.begin(), [](char c) { return std::toupper(c); });
  return result;
}

/// C has no templates, so its skeleton is for one dtype.
DType only_dtype(const Op& op) {
  for (const DType usual : {kFloat32, kInt32}) {
    if (detail::contains(op.dtypes, usual)) {
      return usual;
    }
  }
  return *std::ranges::find_if(detail::kAllDTypes,
                               [&](DType d) { return detail::contains(op.dtypes, d); });
}

std::string dtype_set(TenonDTypes dtypes) {
  const std::pair<TenonDTypes, const char*> groups[] = {
      {TENON_DTYPES_ALL, "TENON_DTYPES_ALL"},
      {TENON_DTYPES_INTEGER, "TENON_DTYPES_INTEGER"},
      {TENON_DTYPES_FLOAT, "TENON_DTYPES_FLOAT"}};
  Lines terms;
  for (const auto& [group, name] : groups) {
    if ((dtypes & group) == group) {
      terms.emplace_back(name);
      dtypes &= ~group;
    }
  }
  for (const DType dtype : detail::kAllDTypes) {
    if (detail::contains(dtypes, dtype)) {
      terms.push_back(fmt::format("TENON_DTYPE(TENON_{})", upper(to_string(dtype))));
    }
  }
  return fmt::to_string(fmt::join(terms, " | "));
}

/// For the dtypes that a signature names, and those of only_dtype().
std::string type_of(DType dtype, Language language) {
  if (dtype == kBool) {
    return language == Language::c ? "uint8_t" : "sdk::Bool";
  }
  return dtype == kFloat32 ? "float" : fmt::format("{}_t", to_string(dtype));
}

bool is_one_formula(const Op& op) {
  return op.family == Family::elementwise && op.outputs.size() == 1 && op.attrs.empty() &&
         op.inputs.size() <= 2 && std::ranges::none_of(op.inputs, &TensorParameter::any_dtype);
}

std::string position_of(const Op& op, const detail::AttrParameter& attr) {
  return fmt::format("TENON_{}_{}", upper(op.name), upper(attr.name));
}

std::string note_on(const detail::AttrParameter& attr, Language language) {
  if (attr.type != "combiner") {
    return "";
  }
  return language == Language::c ? " /* TENON_COMBINE_SUM and so on */" : "  // for sdk::combine";
}

Lines c_declarations(const Op& op) {
  Lines lines;
  const auto type = [&](const TensorParameter& operand) {
    return type_of(operand.dtype_in(only_dtype(op)), Language::c);
  };
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    const std::string data = fmt::format("tenon_data(call->inputs[{}])", i);
    lines.push_back(fmt::format(
        "const {}* {} = {};", type(op.inputs[i]), op.inputs[i].name,
        op.inputs[i].optional ? fmt::format("call->inputs[{}] ? {} : NULL", i, data) : data));
  }
  for (size_t i = 0; i < op.outputs.size(); ++i) {
    lines.push_back(fmt::format("{}* {} = tenon_data(call->outputs[{}]);", type(op.outputs[i]),
                                op.outputs[i].name, i));
  }
  for (const detail::AttrParameter& attr : op.attrs) {
    const bool real = attr.type == "float" || attr.type == "scalar";
    const bool list = attr.type == "ints";
    const char* integer = attr.type == "bits" ? "uint64_t" : list ? "int64_t*" : "int64_t";
    lines.push_back(fmt::format("const {} {} = call->attrs[{}].as.{};{}", real ? "double" : integer,
                                attr.name, position_of(op, attr),
                                real   ? "f"
                                : list ? "ints"
                                       : "i",
                                note_on(attr, Language::c)));
  }
  return lines;
}

Lines cpp_declarations(const Op& op) {
  Lines lines;
  const auto type = [](const TensorParameter& operand) {
    const std::string open = operand.wide ? "sdk::Wide<T>" : "T";
    return operand.dtype ? type_of(*operand.dtype, Language::cpp) : open;
  };
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    const TensorParameter& input = op.inputs[i];
    const std::string array = fmt::format("args.input<{}>({})", type(input), i);
    if (input.any_dtype) {
      lines.push_back(fmt::format("const sdk::View {0} = args.input_view({1});  // of {0}.dtype",
                                  input.name, i));
    } else if (input.optional) {
      lines.push_back(fmt::format("const auto* {} = args.has_input({}) ? {}.data() : nullptr;",
                                  input.name, i, array));
    } else {
      lines.push_back(fmt::format("const auto {} = {};", input.name, array));
    }
  }
  for (size_t i = 0; i < op.outputs.size(); ++i) {
    lines.push_back(fmt::format("const auto {} = args.output<{}>({});", op.outputs[i].name,
                                type(op.outputs[i]), i));
  }
  for (const detail::AttrParameter& attr : op.attrs) {
    const char* reader = attr.type == "ints"     ? "list"
                         : attr.type == "float"  ? "attr<double>"
                         : attr.type == "scalar" ? "attr<T>"
                         : attr.type == "bool"   ? "attr<bool>"
                         : attr.type == "bits"   ? "attr<uint64_t>"
                                                 : "attr<int>";
    lines.push_back(fmt::format("const auto {} = args.{}({});{}", attr.name, reader,
                                position_of(op, attr), note_on(attr, Language::cpp)));
  }
  return lines;
}

/// The sizes that the op's family loops over, and where an element is.
Lines geometry(const Op& op, Language language) {
  const bool c = language == Language::c;
  const auto comment = [&](const std::string& text) {
    return c ? "/* " + text + " */" : "// " + text;
  };
  const auto rank = [&](size_t input) {
    return c ? fmt::format("call->inputs[{}]->dl.ndim", input)
             : fmt::format("{}.rank()", op.inputs[input].name);
  };
  const auto size = [&](size_t input, const std::string& dim) {
    const std::string from_start = dim[0] == '-' ? rank(input) + " - " + dim.substr(1) : dim;
    return c ? fmt::format("call->inputs[{}]->dl.shape[{}]", input, from_start)
             : fmt::format("{}.size({})", op.inputs[input].name, dim);
  };
  const std::string_view out = op.outputs[0].name;
  const std::string count = c ? "tenon_numel(call->outputs[0])" : fmt::format("{}.numel()", out);
  switch (op.family) {
    case Family::along_dim:
      return {
          fmt::format("const int64_t length = {};", size(0, "dim")),
          "int64_t outer = 1;",
          "int64_t inner = 1;",
          fmt::format("for (int d = 0; d < {}; ++d) {{", rank(0)),
          fmt::format("  outer *= d < dim ? {} : 1;", size(0, "d")),
          fmt::format("  inner *= d > dim ? {} : 1;", size(0, "d")),
          "}",
          comment(fmt::format("Element j of the line (o, i) is {}[(o * length + j) * inner + i].",
                              op.inputs[0].name))};
    case Family::matrix:
      if (op.optional) {
        return {fmt::format("const int64_t m = {};", size(0, "-2")),
                fmt::format("const int64_t n = {};", size(0, "-1")),
                comment("Element (i, j) of matrix k is a[(k * m + i) * n + j].")};
      }
      return {fmt::format("const int64_t m = {};", size(0, "-2")),
              fmt::format("const int64_t k = {};", size(0, "-1")),
              fmt::format("const int64_t n = {};", size(1, "-1")),
              fmt::format("const int64_t batch = {} / (m * n);", count),
              comment(fmt::format("Element (i, j) of matrix s is {}[(s * m + i) * n + j].", out))};
    case Family::elementwise:
      return {fmt::format("const int64_t count = {};", count),
              comment(fmt::format("Write {}[i] for each i below count.", out))};
    default:
      return {comment(c ? "Each operand is row-major, and its shape is its dl.shape."
                        : "x[i] is an operand's element i in row-major order, and x(i, j) one by "
                          "its indices.")};
  }
}

std::string indented(const Lines& lines, size_t depth) {
  std::string text;
  for (const std::string& line : lines) {
    text += std::string(depth, ' ') + line + '\n';
  }
  return text;
}

}  // namespace

std::string kernel_skeleton(const Op& op, Language language) {
  const std::string failure = fmt::format("(TENON_FAILED, \"{} is not written yet\");", op.name);
  if (language == Language::c) {
    return fmt::format(
        "static TenonStatus {}_kernel(const TenonCall* call) {{\n{}{}"
        "  return call->host->fail{}\n}}\n",
        op.name, indented(c_declarations(op), 2), indented(geometry(op, language), 2), failure);
  }
  std::string opening;
  Lines body;
  if (is_one_formula(op)) {
    Lines parameters;
    for (const TensorParameter& input : op.inputs) {
      parameters.push_back(fmt::format("auto {}", input.name));
    }
    opening =
        fmt::format("sdk::elementwise<{}>(args, []({}) -> {}", dtype_set(op.dtypes),
                    fmt::join(parameters, ", "),
                    op.outputs[0].dtype ? "bool" : fmt::format("decltype({})", op.inputs[0].name));
    body = {"// Return the result. 16-bit floats arrive as float."};
  } else {
    opening =
        fmt::format("sdk::dispatch_among<{}>(args.dtype(), [&]<class T>(T)", dtype_set(op.dtypes));
    body = cpp_declarations(op);
    std::ranges::copy(geometry(op, language), std::back_inserter(body));
    body.emplace_back(
        "// Compute with sdk::widen(element), and store with sdk::convert<T>(value).");
  }
  body.push_back("throw sdk::Failure" + failure);
  return fmt::format("void {}_kernel(const sdk::Arguments& args) {{\n  {} {{\n{}  }});\n}}\n",
                     op.name, opening, indented(body, 4));
}

std::string entry_skeleton(const Op& op, Language language) {
  const bool c = language == Language::c;
  return fmt::format(
      "    {{TENON_KERNEL(TENON_OP_{}, {}, {}),\n     .layout = {}}},\n", upper(op.name),
      dtype_set(c ? detail::set_of(only_dtype(op)) : op.dtypes),
      c ? fmt::format("{}_kernel", op.name) : fmt::format("launch<{}_kernel>", op.name),
      !c && is_one_formula(op)
          ? "TENON_LAYOUT_STRIDED, .flags = TENON_KERNEL_IN_PLACE | TENON_KERNEL_SCALARS"
          : "TENON_LAYOUT_CONTIGUOUS");
}

}  // namespace tenon::cli
