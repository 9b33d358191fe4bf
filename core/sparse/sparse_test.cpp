// The C++ face of sparse tensors. python/tests/test_sparse.py compares them with PyTorch's.
#include <sstream>

#include "testing.hpp"

namespace tenon {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

/// [[0, 0, 3], [4, 0, 5]], out of order and with the 5 in two parts.
Tensor example() {
  return sparse_coo_tensor(tensor({1, 0, 1, 1, 2, 2, 0, 2}).view({2, 4}),
                           tensor({2.0, 3.0, 4.0, 3.0}), {2, 3});
}

TEST(Sparse, CoalesceSortsAndSumsDuplicates) {
  const Tensor x = example().coalesce();
  EXPECT_THAT(x.indices().to_vector<int64_t>(), ElementsAre(0, 1, 1, 2, 0, 2));
  EXPECT_THAT(x.values().to_vector<float>(), ElementsAre(3, 4, 5));
}

TEST(Sparse, CsrHasTheOffsetsOfItsRows) {
  const Tensor x = example().to_sparse_csr();
  EXPECT_TRUE(x.is_sparse_csr() && !x.is_sparse());
  EXPECT_THAT(x.crow_indices().to_vector<int64_t>(), ElementsAre(0, 1, 3));
  EXPECT_THAT(x.col_indices().to_vector<int64_t>(), ElementsAre(2, 0, 2));
}

TEST(Sparse, OperatorsAndProductsTakeBothLayouts) {
  for (const Tensor& x : {example(), example().to_sparse_csr()}) {
    EXPECT_THAT(((x + x - x * 4) / 2).to_dense().to_vector<float>(),
                ElementsAre(0, 0, -3, -4, 0, -5));
    EXPECT_THAT(matmul(x, tensor({1.0, 10.0, 100.0})).to_vector<float>(), ElementsAre(300, 504));
    EXPECT_THAT(matmul(x.t(), tensor({1.0, 10.0})).to_vector<float>(), ElementsAre(40, 0, 53));
    EXPECT_THAT(x.floor_divide_(2).to_dense().to_vector<float>(), ElementsAre(0, 0, 1, 2, 0, 2));
  }
}

TEST(Sparse, NothingThatTakesItForStridedGetsAtElements) {
  const Tensor x = example();
  const std::vector<std::function<void()>> calls = {
      [&] { exp(x); },
      [&] { x.view({6}); },
      [&] { x.view(kInt32); },
      [&] { x.as_strided({1}, {1}); },
      [&] { x[0]; },
      [&] { x.contiguous(); },
      [&] { x.data_ptr(); },
      [&] { x.to_vector<float>(); },
      [&] { x.fill_(1); },
      [&] { x.resize_({9}); },
      [&] { x.t_(); },
      [&] { zeros({2, 3}).copy_(x); },
      [&] { exp_out(x, zeros({2, 3})); },
      [&] { zeros_like(x); },
      [&] { cat({x, x}); },
      [&] { softmax(x, 1); },
      [&] { to_dlpack(x); },
  };
  for (size_t i = 0; i < calls.size(); ++i) {
    EXPECT_THAT(calls[i], throws<Error>("does not take a sparse tensor")) << i;
  }
}

TEST(Sparse, PrintsItsParts) {
  std::ostringstream text;
  text << example().to_sparse_csr();
  EXPECT_THAT(text.str(), HasSubstr("tensor(crow_indices=[0, 1, 3],\n"
                                    "       col_indices=[2, 0, 2],\n"
                                    "       values=[3, 4, 5],\n"
                                    "       size=[2, 3], sparse_csr, float32"));
}

}  // namespace
}  // namespace tenon
