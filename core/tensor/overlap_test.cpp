#include "tensor/overlap.hpp"

#include <random>
#include <set>

#include "tensor/dims.hpp"
#include "testing.hpp"

namespace tenon::detail {
namespace {

/// Every element's offset, in logical order, by plain enumeration.
std::vector<int64_t> offsets(IntArrayRef sizes, IntArrayRef strides, int64_t first) {
  std::vector<int64_t> all = {first};
  for (size_t d = 0; d < sizes.size(); ++d) {
    std::vector<int64_t> longer;
    for (const int64_t offset : all) {
      for (int64_t i = 0; i < sizes[d]; ++i) {
        longer.push_back(offset + i * strides[d]);
      }
    }
    all = longer;
  }
  return all;
}

std::vector<int64_t> offsets(const Tensor& x) {
  return offsets(x.sizes(), x.strides(), x.storage_offset());
}

Tensor random_view(const Tensor& storage, std::mt19937& random) {
  Dims sizes;
  Dims strides;
  for (size_t d = random() % 5; d > 0; --d) {
    sizes.push_back(1 + static_cast<int64_t>(random() % 4));
    strides.push_back(static_cast<int64_t>(random() % 41) - 20);
  }
  return storage.as_strided(sizes, strides, 250 + random() % 20);
}

TEST(Overlap, AgreesWithEnumerationOnRandomLayouts) {
  const Tensor storage = empty({600});
  std::mt19937 random(7);
  std::array<int, 2> seen{};
  for (int trial = 0; trial < 20000; ++trial) {
    const Tensor a = random_view(storage, random);
    const Tensor b = random_view(storage, random);
    const std::vector<int64_t> listed = offsets(a);
    const std::set<int64_t> distinct(listed.begin(), listed.end());
    const bool shared =
        std::ranges::any_of(offsets(b), [&](auto x) { return distinct.contains(x); });
    ASSERT_EQ(overlap(a, b) != Overlap::none, shared) << trial;
    ASSERT_EQ(self_overlap(a).has_value(), distinct.size() < listed.size()) << trial;
    ++seen[shared ? 1 : 0];
  }
  EXPECT_GT(std::min(seen[0], seen[1]), 2000);
}

TEST(Overlap, IsExactForLargeInterleavedSlices) {
  const Tensor x = empty({3000, 3000, 6}, kUInt8);
  EXPECT_EQ(overlap(x.slice(2, 0, 3), x.slice(0, 0, {}, 7).slice(1, 1, {}, 3).slice(2, 3)),
            Overlap::none);
  EXPECT_EQ(overlap(x.flatten().slice(0, 0, {}, 4), x.flatten().slice(0, 1, {}, 6)), Overlap::none);
  EXPECT_EQ(overlap(x, x.transpose(0, 1)), Overlap::partial);
  EXPECT_EQ(overlap(x[5], x.narrow(0, 5, 1).squeeze(0)), Overlap::identical);
}

TEST(Overlap, SeesBorrowedMemoryOfAnotherDtype) {
  const Tensor words = zeros({4}, kInt32);
  const auto byte = [&](int at) {
    return from_blob(static_cast<char*>(words.data_ptr()) + at, {1}, kUInt8);
  };
  EXPECT_EQ(overlap(words.slice(0, 0, 4, 2), byte(3)), Overlap::partial);
  EXPECT_EQ(overlap(words.slice(0, 0, 4, 2), byte(4)), Overlap::none);
}

TEST(Overlap, AnOutputSeesItsInputsAsIfTheyWereCopiedFirst) {
  const Tensor y = arange(8);
  y.slice(0, 2, 8, 2).add_(y.slice(0, 0, -2, 2));
  EXPECT_EQ(values(y.slice(0, 2, 8, 2)), Values({2, 6, 10}));
  const Tensor a = matrix();
  EXPECT_EQ(values(mm_out(a, a, a)), Values({7, 10, 15, 22}));
  EXPECT_EQ(values(a.copy_(a.t())), Values({7, 15, 10, 22}));
}

TEST(Overlap, AnOutputThatOverlapsItselfIsRefusedByDimension) {
  const Tensor x = tensor({1.0, 2.0});
  EXPECT_THAT([&] { x.expand({2, 2}).add_(matrix()); }, throws("itself in dimension 0"));
  EXPECT_EQ(values(x.as_strided({1, 2}, {0, 1}).add_(1)), Values({2, 3}));
}

TEST(Views, AViewExistsExactlyWhenSomeStridesGiveTheSameOrder) {
  const Tensor storage = empty({2, 3, 4, 2});
  const std::vector<std::vector<int64_t>> shapes = {{24},       {2, 12},   {6, 4},      {4, 6},
                                                    {1, 24, 1}, {3, 2, 4}, {2, 3, 2, 2}};
  Dims order = {0, 1, 2};
  do {
    const Tensor x = storage.select(3, 1).permute(order);
    const std::vector<int64_t> wanted = offsets(x);
    for (const std::vector<int64_t>& shape : shapes) {
      // If there are strides, they are the steps from the first element to its neighbours.
      Dims steps = contiguous_strides(shape);
      for (int64_t& step : steps) {
        step = wanted[step % 24] - wanted[0];
      }
      const auto found = strides_for_view(x.sizes(), x.strides(), shape);
      ASSERT_EQ(found.has_value(), offsets(shape, steps, wanted[0]) == wanted);
      EXPECT_TRUE(!found || offsets(shape, *found, wanted[0]) == wanted);
    }
  } while (std::ranges::next_permutation(order).found);
}

}  // namespace
}  // namespace tenon::detail
