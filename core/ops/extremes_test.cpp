// What PyTorch's samples do not reach: the ends of each dtype's range, and refusals.
#include "ops/queued_testing.hpp"

namespace tenon {
namespace {

TEST(Division, RoundsDownOrTowardZeroInEveryForm) {
  const Tensor a = tensor({-5, 5});
  const Tensor b = tensor({3, -3});
  EXPECT_EQ(values(floor_divide(a, b)), Values({-2, -2}));
  EXPECT_EQ(values(a.clone().div_(b, "floor")), Values({-2, -2}));
  EXPECT_EQ(values(div_out(empty({0}, kLong), a, b, "trunc")), Values({-1, -1}));
  EXPECT_EQ(values(remainder(a, b)), Values({1, -1}));
  EXPECT_EQ(true_divide(a, b).dtype(), kFloat32);
  // 1 / 0.1 rounds up to 10, but 0.1 is a little more than a tenth.
  EXPECT_EQ(floor_divide(ones({}, kDouble), 0.1).item<double>(), 9);
  EXPECT_THAT([&] { div(a, b, "up"); }, throws("the rounding mode is 'up'"));
}

TEST(Division, TakesTheLowestInteger) {
  const Tensor lowest = tensor({INT32_MIN}, kInt);
  EXPECT_EQ(floor_divide(lowest, 2).item<int64_t>(), -(1 << 30));
  EXPECT_EQ(floor_divide(lowest, -1).item<int64_t>(), INT32_MIN);
  EXPECT_EQ(remainder(lowest, 3).item<int64_t>(), 1);
  EXPECT_EQ(remainder(lowest, -1).item<int64_t>(), 0);
  EXPECT_EQ(gcd(lowest, tensor({6}, kInt)).item<int64_t>(), 2);
}

TEST(Division, OfIntegersByZeroIsAnErrorThatWritesNothing) {
  const Tensor a = tensor({7, 8});
  const Tensor b = tensor({2, 0});
  EXPECT_THROW(values(a.floor_divide_(b)), ZeroDivisionError);
  EXPECT_THROW(values(a.remainder_(0)), ZeroDivisionError);
  EXPECT_THROW(values(a.div_(b, "trunc")), ZeroDivisionError);
  if (fails_at_once()) {
    EXPECT_EQ(values(a), Values({7, 8}));
  }
}

TEST(Division, GcdFinishesForTheLargestFibonacciNumbers) {
  const Tensor a = tensor<int64_t>({4660046610375530309, 7540113804746346429});
  EXPECT_EQ(values(gcd(a, a.flip(0))), Values({1, 1}));
  EXPECT_EQ(gcd(tensor({144}, kUInt8), tensor({233}, kUInt8)).item<int64_t>(), 1);
}

TEST(Norms, NeitherOverflowNorUnderflowInTheirPowers) {
  for (const double scale : {1e20, 1e-30}) {
    const Tensor x = leaf({3 * scale, 4 * scale});
    const Tensor length = norm(x);
    length.backward();
    EXPECT_NEAR(length.item<double>() / scale, 5, 1e-6);
    EXPECT_THAT(values(x.grad()), near({0.6, 0.8}));
    EXPECT_NEAR(norm(x, 3).item<double>() / scale, std::cbrt(91), 1e-5);
    EXPECT_NEAR(hypot(x[0], x[1]).item<double>() / scale, 5, 1e-6);
  }
  EXPECT_EQ(norm(tensor({1.0F, INFINITY})).item<double>(), INFINITY);
}

TEST(Statistics, VarianceDoesNotCancel) {
  EXPECT_EQ(var(tensor({30000.0, 30001.0, 30002.0})).item<double>(), 1);
  EXPECT_EQ(full({7}, 0.1).std().item<double>(), 0);
  EXPECT_EQ(values(var(matrix(), 1)), Values({0.5, 0.5}));
}

TEST(Statistics, SumsOfExponentialsKeepTermsOfEverySize) {
  const Tensor x = tensor<double>({-INFINITY, -200, -200, 200}).requires_grad_();
  const Tensor running = logcumsumexp(x, 0);
  EXPECT_THAT(values(running.narrow(0, 1, 3)), near({-200, -199.30685, 200}, 1e-4));
  running[2].backward();
  EXPECT_THAT(values(x.grad()), near({0, 0.5, 0.5, 0}));
  EXPECT_EQ(logsumexp(x, 0).item<double>(), 200);
}

TEST(Functions, GradientsDoNotRoundANumberTo16Bits) {
  const Tensor base = leaf({1e10}, kBFloat16);
  pow(base, 2.007).backward();
  EXPECT_NEAR(base.grad().item<double>() / (2.007 * std::pow(base.item<double>(), 1.007)), 1, 0.01);
  const Tensor exponent = leaf({0.5}, kHalf);
  pow(1e5, exponent).backward();
  EXPECT_NEAR(exponent.grad().item<double>(), std::sqrt(1e5) * std::log(1e5), 4);
}

TEST(Functions, ClampDoesNotWrapItsBounds) {
  const Tensor x = tensor({5, 200}, kUInt8);
  EXPECT_EQ(values(clamp(x, -1, 300)), Values({5, 200}));
  EXPECT_THAT([&] { clamp(x, 300); }, throws("300 is out of the range of uint8"));
}

TEST(Functions, ArangeRoundsEachValueOnce) {
  EXPECT_EQ(values(arange(1e8, 1e8 + 3, 1.0, kInt64)), Values({1e8, 1e8 + 1, 1e8 + 2}));
  EXPECT_EQ(arange(-1000.0, 1.0, 0.1)[10001].item<float>(), 0.1F);
}

TEST(Functions, OutSettlesTheDTypeOfSumsAndFactories) {
  const Tensor x = full({2}, 60000, kHalf);
  EXPECT_EQ(sum_out(empty({}), x).item<double>(), 120000);
  EXPECT_EQ(prod_out(empty({}), x).item<double>(), 3.6e9);
  EXPECT_EQ(values(arange_out(empty({0}, kDouble), 0, 0.25, 0.1)), Values({0, 0.1, 0.2}));
  const Tensor sorted = empty({0});
  const Tensor order = empty({0}, kLong);
  sort_out(sorted, order, tensor({3.0, 1.0}));
  EXPECT_EQ(values(sorted), Values({1, 3}));
  EXPECT_EQ(values(order), Values({1, 0}));
}

TEST(Functions, InPlaceFormsKeepWhatBackwardReads) {
  const Tensor x = leaf({2, 3});
  const Tensor y = x * 1;
  y.addcmul_(y, x).sum().backward();
  EXPECT_EQ(values(x.grad()), Values({5, 7}));
}

TEST(Functions, RefuseBadArgumentsByName) {
  const Tensor x = matrix();
  EXPECT_THAT([&] { topk(x, 3); }, throws("topk: cannot take 3 elements"));
  EXPECT_THAT([&] { kthvalue(x, 0); }, throws("kthvalue: k is 0; expected 1 to 2"));
  EXPECT_THAT([&] { median(empty({2, 0}), 1); }, throws<IndexError>("median: dimension 1"));
  EXPECT_THAT(awaited([&] { quantile(x, 1.5); }), throws("quantile: q must be from 0 to 1"));
  EXPECT_THAT([&] { var(x.to(kInt)); }, throws<TypeError>("var does not take int32"));
  EXPECT_THAT([&] { norm(x, "max"); }, throws(R"(expected "fro", "nuc" or a number)"));
  EXPECT_THAT([&] { hypot(x, ones({3})); }, throws("hypot"));
  EXPECT_THAT([&] { masked_fill(x, x, 0); }, throws<TypeError>("the mask must be bool"));
  EXPECT_THAT([&] { searchsorted(x, ones({3, 1})); }, throws("values of the shape [3, 1]"));
  EXPECT_THAT([&] { bincount(tensor({-1})); }, throws("bincount: neither"));
  EXPECT_THAT([&] { histc(x / 0); }, throws("histc: cannot make 100 bins"));
  EXPECT_THAT([&] { linspace(0, 1, -1); }, throws("linspace: the length is -1"));
}

}  // namespace
}  // namespace tenon
