// Conformance compares backends running the same composites, so this checks the composites
// themselves, against values that are worked out by hand or are PyTorch's.
#include "ops/queued_testing.hpp"

namespace tenon {
namespace {

using ::testing::ElementsAre;
using ::testing::IsNan;

TEST(Functions, Arithmetic) {
  const Tensor x = tensor({1.0, 4.0});
  EXPECT_EQ(values(add(x, x, 3)), Values({4, 16}));
  EXPECT_EQ(values(sub(x.to(kInt), 2, 3)), Values({-5, -2}));
  EXPECT_EQ(values(tensor({1, 7}) / 2), Values({0.5, 3.5}));
  EXPECT_EQ(values(tensor({10.0, 20.0}).view({2, 1}) - x), Values({9, 6, 19, 16}));
  EXPECT_EQ(values(addcmul(x, x, x, 2)), Values({3, 36}));
  EXPECT_EQ(values(addcdiv(x, x, x * 2, 3)), Values({2.5, 5.5}));
  EXPECT_EQ(values(lerp(x, x * 5, tensor({0.25, 0.75}))), Values({2, 16}));
  EXPECT_EQ(values(rsqrt(x) + reciprocal(x) + square(x)), Values({3, 16.75}));
}

TEST(Functions, ComparisonsAndRoundingMindNaN) {
  const Tensor x = tensor({-1.5F, 0.0F, 2.5F, NAN});
  EXPECT_EQ(values(x <= 0), Values({1, 1, 0, 0}));
  EXPECT_EQ(values(x >= 0), Values({0, 1, 1, 0}));
  EXPECT_EQ(values(x > 0), Values({0, 0, 1, 0}));
  EXPECT_EQ(values(x != 0), Values({1, 0, 1, 1}));
  EXPECT_EQ(values(sign(x)), Values({-1, 0, 1, 0}));
  EXPECT_THAT(values(clamp(x, -1, 1)), ElementsAre(-1, 0, 1, IsNan()));
  EXPECT_THAT(values(ceil(x)), ElementsAre(-1, 0, 3, IsNan()));
  EXPECT_THAT(values(trunc(x)), ElementsAre(-1, 0, 2, IsNan()));
  EXPECT_EQ(values(~tensor({0, 5}, kInt8)), Values({-1, -6}));
  EXPECT_TRUE(allclose(tensor({1.0F, INFINITY}), tensor({1.000001F, INFINITY})));
  EXPECT_FALSE(allclose(tensor({1.0F}), tensor({INFINITY})) || allclose(x, x) || equal(x, x));
}

TEST(Functions, Reductions) {
  const Tensor x = arange(24.0).view({2, 3, 4});
  EXPECT_EQ(values(x.sum({0, 2})), Values({60, 92, 124}));
  EXPECT_EQ(x.sum({0, -1}, true).sizes(), IntArrayRef({1, 3, 1}));
  EXPECT_EQ(values(x.permute({2, 0, 1}).mean()), Values({11.5}));
  EXPECT_EQ(values(x.amin({1, 2})), Values({0, 12}));
  EXPECT_EQ(values(matrix().prod(0)), Values({3, 8}));
  EXPECT_EQ(values(matrix().cumsum(0) + matrix().cumprod(1)), Values({2, 4, 7, 18}));
  EXPECT_EQ(values(tensor({2048.0, 1.0, 1.0, 0.0}, kHalf).view({2, 1, 2}).sum({0, 2})),
            Values({2050}));
  EXPECT_EQ(values((x > 20).any({0, 2})), Values({0, 0, 1}));
  EXPECT_EQ(values(empty({2, 0}).all(1)), Values({1, 1}));
  EXPECT_EQ(values(empty({2, 0}).prod(1)), Values({1, 1}));
  EXPECT_THAT(values(empty({0}).mean()), ElementsAre(IsNan()));
  EXPECT_THROW(empty({0}).max(), IndexError);
}

TEST(Functions, TiesShareAMaximumsGradientEvenly) {
  const Tensor x = leaf({5, 5, 5, 1});
  x.view({2, 1, 2}).expand({2, 2, 2}).amax({0, 2})[0].backward();
  EXPECT_THAT(values(x.grad()), near({1 / 3.0, 1 / 3.0, 1 / 3.0, 0}));
}

TEST(Functions, ProductsHaveGradientsAtZero) {
  const Tensor x = leaf({2, 0, 3});
  EXPECT_EQ(values(autograd::grad({x.prod()}, {x})[0]), Values({0, 6, 0}));
  EXPECT_EQ(values(autograd::grad({x.cumprod(0).sum()}, {x})[0]), Values({1, 8, 0}));
}

TEST(Functions, OrderingAndIndexing) {
  const Tensor x = tensor({3, 1, 3, 0, 2, 0}).view({2, 3});
  EXPECT_EQ(x.argmin().item<int>(), 3);
  EXPECT_EQ(values(std::get<0>(x.min(1))), Values({1, 0}));
  EXPECT_EQ(values(std::get<1>(x.max(1))), Values({0, 1}));
  EXPECT_EQ(values(x.argsort(1, true)), Values({0, 2, 1, 1, 0, 2}));
  EXPECT_EQ(values(x.index_select(1, tensor({1, 1, 0}))), Values({1, 1, 3, 2, 2, 0}));
  EXPECT_EQ(values(x.gather(0, tensor({1, 0}).view({1, 2}))), Values({0, 1}));
  EXPECT_EQ(values(x.scatter(1, tensor({2}).view({1, 1}), 9)), Values({3, 1, 9, 0, 2, 0}));
  EXPECT_EQ(values(zeros({2}).scatter_add(0, tensor({0, 0, 0}), tensor({1.0, 2.0, 4.0}))),
            Values({7, 0}));
  EXPECT_EQ(values(x.flip({0, 1})), Values({0, 2, 0, 3, 1, 3}));
}

TEST(Functions, ProductsAndWindows) {
  const Tensor v = tensor({1.0, 2.0});
  EXPECT_EQ(matmul(v, v).sizes(), IntArrayRef());
  EXPECT_EQ(values(matmul(v, matrix().expand({2, 2, 2}))), Values({7, 10, 7, 10}));
  EXPECT_EQ(values(linear(v, matrix(), v)), Values({6, 13}));
  EXPECT_EQ(values(mm(empty({2, 0}), empty({0, 1}))), Values({0, 0}));
  const Tensor line = tensor({1.0, 2.0, 4.0, 8.0}).view({1, 4});
  EXPECT_EQ(values(conv1d(line, ones({1, 1, 2}), {}, 1, 0, 2)), Values({5, 10}));
  EXPECT_EQ(values(conv1d(matrix(), ones({2, 1, 2}), v, 1, 0, 1, 2)), Values({4, 9}));
  EXPECT_EQ(values(max_pool1d(line, 3, 2, 0, 1, true)), Values({4, 8}));
  EXPECT_THAT([&] { conv1d(line, ones({1, 1, 5})); }, throws("does not fit in the input"));
  EXPECT_THAT([&] { max_pool1d(v.view({1, 2}), 2, 1, 1, 3); }, throws("no element of the input"));
}

TEST(Functions, Losses) {
  const Tensor logits = log(tensor({1.0, 3.0, 1.0, 1.0, 9.0, 1.0})).view({3, 2});
  const Tensor target = tensor({1, 0, -100});
  const double first = std::log(4 / 3.0);
  const double second = std::log(2.0);
  EXPECT_THAT(values(cross_entropy(logits, target)), near({(first + second) / 2}));
  EXPECT_THAT(values(cross_entropy(logits, target, {}, "none")), near({first, second, 0}));
  EXPECT_THAT(values(cross_entropy(logits, target, tensor({1.0, 3.0}))),
              near({(3 * first + second) / 4}));
  EXPECT_THROW(awaited([&] { cross_entropy(logits, tensor({0, 2, 0})); })(), IndexError);
}

TEST(Functions, Ranges) {
  EXPECT_EQ(values(arange(5, 0, -2)), Values({5, 3, 1}));
  EXPECT_EQ(values(arange(1, 2, 0.25)), Values({1, 1.25, 1.5, 1.75}));
  EXPECT_EQ(arange(3, 3).numel(), 0);
  EXPECT_THAT([] { arange(0, 5, 0); }, throws("do not lead"));
  EXPECT_THAT([] { arange(1, 0, 5); }, throws("do not lead"));
}

TEST(Random, ASeedGivesTheSameNumbersOnEveryBackend) {
  manual_seed(0);
  // The low 24 bits of Philox4x32-10's published first word for a zero key and counter.
  EXPECT_EQ(rand({1}).item<double>(), (0x6627e8d5 & 0xffffff) * 0x1p-24);
  manual_seed(3);
  const Values first = values(rand({9}));
  EXPECT_NE(values(rand({9})), first);
  manual_seed(3);
  EXPECT_EQ(values(rand({9}, Device("queue"))), first);
}

TEST(Random, DistributionsHaveTheirMoments) {
  manual_seed(1);
  const int64_t n = 100'000;
  const Tensor normal = randn({n});
  EXPECT_NEAR(normal.mean().item<double>(), 0, 0.015);
  EXPECT_NEAR(normal.square().mean().item<double>(), 1, 0.02);
  EXPECT_NEAR(rand({n}, kDouble).mean().item<double>(), 0.5, 0.005);
  EXPECT_LT(rand({n}, kBFloat16).max().item<double>(), 1);
  EXPECT_NEAR(randint(-2, 3, {n}).square().mean({}, false, kFloat).item<double>(), 2, 0.03);
  const Tensor dropped = dropout(ones({n}), 0.75, true);
  EXPECT_NEAR(dropped.mean().item<double>(), 1, 0.03);
  EXPECT_EQ(dropped.max().item<double>(), 4);
  const Tensor order = randperm(100);
  EXPECT_TRUE(equal(std::get<0>(order.sort()), arange(100)) && !equal(order, arange(100)));
}

}  // namespace
}  // namespace tenon
