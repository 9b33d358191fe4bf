// Sweeps the elementary functions over every exponent, against libm in long double, and the
// conversions over every 16-bit float. Conformance samples far fewer values, with looser bounds.
// Each runs through the op's own kernel, and through a fused one.
#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <limits>
#include <random>
#include <utility>

#include "fused_host.hpp"

namespace tenon_cpu::test {
namespace {

template <class T>
Operand operand(const std::vector<T>& values) {
  return {sizeof(T) == 4 ? TENON_FLOAT32 : TENON_FLOAT64, {std::ssize(values)}, values.data()};
}

enum class Form { eager, fused };
constexpr Form forms[] = {Form::eager, Form::fused};

std::ostream& operator<<(std::ostream& stream, Form form) {
  return stream << (form == Form::eager ? "eager " : "fused ");
}

// An elementwise op on lines. The last is the output.
void run(Form form, uint32_t op, const std::vector<Operand>& operands) {
  if (form == Form::eager) {
    Kernel(op, operands).run();
    return;
  }
  std::vector<uint32_t> dtypes;
  std::vector<const void*> addresses;
  for (const Operand& each : operands) {
    dtypes.push_back(each.dtype);
    addresses.push_back(each.data);
  }
  Steps steps({dtypes.begin(), dtypes.end() - 1}, {dtypes.back()});
  steps.loop(operands[0].shape[0], parallel | vector);
  std::vector<int> args;
  for (uint32_t i = 0; i + 1 < operands.size(); ++i) {
    args.push_back(steps.load(i, {1}));
  }
  const int result = op == TENON_OP_COPY ? steps.cast(args[0], dtypes[1]) : steps.apply(op, args);
  steps.store(args.size(), result, {1});
  Compiled(steps).run(addresses);
}

// The special values, the edges of overflow and underflow, and three kinds of random number.
template <class T>
std::vector<T> sweep(uint64_t seed) {
  using Limits = std::numeric_limits<T>;
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  std::vector<T> values;
  for (const T edge : {T(0), T(0.5), T(1), T(2), T(3), Limits::min(), Limits::max(),
                       Limits::infinity(), Limits::quiet_NaN(), std::log(Limits::max()),
                       std::log(Limits::min()), std::log(Limits::denorm_min())}) {
    for (const T x : {edge, std::nextafter(edge, T(0)), std::nextafter(edge, Limits::infinity())}) {
      values.insert(values.end(), {x, -x});
    }
  }
  // Every pair of those, when two sweeps with different seeds are the operands of one op.
  const std::vector<T> edges = std::exchange(values, {});
  for (size_t i = 0; i < edges.size() * edges.size(); ++i) {
    values.push_back(edges[seed % 2 ? i / edges.size() : i % edges.size()]);
  }
  std::mt19937_64 random(seed);
  constexpr int count = 20'000;
  for (int i = 0; i < count; ++i) {
    const T x = std::bit_cast<T>(static_cast<Bits>(random()));
    values.push_back(std::isnan(x) ? T(1) : x);
  }
  for (const T bound : {T(4), T(32), T(160), -std::log(Limits::denorm_min())}) {
    for (int i = 0; i < count; ++i) {
      values.push_back(
          std::uniform_real_distribution<T>(i < count / 2 ? 0 : -bound, bound)(random));
    }
  }
  return values;
}

// Infinite for a wrong NaN, infinity or sign of zero.
template <class T>
double ulps_between(T actual, long double exact) {
  using Limits = std::numeric_limits<T>;
  if (std::isnan(exact) || std::isnan(actual)) {
    return std::isnan(exact) == std::isnan(actual) ? 0 : INFINITY;
  }
  if (std::signbit(actual) != std::signbit(exact)) {
    return INFINITY;
  }
  if (std::isinf(static_cast<T>(exact)) && std::isinf(actual)) {
    return 0;
  }
  const int exponent = std::max(std::ilogb(exact), Limits::min_exponent - 1);
  return std::isinf(exact) ? INFINITY
                           : std::ldexp(std::abs(actual - exact), Limits::digits - 1 - exponent);
}

struct Function {
  const char* name;
  uint32_t op;
  double max_ulps;
  long double (*unary)(long double);
  long double (*binary)(long double, long double);
};

template <class T>
void expect_accurate(const Function& function) {
  const std::vector<T> a = sweep<T>(1);
  const std::vector<T> b = sweep<T>(2);
  std::vector<long double> exact(a.size());
  for (size_t i = 0; i < a.size(); ++i) {
    exact[i] = function.unary ? function.unary(a[i]) : function.binary(a[i], b[i]);
  }
  for (const Form form : forms) {
    std::vector<T> out(a.size());
    run(form, function.op,
        function.unary ? std::vector{operand(a), operand(out)}
                       : std::vector{operand(a), operand(b), operand(out)});
    double worst = 0;
    size_t at = 0;
    for (size_t i = 0; i < a.size(); ++i) {
      if (const double error = ulps_between(out[i], exact[i]); error > worst) {
        worst = error;
        at = i;
      }
    }
    EXPECT_LE(worst, function.max_ulps)
        << form << function.name << " of " << testing::PrintToString(a[at]) << " (and " << b[at]
        << ") gave " << out[at];
  }
}

class Accuracy : public testing::TestWithParam<Function> {};

TEST_P(Accuracy, HoldsInFloat32) { expect_accurate<float>(GetParam()); }
TEST_P(Accuracy, HoldsInFloat64) { expect_accurate<double>(GetParam()); }

const Function functions[] = {
    {"floor", TENON_OP_FLOOR, 0, floorl},
    {"round", TENON_OP_ROUND, 0, nearbyintl},
    {"exp", TENON_OP_EXP, 2, expl},
    {"expm1", TENON_OP_EXPM1, 2, expm1l},
    {"log", TENON_OP_LOG, 2, logl},
    {"log1p", TENON_OP_LOG1P, 2, log1pl},
    {"sin", TENON_OP_SIN, 2, sinl},
    {"cos", TENON_OP_COS, 2, cosl},
    {"tanh", TENON_OP_TANH, 2, tanhl},
    {"erf", TENON_OP_ERF, 2, erfl},
    {"erfc", TENON_OP_ERFC, 2, erfcl},
    {"sigmoid", TENON_OP_SIGMOID, 3, [](long double x) { return 1 / (1 + expl(-x)); }},
    {"pow", TENON_OP_POW, 2, nullptr, powl},
    {"atan2", TENON_OP_ATAN2, 2, nullptr, atan2l},
};

INSTANTIATE_TEST_SUITE_P(Cpu, Accuracy, testing::ValuesIn(functions),
                         [](const auto& test) { return test.param.name; });

template <class T>
void expect_accurate_powers() {
  const std::vector<T> x = sweep<T>(1);
  const double exponents[] = {1, 2, 3, 4, -1, -2, 0.5, -0.5};
  const uint32_t dtype = operand(x).dtype;
  Steps steps({dtype}, {dtype});
  steps.loop(std::ssize(x), parallel | vector);
  const int base = steps.load(0, {1});
  for (int64_t e = 0; e < std::ssize(exponents); ++e) {
    const int power = steps.apply(TENON_OP_POW, {base, steps.constant(dtype, exponents[e])});
    steps.store(1, power, {1}, e * std::ssize(x));
  }
  std::vector<T> out(x.size() * std::size(exponents));
  Compiled(steps).run({x.data(), out.data()});
  for (size_t i = 0; i < out.size(); i += 7) {
    const T at = x[i % x.size()];
    const double exponent = exponents[i / x.size()];
    ASSERT_LE(ulps_between(out[i], powl(at, exponent)), 3) << at << " to the " << exponent;
  }
}

TEST(Powers, WithCommonConstantExponentsHoldInFloat32) { expect_accurate_powers<float>(); }
TEST(Powers, WithCommonConstantExponentsHoldInFloat64) { expect_accurate_powers<double>(); }

TEST(Functions, GiveAnElementTheSameBitsWhateverItsNeighbours) {
  for (const uint32_t op :
       {TENON_OP_LOG, TENON_OP_LOG1P, TENON_OP_SIN, TENON_OP_COS, TENON_OP_GELU}) {
    std::vector<float> x(4096);
    for (size_t i = 0; i < x.size(); ++i) {
      x[i] = static_cast<float>(i + 1) / 1100;
    }
    std::vector<float> alone(x.size());
    std::vector<float> beside_infinity(x.size());
    Kernel(op, {operand(x), operand(alone)}).run();
    for (size_t i = 0; i < x.size(); i += 4) {
      x[i] = INFINITY;
    }
    Kernel(op, {operand(x), operand(beside_infinity)}).run();
    for (size_t i = 0; i < x.size(); ++i) {
      ASSERT_TRUE(i % 4 == 0 || alone[i] == beside_infinity[i]) << "op " << op << " of " << x[i];
    }
  }
}

TEST(Gelu, KeepsItsRelativeAccuracyInTheNegativeTail) {
  // Multiples of 1/64, whose squares are exact.
  std::vector<float> x(24 * 64);
  for (size_t i = 0; i < x.size(); ++i) {
    x[i] = static_cast<float>(i) / 64 - 12;
  }
  std::vector<float> out(x.size());
  for (const Form form : forms) {
    run(form, TENON_OP_GELU, {operand(x), operand(out)});
    for (size_t i = 0; i < x.size(); ++i) {
      ASSERT_LE(ulps_between(out[i], x[i] * erfcl(-x[i] / sqrtl(2)) / 2), 12) << form << x[i];
    }
  }
}

// Halfway between neighbours goes to the even one, and anything nearer to one goes there.
void expect_nearest_even(uint16_t dtype, int mantissa_bits, int bias) {
  const auto value = [&](int bits) {
    const int exponent = bits >> mantissa_bits;
    const int mantissa = (bits & ((1 << mantissa_bits) - 1)) + ((exponent > 0) << mantissa_bits);
    return std::ldexp(mantissa, std::max(exponent, 1) - bias - mantissa_bits);
  };
  std::vector<float> inputs;
  std::vector<uint16_t> expected;
  for (int bits = 0; bits < (2 * bias + 1) << mantissa_bits; ++bits) {
    const auto middle = static_cast<float>((value(bits) + value(bits + 1)) / 2);
    inputs.insert(inputs.end(), {static_cast<float>(value(bits)), std::nextafter(middle, 0.0f),
                                 middle, std::nextafter(middle, INFINITY)});
    for (const int step : {0, 0, bits % 2, 1}) {
      expected.push_back(bits + step);
    }
  }
  for (const Form form : forms) {
    SCOPED_TRACE(testing::Message() << form);
    std::vector<uint16_t> narrow(inputs.size());
    std::vector<float> wide(inputs.size());
    const Operand halves{dtype, {std::ssize(narrow)}, narrow.data()};
    run(form, TENON_OP_COPY, {operand(inputs), halves});
    run(form, TENON_OP_COPY, {halves, operand(wide)});
    for (size_t i = 0; i < inputs.size(); ++i) {
      ASSERT_EQ(narrow[i], expected[i]) << "from " << inputs[i];
      ASSERT_TRUE(i % 4 != 0 || wide[i] == inputs[i]) << inputs[i] << " came back as " << wide[i];
    }
    EXPECT_EQ(wide.back(), INFINITY);
  }
}

TEST(Conversion, Float16RoundsToNearestEven) { expect_nearest_even(TENON_FLOAT16, 10, 15); }
TEST(Conversion, BFloat16RoundsToNearestEven) { expect_nearest_even(TENON_BFLOAT16, 7, 127); }

TEST(Sum, OfMillionsOfElementsStaysWithinAFewUlps) {
  constexpr int64_t length = 1 << 21;
  for (const int64_t width : {1, 3}) {
    const std::vector<float> x(length * width, 0.1f);
    std::vector<float> sums(width);
    Kernel(TENON_OP_REDUCE,
           {{TENON_FLOAT32, {length, width}, x.data()}, {TENON_FLOAT32, {1, width}, sums.data()}},
           {{TENON_ATTR_INT, 0, {0}}, {TENON_ATTR_INT, 0, {TENON_COMBINE_SUM}}})
        .run();
    EXPECT_LE(ulps_between(sums.back(), 0.1f * length), 8);
  }
}

}  // namespace
}  // namespace tenon_cpu::test
