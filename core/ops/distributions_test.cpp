// Random functions against the moments and frequencies of their distributions.
#include "ops/queued_testing.hpp"

namespace tenon {
namespace {

using ::testing::Each;
using ::testing::UnorderedElementsAre;

constexpr int64_t kDraws = 20000;

class Distributions : public ::testing::Test {
 protected:
  void SetUp() override { manual_seed(11); }
};

/// The mean within five standard errors, and the standard deviation within 5%.
void expect_moments(const Tensor& draws, double mean, double deviation) {
  const Tensor x = draws.to(kDouble);
  EXPECT_NEAR(x.mean().item<double>(), mean, 5 * deviation / std::sqrt(kDraws));
  EXPECT_NEAR(x.std().item<double>(), deviation, 0.05 * deviation);
}

Values frequencies(const Tensor& draws, int64_t count) {
  return values(bincount(draws.flatten(), {}, count) / draws.numel());
}

TEST_F(Distributions, HaveTheirMoments) {
  const Tensor x = empty({kDraws});
  expect_moments(rand_like(x), 0.5, std::sqrt(1.0 / 12));
  expect_moments(randn_like(x), 0, 1);
  expect_moments(normal(full_like(x, 3), 2), 3, 2);
  expect_moments(normal(-1, full_like(x, 4)), -1, 4);
  expect_moments(bernoulli(full_like(x, 0.2)), 0.2, 0.4);
  expect_moments(empty({kDraws}, kBFloat16).bernoulli_(0.9), 0.9, 0.3);
  expect_moments(x.exponential_(4), 0.25, 0.25);
  expect_moments(x.geometric_(0.36), 1 / 0.36, 0.8 / 0.36);
  expect_moments(log(x.log_normal_(1, 0.5)), 1, 0.5);
  expect_moments(randint_like(x, 2, 4), 2.5, 0.5);
  expect_moments(empty({kDraws}, kUInt8).random_(), 127.5, 73.9);
  EXPECT_THAT(values(quantile(x.cauchy_(1, 2), tensor({0.25, 0.5, 0.75}))), near({-1, 1, 3}, 0.2));
}

TEST_F(Distributions, CertainEventsAreCertain) {
  EXPECT_EQ(bernoulli(zeros({kDraws})).sum().item<int64_t>(), 0);
  EXPECT_EQ(bernoulli(ones({kDraws}, kHalf)).sum(kLong).item<int64_t>(), kDraws);
}

TEST_F(Distributions, MultinomialFollowsTheWeightsAndNeverDrawsAZero) {
  const Tensor weights = tensor({0.0, 1.0, 0.0, 3.0, 6.0, 0.0});
  const Tensor rows = weights.expand({kDraws, 6});
  for (const Tensor& draws : {multinomial(weights, kDraws, true), multinomial(rows, 1),
                              multinomial(rows, 2).select(1, 0)}) {
    const Values found = frequencies(draws, 6);
    EXPECT_THAT(found, near({0, 0.1, 0, 0.3, 0.6, 0}, 0.02));
    EXPECT_THAT(Values({found[0], found[2], found[5]}), Each(0));
  }
  EXPECT_THAT(values(multinomial(weights, 3)), UnorderedElementsAre(1, 3, 4));
}

TEST_F(Distributions, NativeDropoutSaysWhatItKept) {
  const auto [result, kept] = native_dropout(ones({kDraws}), 0.75, true);
  EXPECT_TRUE(equal(result, kept * 4.0));
  expect_moments(kept, 0.25, std::sqrt(3.0) / 4);
}

TEST_F(Distributions, ARestoredStateRepeatsItsDraws) {
  const Tensor first = rand({5});
  const Tensor second = rand({5});
  const Tensor state = get_rng_state();
  const Tensor third = rand({5});
  EXPECT_FALSE(equal(first, second) || equal(second, third) || equal(first, third));
  const int64_t other = seed();
  EXPECT_EQ(initial_seed(), other);
  set_rng_state(state);
  EXPECT_TRUE(equal(rand({5}), third));
  EXPECT_EQ(initial_seed(), 11);
  EXPECT_THAT([] { set_rng_state(zeros({16})); }, throws("expected the 16 bytes"));
}

TEST_F(Distributions, AGeneratorOfTheSameSeedDrawsTheSameAndMovesNoOther) {
  const Generator own(11);
  const std::array drawn = {randn({3}, own, kDouble), randint(2, 9, {3}, own),
                            empty({3}).uniform_(0, 1, own), rand_out(empty({3}), {3}, own)};
  EXPECT_EQ(values(drawn[0]), values(randn({3}, kDouble)));
  EXPECT_EQ(values(drawn[1]), values(randint(2, 9, {3})));
  EXPECT_EQ(values(drawn[2]), values(empty({3}).uniform_()));
  EXPECT_EQ(values(drawn[3]), values(rand({3})));
  EXPECT_TRUE(equal(own.get_state(), default_generator().get_state()));
}

TEST_F(Distributions, IntegersAreEvenOverARangeThatNoPowerOfTwoFits) {
  // The remainder of 31 bits alone would put half of the draws in the lowest third.
  for (const int64_t count : {int64_t{3} << 29, int64_t{1} << 31, int64_t{3} << 40}) {
    const Tensor draws = randint(count, {kDraws});
    const auto range = static_cast<double>(count);
    expect_moments(draws, range / 2, range / std::sqrt(12));
    EXPECT_TRUE(all((draws >= 0) & (draws < count)).item<bool>());
  }
}

TEST_F(Distributions, RefuseBadParametersBeforeWriting) {
  const Tensor x = ones({2});
  EXPECT_THAT(awaited([&] { x.bernoulli_(tensor({0.5, 1.5})); }), throws("not from 0 to 1"));
  if (!fails_at_once()) {
    x.fill_(1);
  }
  EXPECT_THAT([&] { x.exponential_(0); }, throws("the rate is 0"));
  EXPECT_THAT([&] { x.random_(3, 3); }, throws("from 3 up to 3"));
  EXPECT_THAT(awaited([&] { normal(x, -x); }), throws("negative or NaN"));
  EXPECT_THAT([&] { multinomial(x, 3); }, throws("cannot draw 3"));
  for (const Tensor& bad : {tensor({1.0, -1.0}), zeros({2}), tensor({1.0F, NAN}), x / 0}) {
    EXPECT_THAT(awaited([&] { multinomial(bad, 1); }), throws("weights must be finite"));
  }
  EXPECT_EQ(values(x), Values({1, 1}));
}

}  // namespace
}  // namespace tenon
