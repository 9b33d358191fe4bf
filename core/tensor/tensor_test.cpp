#include <sstream>

#include "testing.hpp"

namespace tenon {
namespace {

static_assert(!std::is_convertible_v<bool, IntArrayRef>, "x.var(false) would mean dimension 0");

TEST(Tensor, ViewsShareMemory) {
  const Tensor x = zeros({2, 3});
  x.t()[1].fill_(5);
  x.view({-1}).narrow(0, -1, 1).add_(2);
  EXPECT_EQ(values(x), Values({0, 5, 0, 0, 5, 2}));
  EXPECT_EQ(values(x.as_strided({3}, {-2}, 5)), Values({2, 0, 5}));
}

TEST(Tensor, ResultsKeepTheirInputsOrderOfDimensions) {
  const Tensor x = ones({2, 3, 4, 5}).contiguous(MemoryFormat::ChannelsLast);
  EXPECT_EQ(x.strides(), IntArrayRef({60, 1, 15, 3}));
  EXPECT_EQ((ones({5}) + x).exp().to(kHalf).strides(), x.strides());
  EXPECT_TRUE(conv2d(x, ones({2, 3, 1, 1})).is_contiguous(MemoryFormat::ChannelsLast));
}

TEST(Tensor, LayoutsThatCannotExistAreRefused) {
  const Tensor x = zeros({6});
  EXPECT_THAT([&] { x.as_strided({4}, {2}); }, throws("leaves a storage of 6 elements"));
  EXPECT_THAT([&] { x.as_strided({2}, {-1}); }, throws("leaves a storage"));
  EXPECT_THAT([&] { x.as_strided({3, 3}, {INT64_MAX, 1}); }, throws("too far"));
  EXPECT_THAT([&] { x.view({4, -1}); }, throws("cannot give the shape [4, -1]"));
  EXPECT_THAT([&] { x.view({2, 3}).t().view({6}); }, throws("Use reshape"));
  EXPECT_THAT([&] { x.expand({7}); }, throws("only a size of 1"));
  EXPECT_THAT([] { empty({-1}); }, throws("negative size"));
  EXPECT_THAT([] { empty({1LL << 40, 1LL << 40, 0}); }, throws("too many elements"));
  EXPECT_THAT([] { tenon::empty(std::vector<int64_t>(17, 1)); }, throws("at most 16 dimensions"));
  EXPECT_THAT([] { Tensor().dim(); }, throws("undefined"));
}

TEST(Tensor, BorrowedMemoryIsReleasedOnceAfterItsLastView) {
  std::array<float, 3> memory = {1, 2, 3};
  int releases = 0;
  Tensor view = from_blob(&memory[2], {3}, {-1}, [&](void*) { ++releases; }).slice(0, 1);
  EXPECT_EQ(values(view.mul_(10)), Values({20, 10}));
  EXPECT_EQ(memory[0], 10);
  EXPECT_EQ(releases, 0);
  view = {};
  EXPECT_EQ(releases, 1);
}

TEST(Tensor, TheHostCannotAddressADeviceThatDoesNotSaySo) {
  EXPECT_THAT([] { empty({1}, Device("queue")).data_ptr(); }, throws("cannot address"));
  float element = 0;
  EXPECT_THAT([&] { from_blob(&element, {1}, Device("narrow")); }, throws("cannot use the host's"));
  EXPECT_THAT([] { empty({1}, device("queue").dtype(kDouble)); }, throws<TypeError>("no float64"));
}

TEST(Tensor, Prints) {
  std::ostringstream text;
  text << matrix() / 4 << '\n' << arange(2000);
  EXPECT_EQ(text.str(),
            "tensor([[0.25, 0.5],\n        [0.75, 1]], float32, cpu:0)\n"
            "tensor([0, 1, 2, ..., 1997, 1998, 1999], int64, cpu:0)");
}

}  // namespace
}  // namespace tenon
