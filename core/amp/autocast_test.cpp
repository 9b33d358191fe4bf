#include <future>

#include "testing.hpp"

namespace tenon {
namespace {

TEST(Autocast, EachOpRunsByItsClass) {
  const Tensor x = matrix();
  for (const DType low : {kBFloat16, kFloat16}) {
    const AutocastGuard region(low);
    const Tensor y = mm(x, x.to(low));
    EXPECT_EQ(y.dtype(), low);
    EXPECT_EQ(conv1d(x, ones({1, 2, 1}), ones({1})).dtype(), low);
    EXPECT_EQ(relu(y).amax().dtype(), low);
    EXPECT_EQ(softmax(y, 0).dtype(), kFloat32);
    EXPECT_EQ(y.sum().dtype(), kFloat32);
    EXPECT_EQ(cross_entropy(y, tensor({0, 1})).dtype(), kFloat32);
    EXPECT_EQ(y.scatter_add(0, zeros({1, 2}, kLong), x).dtype(), kFloat32);
  }
}

TEST(Autocast, LeavesStatedDtypesAndOutputsAlone) {
  const AutocastGuard region(kBFloat16);
  EXPECT_EQ(mm(matrix(kDouble), matrix(kDouble)).dtype(), kDouble);
  EXPECT_EQ(mm(matrix(kInt32), matrix(kInt32)).dtype(), kInt32);
  EXPECT_EQ(matrix().sum(kHalf).dtype(), kHalf);
  EXPECT_EQ(values(linear_out(empty({0}), full({1, 1}, 257.0), ones({1, 1}))), Values({257}));
  EXPECT_THAT([] { AutocastGuard{kFloat32}; }, throws<TypeError>("not float32"));
}

TEST(Autocast, GradientsHaveTheWeightsDtypeEvenAfterAnUnrecordedUse) {
  const Tensor w = matrix().requires_grad_();
  const Tensor x = tensor({1.0, 2.0}).view({1, 2});
  const AutocastGuard region(kBFloat16);
  {
    const InferenceMode mode;
    linear(x, w);
  }
  {
    const NoGradGuard no_grad;
    linear(x, w);
  }
  linear(x, w).sum().backward();
  linear(x, w).sum().backward();
  EXPECT_EQ(w.grad().dtype(), kFloat32);
  EXPECT_EQ(values(w.grad()), Values({2, 4, 2, 4}));
}

TEST(Autocast, AWeightIsCastOnceUntilItChangesOrTheRegionEnds) {
  const Tensor w = ones({64, 64}).requires_grad_();
  const Tensor x = ones({1, 64});
  const auto held = [&] { return w.device().memory_stats().allocated_bytes; };
  const int64_t before = held();
  {
    const AutocastGuard region(kBFloat16);
    const std::vector<Tensor> results = {linear(x.clone().requires_grad_(), w),
                                         linear(x.clone().requires_grad_(), w)};
    EXPECT_EQ((held() - before) / (2 * w.numel()), 1);
    w.detach().mul_(2);
    EXPECT_EQ(values(linear(x, w)), Values(64, 128));
  }
  EXPECT_EQ(held(), before);
}

TEST(Autocast, EndsWithItsScopeAndStaysOnItsThread) {
  const auto product_dtype = [] { return mm(matrix(), matrix()).dtype(); };
  const auto throwing = [&] {
    const AutocastGuard region(kBFloat16);
    EXPECT_EQ(std::async(std::launch::async, product_dtype).get(), kFloat32);
    {
      const AutocastGuard off(kBFloat16, false);
      EXPECT_EQ(product_dtype(), kFloat32);
    }
    EXPECT_EQ(product_dtype(), kBFloat16);
    mm(matrix(), ones({3, 3}));
  };
  EXPECT_THROW(throwing(), Error);
  EXPECT_EQ(product_dtype(), kFloat32);
}

}  // namespace
}  // namespace tenon
