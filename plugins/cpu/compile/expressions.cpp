#include "compile/expressions.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>

#include "base/dtypes.hpp"
#include "compile/routines.hpp"
#include "compile/text.hpp"

namespace tenon_cpu {
namespace {

constexpr TenonDTypes singles = TENON_DTYPE(TENON_FLOAT32);
constexpr TenonDTypes reals = singles | doubles;
constexpr TenonDTypes bits = booleans | integers;

struct Function {
  uint32_t op;
  std::string_view name;
  TenonDTypes written_out;  // in the prelude
  int instructions;
  TenonDTypes called = 0;  // in routines.cpp
  std::string_view for_bool = name;
};

constexpr Function functions[] = {
    {TENON_OP_COPY, "", all_dtypes, 1},
    {TENON_OP_ADD, "add", bits | reals, 1, 0, "or"},
    {TENON_OP_SUB, "sub", integers | reals, 1},
    {TENON_OP_MUL, "mul", bits | reals, 1, 0, "and"},
    {TENON_OP_DIV, "div", reals, 6},
    {TENON_OP_MAXIMUM, "maximum", bits | reals, 3, 0, "or"},
    {TENON_OP_MINIMUM, "minimum", bits | reals, 3, 0, "and"},
    {TENON_OP_EQ, "eq", bits | reals, 1},
    {TENON_OP_LT, "lt", bits | reals, 1},
    {TENON_OP_WHERE, "where", bits | reals, 2},
    {TENON_OP_BITWISE_AND, "and", bits, 1},
    {TENON_OP_BITWISE_OR, "or", bits, 1},
    {TENON_OP_BITWISE_XOR, "xor", bits, 1},
    {TENON_OP_SHIFT_LEFT, "shift_left", integers, 3},
    {TENON_OP_SHIFT_RIGHT, "shift_right", integers, 3},
    {TENON_OP_NEG, "neg", integers | reals, 1},
    {TENON_OP_ABS, "abs", integers | reals, 1},
    {TENON_OP_RELU, "relu", integers | reals, 1},
    {TENON_OP_RELU_BACKWARD, "relu_backward", reals, 2},
    {TENON_OP_FLOOR, "floor", reals, 10},
    {TENON_OP_ROUND, "round", reals, 7},
    {TENON_OP_SQRT, "sqrt", reals, 8},
    {TENON_OP_EXP, "exp", singles, 16, doubles},
    {TENON_OP_LOG, "log", singles, 28, doubles},
    {TENON_OP_TANH, "tanh", singles, 32, doubles},
    {TENON_OP_ERF, "erf", singles, 24, doubles},
    {TENON_OP_SIGMOID, "sigmoid", singles, 26, doubles},
    {TENON_OP_SILU, "silu", singles, 27},
    {TENON_OP_SILU_BACKWARD, "silu_backward", singles, 30},
    {TENON_OP_GELU, "gelu", singles, 40},
    {TENON_OP_GELU_BACKWARD, "gelu_backward", singles, 42},
    {TENON_OP_GELU_TANH, "gelu_tanh", singles, 30},
    {TENON_OP_GELU_TANH_BACKWARD, "gelu_tanh_backward", singles, 36},
    {TENON_OP_EXPM1, "", 0, 100, reals},
    {TENON_OP_LOG1P, "", 0, 50, reals},
    {TENON_OP_SIN, "", 0, 40, reals},
    {TENON_OP_COS, "", 0, 40, reals},
    {TENON_OP_ERFC, "", 0, 200, reals},
    {TENON_OP_POW, "", 0, 150, reals},
    {TENON_OP_ATAN2, "", 0, 200, reals},
    {TENON_OP_FMOD, "", 0, 400, reals},
};

const Function* function_of(uint32_t op) {
  const Function* found = std::ranges::find(functions, op, &Function::op);
  return found == std::end(functions) ? nullptr : found;
}

bool is_in(TenonDTypes set, uint32_t dtype) {
  return dtype < dtype_count && (set & TENON_DTYPE(dtype)) != 0;
}

std::string call(uint32_t op, uint32_t dtype, const std::string& args) {
  const Function& function = *function_of(op);
  return join(dtype == TENON_BOOL ? function.for_bool : function.name, "_", value_type(dtype), "(",
              args, ")");
}

std::string splat(uint32_t dtype, std::string_view scalar) {
  return join("splat_", value_type(dtype), "(", scalar, ")");
}

std::string conversion(uint32_t from, uint32_t to, const std::string& x) {
  if (from == to) {
    return x;
  }
  if (from == TENON_FLOAT16) {
    return join("widen_float16(", x, ")");
  }
  if (to == TENON_FLOAT16 || to == TENON_BFLOAT16) {
    return join(to == TENON_FLOAT16 ? "narrow_float16(" : "round_to_bfloat16(", x, ")");
  }
  if (to == TENON_BOOL) {
    return "~" + call(TENON_OP_EQ, from, x + ", " + splat(from, "0"));
  }
  if (from == TENON_BOOL) {
    return call(TENON_OP_WHERE, to, join(x, ", ", splat(to, "1"), ", ", splat(to, "0")));
  }
  return wrapped(to, value_type(from) == value_type(to)
                         ? x
                         : join(value_type(from), "_to_", value_type(to), "(", x, ")"));
}

// The common exponents need no logarithm. Each of these is within 3 roundings of the power.
std::optional<std::string> simple_power(const TenonFusedKernel& kernel, const TenonStep& step,
                                        const std::string& x) {
  if (step.op != TENON_OP_POW || kernel.steps[step.args[1]]->kind != TENON_STEP_CONSTANT) {
    return std::nullopt;
  }
  const double exponent = kernel.steps[step.args[1]]->value.as.f;
  const auto times = [&](const std::string& a, const std::string& b) {
    return call(TENON_OP_MUL, step.dtype, a + ", " + b);
  };
  const auto inverse = [&](const std::string& a) {
    return call(TENON_OP_DIV, step.dtype, splat(step.dtype, "1") + ", " + a);
  };
  const std::string root = join("root_", value_type(step.dtype), "(", x, ")");
  const std::pair<double, std::string> forms[] = {{1, x},
                                                  {2, times(x, x)},
                                                  {3, times(times(x, x), x)},
                                                  {4, times(times(x, x), times(x, x))},
                                                  {-1, inverse(x)},
                                                  {-2, times(inverse(x), inverse(x))},
                                                  {0.5, root},
                                                  {-0.5, inverse(root)}};
  for (const auto& [known, form] : forms) {
    if (known == exponent) {
      return form;
    }
  }
  return std::nullopt;
}

// The op's T.
uint32_t dtype_of_call(const TenonFusedKernel& kernel, const TenonStep& step) {
  return kernel.steps[step.args[step.op == TENON_OP_WHERE ? 1 : 0]]->dtype;
}

uint32_t op_of(uint32_t combiner) {
  constexpr uint32_t ops[] = {TENON_OP_ADD, TENON_OP_MUL, TENON_OP_MAXIMUM, TENON_OP_MINIMUM};
  return ops[combiner];
}

}  // namespace

bool can_apply(uint32_t op, uint32_t dtype) {
  const Function* function = function_of(op);
  return function != nullptr && is_in(function->written_out | function->called, dtype);
}

std::string_view value_type(uint32_t dtype) {
  constexpr std::string_view types[dtype_count] = {"i32", "i32", "i32", "i32", "i32",
                                                   "i64", "x16", "f32", "f32", "f64"};
  return types[dtype];
}

std::string_view memory_type(uint32_t dtype) {
  return size_of(dtype) == 1 ? "x8" : size_of(dtype) == 2 ? "x16" : value_type(dtype);
}

std::string_view element_type(uint32_t dtype) {
  if (size_of(dtype) < 4) {
    return size_of(dtype) == 1 ? "unsigned char" : "unsigned short";
  }
  if (is_in(integers, dtype)) {
    return size_of(dtype) == 4 ? "int" : "long";
  }
  return size_of(dtype) == 4 ? "float" : "double";
}

std::string from_memory(uint32_t dtype, const std::string& loaded) {
  if (memory_type(dtype) == value_type(dtype)) {
    return loaded;
  }
  if (dtype == TENON_BFLOAT16) {
    return join("unpack_bfloat16(", loaded, ")");
  }
  const std::string extended = join(memory_type(dtype), "_to_i32(", loaded, ")");
  if (dtype == TENON_BOOL) {
    return extended + " != 0";
  }
  return dtype == TENON_UINT8 ? extended : wrapped(dtype, extended);
}

std::string to_memory(uint32_t dtype, const std::string& value) {
  if (memory_type(dtype) == value_type(dtype)) {
    return value;
  }
  if (dtype == TENON_BFLOAT16) {
    return join("pack_bfloat16(", value, ")");
  }
  return join("i32_to_", memory_type(dtype), "(", value, dtype == TENON_BOOL ? " & 1)" : ")");
}

std::string literal(double value) {
  const std::string sign = std::signbit(value) ? "-" : "";
  if (!std::isfinite(value)) {
    return sign + (std::isnan(value) ? "__builtin_nan(\"\")" : "__builtin_inf()");
  }
  char digits[32];
  char* end = std::to_chars(digits, std::end(digits), std::abs(value), std::chars_format::hex).ptr;
  return sign + "0x" + std::string(digits, end);
}

std::string constant(uint32_t dtype, const TenonAttr& value) {
  if (is_in(floats, dtype)) {
    return splat(dtype, literal(value.as.f));
  }
  if (dtype == TENON_BOOL) {
    return splat(dtype, value.as.i != 0 ? "-1" : "0");
  }
  return splat(dtype, value.as.i == INT64_MIN ? "1ul << 63" : std::to_string(value.as.i));
}

std::string application(const TenonFusedKernel& kernel, const TenonStep& step,
                        const std::array<std::string, 3>& args) {
  const uint32_t dtype = dtype_of_call(kernel, step);
  if (step.op == TENON_OP_COPY) {
    return conversion(dtype, step.dtype, args[0]);
  }
  if (const auto power = simple_power(kernel, step, args[0])) {
    return *power;
  }
  if (is_in(function_of(step.op)->called, dtype)) {
    return join("call_", value_type(dtype), "(routines[", routine_index(step.op, dtype), "], ",
                args[0], ", ", args[args[1].empty() ? 0 : 1], ")");
  }
  if (step.op == TENON_OP_LT && dtype == TENON_BOOL) {  // true is -1
    return call(step.op, dtype, args[1] + ", " + args[0]);
  }
  std::string list = args[0];
  for (size_t i = 1; i < args.size() && !args[i].empty(); ++i) {
    list += ", " + args[i];
  }
  const bool may_overflow = step.op == TENON_OP_ADD || step.op == TENON_OP_SUB ||
                            step.op == TENON_OP_MUL || step.op == TENON_OP_NEG ||
                            step.op == TENON_OP_ABS || step.op == TENON_OP_SHIFT_LEFT;
  return may_overflow ? wrapped(dtype, call(step.op, dtype, list)) : call(step.op, dtype, list);
}

int instructions_of(const TenonFusedKernel& kernel, const TenonStep& step) {
  const int each = simple_power(kernel, step, "") ? 3 : function_of(step.op)->instructions;
  return size_of(dtype_of_call(kernel, step)) == 8 ? 2 * each : each;
}

std::string identity_of(uint32_t combiner, uint32_t dtype) {
  const bool is_float = is_in(floats, dtype);
  if (dtype == TENON_BOOL) {
    return splat(dtype, function_of(op_of(combiner))->for_bool == "or" ? "0" : "-1");
  }
  if (combiner == TENON_COMBINE_SUM || combiner == TENON_COMBINE_PROD) {
    return splat(dtype, combiner == TENON_COMBINE_PROD ? "1" : is_float ? "-0.0" : "0");
  }
  const std::string greatest = is_float              ? literal(INFINITY)
                               : size_of(dtype) == 8 ? std::to_string(INT64_MAX)
                                                     : std::to_string(INT32_MAX);
  return splat(dtype, combiner == TENON_COMBINE_MIN ? greatest : (is_float ? "-" : "~") + greatest);
}

std::string combination(uint32_t combiner, uint32_t dtype, const std::string& a,
                        const std::string& b) {
  return call(op_of(combiner), dtype, a + ", " + b);
}

std::string combination_of_lanes(uint32_t combiner, uint32_t dtype, const std::string& value) {
  const Function& function = *function_of(op_of(combiner));
  return join("fold_", value_type(dtype), "(",
              dtype == TENON_BOOL ? function.for_bool : function.name, ", ", value, ")");
}

std::string wrapped(uint32_t dtype, const std::string& value) {
  const std::string_view wrap = dtype == TENON_UINT8   ? "wrap_uint8("
                                : dtype == TENON_INT8  ? "wrap_int8("
                                : dtype == TENON_INT16 ? "wrap_int16("
                                                       : "";
  return wrap.empty() ? value : join(wrap, value, ")");
}

}  // namespace tenon_cpu
