#include <cmath>

#include "../testing.hpp"
#include "dispatch/dispatch.hpp"
#include "loops/arithmetic.hpp"
#include "loops/testing.hpp"

namespace tenon::detail::loops {
namespace {

using Interpreter = NestTest;

TEST_F(Interpreter, RunsLoopsConditionsAndCombiningStores) {
  const ArrayId sum = local(1, 1000);
  nest.body = {loop(i, 10,
                    {store(a, 9 - Index(i), position(3 * i)),
                     condition(i, 4, {store(sum, 0, position(i), TENON_COMBINE_SUM)})}),
               store(b, 0, at(sum, 0))};
  EXPECT_EQ(to_string(nest), R"(int64 t3[1] = 1000
for i0 < 10:
  a0[-i0 + 9] = int64(3*i0)
  if i0 < 4:
    t3[0] += int64(i0)
a1[0] = t3[0]
)");
  const auto results = results_of(nest);
  EXPECT_EQ(results[a][0], 27);
  EXPECT_EQ(results[a][8], 3);
  EXPECT_EQ(results[b][0], 1006);
}

TEST_F(Interpreter, TakesIndicesPastThirtyTwoBits) {
  constexpr int64_t kFar = int64_t{1} << 32;
  const ArrayId huge = local(4 * kFar);
  nest.body = {loop(i, 4, store(huge, kFar * i + 5, position(kFar * i))), store(a, 0, at(huge, 5)),
               store(a, 1, at(huge, 3 * kFar + 5))};
  EXPECT_EQ(results_of(nest)[a][0], 0);
  EXPECT_EQ(results_of(nest)[a][1], 3 * kFar);
}

TEST_F(Interpreter, RefusesWhatHasNoMeaning) {
  const auto run = [&] { results_of(nest); };
  nest.body = {loop(i, 101, store(a, i, number(0)))};
  EXPECT_THAT(run, throws<IndexError>("a0[100] is outside its 100 elements"));
  nest.body = {store(a, 0, at(b, -1))};
  EXPECT_THAT(run, throws<IndexError>("a1[-1] is outside"));
  nest.body = {loop(i, 2, store(a, i, number(0))), store(a, i, number(0))};
  EXPECT_THAT(run, throws("i0 is used outside its loop"));
  nest.body = {store(a, 0, constant(1.0, kFloat32))};
  EXPECT_THAT(run, throws<TypeError>("a value of float32 is stored to a0"));
  EXPECT_THAT([&] { interpret(nest, {}); }, throws("a0 needs 100 elements of int64"));

  const ArrayId t = local(2);
  nest.body = {store(t, 0, number(1)), store(a, 0, at(t, 1))};
  EXPECT_THAT(run, throws("t3[1] is read before it is written"));
  nest.body = {loop(i, 2, {condition(i, 1, {store(t, 0, number(1))}), store(a, i, at(t, 0))})};
  EXPECT_NO_THROW(run());
  nest.body[0].locals = {t};
  EXPECT_THAT(run, throws("t3[0] is read before it is written"));
  nest.body.insert(nest.body.begin(), store(t, 0, number(1)));
  EXPECT_THAT(run, throws("t3 is used outside the loop that declares it"));
}

TEST_F(Interpreter, RunsMarkedLoopsBackwards) {
  nest.body = {loop(i, 5, store(a, 0, position(i)))};
  EXPECT_EQ(results_of(nest)[a][0], 4);
  nest.body[0].parallel = true;
  EXPECT_EQ(results_of(nest)[a][0], 0);
}

TEST_F(Interpreter, PrintsASharedValueOnce) {
  Expression square = plus(at(b, i), number(1));
  square.push_back({Node::Kind::apply, kInt64, TENON_OP_MUL, {2, 2, -1}});
  nest.body = {loop(i, 2, store(a, i, square, TENON_COMBINE_MAX))};
  EXPECT_EQ(to_string(nest), "for i0 < 2:\n  let v2 = add(a1[i0], 1)\n  a0[i0] max= mul(v2, v2)\n");
}

std::vector<Scalar> probes_of(DType dtype) {
  if (is_floating_point(dtype)) {
    return {0.0, -0.0, 0.5, -1.0, 2.5, -3.25, 9.0, HUGE_VAL, -HUGE_VAL, std::nan("")};
  }
  return {0,
          1,
          -1,
          2,
          -3,
          8,
          31,
          64,
          identity_of(TENON_COMBINE_MAX, dtype),
          identity_of(TENON_COMBINE_MIN, dtype)};
}

/// The op on every pair of probes, on the `reference` plugin and here.
void compare_with_reference(const Op& op, DType dtype) {
  const std::vector<Scalar> probes = probes_of(dtype);
  const auto count = std::ssize(probes) * std::ssize(probes);
  const bool divides = op.id == TENON_OP_DIV || op.id == TENON_OP_FMOD;
  std::vector<std::array<Scalar, 3>> args(count);
  std::vector<Tensor> inputs;
  for (size_t input = 0; input < op.inputs.size(); ++input) {
    const DType type = op.inputs[input].dtype_in(dtype);
    const Tensor host = empty({count}, TensorOptions(type).device("cpu"));
    for (int64_t n = 0; n < count; ++n) {
      Scalar value = probes[input == 1 ? n / probes.size() : n % probes.size()];
      value = divides && !is_floating_point(dtype) && value.real() == 0 ? 5 : value;
      args[n][input] = rounded_to(value, type);
      store_element(value, type, static_cast<std::byte*>(host.data_ptr()) + n * element_size(type));
    }
    inputs.push_back(host.to(Device("reference")));
  }
  const Tensor result = (inputs.size() == 1   ? call(op, {inputs[0]})
                         : inputs.size() == 2 ? call(op, {inputs[0], inputs[1]})
                                              : call(op, {inputs[0], inputs[1], inputs[2]}))
                            .to(Device("cpu"));
  const DType type = result.dtype();
  for (int64_t n = 0; n < count; ++n) {
    const Scalar expected =
        load_element(type, static_cast<std::byte*>(result.data_ptr()) + n * element_size(type));
    const Scalar got = compute(op.id, type, args[n]);
    const double slack = is_floating_point(type) && op.accuracy > Accuracy::rounded
                             ? 4 * format_of(type).epsilon() * std::max(1.0, std::abs(got.real()))
                             : 0;
    const bool agrees =
        is_floating_point(type)
            ? got.real() == expected.real() ||
                  (std::isfinite(got.real()) && std::abs(got.real() - expected.real()) <= slack) ||
                  (std::isnan(got.real()) && std::isnan(expected.real()))
            : same_bits(got, expected);
    ASSERT_TRUE(agrees) << op.name << " of " << dtype << " " << show_number(args[n][0]) << ", "
                        << show_number(args[n][1]) << " is " << show_number(got) << ", not "
                        << show_number(expected);
  }
}

TEST(Arithmetic, AgreesWithTheReferencePluginOnEveryElementwiseOp) {
  int ops = 0;
  for (const Op* op : all_ops()) {
    if (op->has_kernels() && op->family == Family::elementwise && op->attrs.empty() &&
        op->id != TENON_OP_COPY) {
      ++ops;
      for (const DType dtype : kAllDTypes) {
        if (contains(op->dtypes, dtype)) {
          compare_with_reference(*op, dtype);
        }
      }
    }
  }
  EXPECT_GE(ops, 40);
}

TEST(Arithmetic, ConvertsAsCopyDoes) {
  EXPECT_EQ(compute(TENON_OP_COPY, kInt8, {-2.7}).real(), -2);
  EXPECT_EQ(compute(TENON_OP_COPY, kUInt8, {259}).real(), 3);
  EXPECT_EQ(compute(TENON_OP_COPY, kBool, {0.5}).real(), 1);
  EXPECT_EQ(compute(TENON_OP_COPY, kBFloat16, {1.007}).real(), 1.0078125);
}

TEST(Arithmetic, RefusesOtherOpsAndDivisionByZero) {
  EXPECT_THAT([] { compute(TENON_OP_MATMUL, kFloat32, {}); }, throws("not an elementwise op"));
  EXPECT_THAT([] { compute(TENON_OP_DIV, kInt32, {1, 0}); },
              throws<ZeroDivisionError>("divided by zero"));
}

}  // namespace
}  // namespace tenon::detail::loops
