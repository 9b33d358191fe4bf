// Paths that only sizes past conformance's take. The expected values come from float64, which never
// reaches oneDNN; small integers keep every sum exact.
#include <gtest/gtest.h>

#include <cmath>
#include <tenon/tenon.hpp>

namespace tenon {
namespace {

Tensor small_integers(IntArrayRef shape) { return randint(-1, 2, shape, kFloat64); }

TEST(LargeProducts, AMatmulPastTheCacheIsExact) {
  const Tensor a = small_integers({387, 701});
  const Tensor b = small_integers({701, 769});
  const Tensor out = full({387, 769}, NAN);
  EXPECT_TRUE(equal(mm_out(out, a.to(kFloat32), b.to(kFloat32)), mm(a, b)));
}

TEST(LargeProducts, AFewRowsTimesATransposeAreExact) {
  for (const int64_t depth : {64, 77, 4500}) {
    const Tensor a = small_integers({depth, 3}).t();
    const Tensor weight = small_integers({131, depth});
    const Tensor bias = small_integers({131});
    for (const DType dtype : {kFloat32, kBFloat16, kFloat16}) {
      EXPECT_TRUE(equal(linear(a.to(dtype), weight.to(dtype), bias.to(dtype)),
                        linear(a, weight, bias).to(dtype)))
          << dtype << ", " << depth << " terms";
    }
  }
}

TEST(LargeProducts, ConvolutionsOfOneTapOrOddChannelsAreExact) {
  struct Filter {
    int64_t taps, stride, padding, groups;
  };
  for (const Filter filter :
       {Filter{1, 1, 0, 1}, {1, 1, 0, 2}, {1, 2, 0, 1}, {1, 1, 1, 1}, {3, 1, 1, 1}, {3, 2, 0, 1}}) {
    const Tensor x = small_integers({3, 18, 9, 11});
    const Tensor weight = small_integers({34, 18 / filter.groups, filter.taps, filter.taps});
    const Tensor bias = small_integers({34});
    const auto results = [&](DType dtype) {
      const std::vector<Tensor> leaves = {x.to(dtype).detach().requires_grad_(),
                                          weight.to(dtype).detach().requires_grad_()};
      const Tensor y = conv2d(leaves[0], leaves[1], bias.to(dtype), filter.stride, filter.padding,
                              1, filter.groups);
      std::vector<Tensor> all = autograd::grad({y}, leaves, {sign(y.detach())});
      all.push_back(y);
      return all;
    };
    const std::vector<Tensor> expected = results(kFloat64);
    for (const DType dtype : {kFloat32, kBFloat16}) {
      const std::vector<Tensor> found = results(dtype);
      for (size_t i = 0; i < found.size(); ++i) {
        EXPECT_TRUE(equal(found[i], expected[i].to(dtype)))
            << dtype << ", " << filter.taps << " taps, stride " << filter.stride << ", result "
            << i;
      }
    }
  }
}

}  // namespace
}  // namespace tenon
