// Indexing from C++, and what views, joins and products refuse.
#include "ops/queued_testing.hpp"

namespace tenon {
namespace {

using indexing::Ellipsis;
using indexing::None;
using indexing::Slice;

/// 0 to 11 in three rows.
Tensor grid() { return arange(12.0).view({3, 4}); }

TEST(Index, IntegersAndSlicesGiveAView) {
  const Tensor x = grid();
  const Tensor part = x.index({None, -1, Slice(1, None, 2)});
  EXPECT_EQ(part.sizes(), IntArrayRef({1, 2}));
  EXPECT_EQ(values(part), Values({9, 11}));
  part.zero_();
  EXPECT_EQ(values(x.index({Ellipsis, 3})), Values({3, 7, 0}));
}

TEST(Index, ABoolIsNoInteger) {
  EXPECT_EQ(grid().index({true}).sizes(), IntArrayRef({1, 3, 4}));
  EXPECT_EQ(grid().index({false}).sizes(), IntArrayRef({0, 3, 4}));
  EXPECT_EQ(grid().index({0}).sizes(), IntArrayRef({4}));
}

TEST(Index, TakesNumbersAndTensorsToAssign) {
  const Tensor x = grid();
  x.index_put_({x > 8}, -1);
  x.index_put_({tensor({0, -2})}, tensor({4.0, 3.0, 2.0, 1.0}));
  x.index_put_({Slice(), 0}, 7.5);
  EXPECT_EQ(values(x), Values({7.5, 3, 2, 1, 7.5, 3, 2, 1, 7.5, -1, -1, -1}));
}

TEST(Index, EachDimensionHasItsOwnRange) {
  // Both would be elements of the flattened tensor.
  for (const int64_t column : {4, -5}) {
    EXPECT_THROW(awaited([&] { grid().index({tensor({1}), tensor({column})}); })(), IndexError);
  }
}

TEST(Index, AnAssignmentOutOfRangeWritesNothing) {
  const Tensor x = grid();
  EXPECT_THROW(awaited([&] { x.index_put_({tensor({0, 3})}, -1); })(), IndexError);
  EXPECT_THROW(awaited([&] { x.index_add_(0, tensor({0, 3}), ones({2, 4})); })(), IndexError);
  if (fails_at_once()) {
    EXPECT_TRUE(equal(x, grid()));
  }
}

TEST(Index, SaysWhatDoesNotFit) {
  const Tensor x = grid();
  EXPECT_THAT([&] { x.index({0, 0, 0}); }, throws<IndexError>("3 indices are too many"));
  EXPECT_THAT([&] { x.index({Ellipsis, Ellipsis}); }, throws<IndexError>("one ellipsis"));
  EXPECT_THAT([&] { x.index({ones({4}, kBool)}); }, throws<IndexError>("mask of the shape [4]"));
  EXPECT_THAT([&] { x.index({ones({1})}); }, throws<IndexError>("not float32"));
  EXPECT_THAT([&] { x.index({tensor({0, 1}), tensor({0, 1, 2})}); },
              throws<IndexError>("cannot broadcast [2] with [3]"));
  EXPECT_THAT([&] { x.index_put_({0}, ones({2, 4})); }, throws("value of the shape [2, 4]"));
}

TEST(Views, AnEmptyListIsAShapeAndNoDtype) {
  const Tensor x = ones({1}).view({});
  EXPECT_EQ(x.dim(), 0);
  EXPECT_EQ(x.view(kInt32).item<int64_t>(), 0x3f800000);
}

TEST(Views, OfAnotherDtypeNeedWholeElements) {
  const Tensor bytes = zeros({12}, kUInt8);
  EXPECT_THAT([&] { bytes.slice(0, 1, 9).view(kInt32); }, throws("does not divide into int32"));
  EXPECT_THAT([&] { bytes.view(kInt64); }, throws("does not divide into int64"));
}

TEST(Views, OfAnotherDtypeOverlapByTheirBytes) {
  const Tensor words = tensor({1, 2, 3, 4}, kInt32);
  words.slice(0, 1).copy_(words.view(kUInt8).slice(0, 0, 12, 4));
  EXPECT_EQ(values(words), Values({1, 1, 2, 3}));
}

TEST(Relayout, AViewStillCarriesWritesToItsBase) {
  const Tensor base = zeros({2, 3});
  const Tensor w = leaf({1, 2});
  base.slice(1, 0, 2).t_().select(0, 1).copy_(w);
  (base * arange(6.0).view({2, 3})).sum().backward();
  EXPECT_EQ(values(w.grad()), Values({1, 4}));
}

TEST(Relayout, IsRefusedWhereOthersDependOnTheLayout) {
  EXPECT_THAT([] { leaf({1, 2}).unsqueeze_(0); }, throws("autograd"));
  EXPECT_THAT([] { (leaf({1, 2}) * 2).resize_({1}); }, throws("autograd"));
  const Tensor x = arange(3);
  {
    const Tensor sharing = x[0];
    EXPECT_THAT([&] { x.resize_({2, 3}); }, throws("its memory is shared"));
  }
  EXPECT_EQ(values(x.resize_({2, 3})[0]), Values({0, 1, 2}));
}

TEST(Joins, SayWhatDoesNotFit) {
  EXPECT_THAT([] { cat({}); }, throws("cat: expected at least one tensor"));
  EXPECT_THAT([] { cat({grid(), matrix()}); },
              throws("[3, 4] and [2, 2] differ outside dimension 0"));
  EXPECT_THAT([] { stack({grid(), grid().t()}); }, throws("stack: the shapes [3, 4] and [4, 3]"));
  EXPECT_THAT([] { grid().split({1, 1}); }, throws("the sizes [1, 1] do not make up dimension 0"));
  EXPECT_THAT([] { grid().repeat_interleave(tensor({1, -1, 2}), 0); }, throws("negative"));
  EXPECT_THAT(awaited([] { grid().repeat_interleave(tensor({1, 1, 2}), 0, 5); }),
              throws("output_size"));
  EXPECT_THAT(awaited([] { grid().masked_scatter(grid() > 8, ones({2})); }),
              throws("more elements"));
}

TEST(Einsum, SaysWhatIsWrongWithTheEquation) {
  const auto with = [](std::string_view equation) {
    return [=] { einsum(equation, {grid(), matrix()}); };
  };
  EXPECT_THAT(with("ij"), throws("not for 2 operands"));
  EXPECT_THAT(with("i,jk"), throws("\"i\" does not fit the shape [3, 4]"));
  EXPECT_THAT(with("ij,jk"), throws("j has the size 2 in the shape [2, 2], and also the size 4"));
  EXPECT_THAT(with("ij,kl->m"), throws("m must be in an operand"));
  EXPECT_THAT(with("ij,kl->ii"), throws("once in the output"));
  EXPECT_THAT(with("i.,kl"), throws("not letters"));
}

TEST(Products, WithBetaZeroTheInputIsNotRead) {
  const Tensor input = full({2, 2}, NAN).requires_grad_();
  const Tensor result = addmm(input, matrix(), matrix(), 0);
  EXPECT_EQ(values(result), Values({7, 10, 15, 22}));
  result.sum().backward();
  EXPECT_EQ(values(input.grad()), Values({0, 0, 0, 0}));
}

TEST(Products, CanOverwriteAnOperandThatBackwardNeeds) {
  const Tensor x = matrix().requires_grad_();
  const Tensor y = x.unsqueeze(0).clone();
  matmul_out(y, y, x);
  linear_out(y, y, eye(2), zeros({2}));
  y.sum().backward();
  EXPECT_EQ(values(x.grad()), Values({7, 11, 9, 13}));
}

TEST(Products, LinearBroadcastsItsBias) {
  EXPECT_EQ(values(linear(matrix(), matrix(), tensor({10.0}))), Values({15, 21, 21, 35}));
}

TEST(Scatter, UnderAutocastWidensWhenTheIndexCoversAPart) {
  const AutocastGuard autocast(kBFloat16);
  for (const auto& [base, source] : {std::pair(kFloat32, kBFloat16), {kBFloat16, kFloat32}}) {
    const Tensor result =
        matrix(base).scatter_add(1, tensor({1}).view({1, 1}), ones({1, 1}, source));
    EXPECT_EQ(result.dtype(), kFloat32);
    EXPECT_EQ(values(result), Values({1, 3, 3, 4}));
  }
}

}  // namespace
}  // namespace tenon
