// Prints <tenon/ops.h> or docs/ops.md from the op definitions. Both are committed, so that the SDK
// needs no build, and a test holds them to what this prints.
#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cstdio>
#include <ranges>

#include "dispatch/op.hpp"

namespace tenon::detail {
namespace {

constexpr size_t kColumns = 100;

constexpr std::string_view kConventions =
    "T is the dtype of the call, and of every operand that names none; `wide` is float32 if T is a "
    "16-bit float, and otherwise T. Integers wrap around. 16-bit floats are computed and "
    "accumulated in float32 or wider, and rounded once, to nearest even. "
    "NaN, infinities, signed zeros and subnormals are as in IEEE 754 and <math.h>. `dim` is never "
    "negative.";

std::string upper(std::string_view text) {
  std::string result(text);
  std::ranges::transform(result, result.begin(), [](char c) { return std::toupper(c); });
  return result;
}

/// `text` in lines that start with `first`, and then with `rest`. Room is left to close a comment.
std::string wrapped(std::string_view text, std::string_view first, std::string_view rest) {
  std::string result(first);
  size_t line_start = 0;
  for (const auto word : std::views::split(text, ' ')) {
    if (result.size() - line_start + 1 + word.size() + 3 > kColumns) {
      result += '\n';
      line_start = result.size();
      result += rest;
    }
    result.append(" ").append(word.begin(), word.end());
  }
  return result;
}

std::string dtypes_of(const Op& op) {
  switch (op.dtypes) {
    case dtypes::all:
      return "all";
    case dtypes::number:
      return "integers, floats";
    case dtypes::floating:
      return "floats";
    case dtypes::integer:
      return "integers";
    case dtypes::bits:
      return "bool, integers";
    default:
      return dtype_names(op.dtypes);
  }
}

std::string facts_of(const Op& op) {
  std::string facts = fmt::format("T: {}.", dtypes_of(op));
  if (op.family == Family::elementwise) {
    facts += op.inputs.empty() ? " Elementwise." : " Elementwise. In place.";
  } else if (op.in_place_inputs != 0) {
    facts +=
        fmt::format(" In place, on `{}`.", op.inputs[std::countr_zero(op.in_place_inputs)].name);
  }
  return facts;
}

std::vector<const Op*> ops_of(OpKind kind) {
  std::vector<const Op*> ops = all_ops();
  std::erase_if(ops, [&](const Op* op) { return op->kind != kind; });
  return ops;
}

void print_declarations(OpKind kind) {
  for (const Op* op : ops_of(kind)) {
    fmt::print("\n{}\n{}\n{} */\n", wrapped(op->signature, "/*", " *    "),
               wrapped(facts_of(*op), " *", " *"), wrapped(op->doc, " *", " *"));
    fmt::print("#define TENON_OP_{} {}\n", upper(op->name), op->id);
    for (size_t i = 0; i < op->attrs.size(); ++i) {
      fmt::print("#define TENON_{}_{} {}\n", upper(op->name), upper(op->attrs[i].name), i);
    }
  }
}

void print_header() {
  fmt::print(
      R"(/* The ops that a plugin can have kernels for. Generated from their definitions by describe_ops.
 *
 * A signature lists the inputs; then the attributes; then the outputs, each in the order of a
 * TenonCall's arrays. `name?` may be NULL. TENON_<OP>_<NAME> is an attribute's position. `ints`
 * is a TENON_ATTR_INTS; `float` a TENON_ATTR_FLOAT; `int`, `bool`, `combiner` and `bits`, which
 * uses all 64, a TENON_ATTR_INT; `scalar` either, as its op says. A `combiner` is one of
 * TENON_COMBINE_*. An operand that is `any` has a dtype of its own.
 *
{}
 *
 * An op's number, operands, attributes and meaning never change.
 */
#ifndef TENON_OPS_H
#define TENON_OPS_H

)",
      wrapped(kConventions, " *", " *"));
  for (size_t i = 0; i < kCombinerNames.size(); ++i) {
    fmt::print("#define TENON_COMBINE_{} {}\n", upper(kCombinerNames[i]), i);
  }
  fmt::print(
      "\n/* ---- Primitives: with all of them, only optional ops leave the device ---- */\n");
  print_declarations(OpKind::primitive);
  fmt::print("\n/* ---- Fused ops: without a kernel, they are decomposed on the device ---- */\n");
  print_declarations(OpKind::fused);
  fmt::print("\n/* ---- Optional ops: without a kernel, they run on the host ---- */\n");
  print_declarations(OpKind::optional);
  fmt::print("\n#endif /* TENON_OPS_H */\n");
}

/// A table's cell ends at a bar, and Markdown reads stars and angle brackets.
std::string cell(std::string_view text) {
  std::string result;
  for (const char c : text) {
    result += std::string_view("|*<").find(c) != std::string_view::npos ? "\\" : "";
    result += c;
  }
  return result;
}

void print_table(OpKind kind) {
  fmt::print("| Op | T | Autocast | Result |\n|---|---|---|---|\n");
  for (const Op* op : ops_of(kind)) {
    fmt::print("| `{}` | {} | {} | {} |\n", op->signature, dtypes_of(*op),
               op->autocast == AutocastClass::none ? "" : to_string(op->autocast), cell(op->doc));
  }
}

void print_reference() {
  fmt::print(R"(# Ops

Generated from the op definitions by `./dev generate`. These are the ops that plugins see. The
[functions](functions.md) that programs call are built from them.

{}

## Primitives

With kernels for these {}, every op but the optional ones stays on the device.

)",
             cell(kConventions), ops_of(OpKind::primitive).size());
  print_table(OpKind::primitive);
  fmt::print("\n## Fused ops\n\nWithout a kernel, the op is decomposed on the device.\n\n");
  print_table(OpKind::fused);
  fmt::print("\n## Optional ops\n\nWithout a kernel, the op runs on the host.\n\n");
  print_table(OpKind::optional);
}

}  // namespace
}  // namespace tenon::detail

int main(int argc, char** argv) try {
  const std::string_view what = argc == 2 ? argv[1] : "";
  if (what == "header") {
    tenon::detail::print_header();
  } else if (what == "reference") {
    tenon::detail::print_reference();
  } else {
    std::fputs("usage: describe_ops header|reference\n", stderr);
    return 2;
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
