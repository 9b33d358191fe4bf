#include "cases/sizes.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

namespace tenon::conformance {
namespace {

bool is_batched(const Case& sample) { return sample.inputs[0].shape.size() > 2; }

/// The first operand grows past 2^12 elements by its first size, unless another would grow too far.
std::vector<Variant> long_batch(const Case& sample) {
  const Shape& first = sample.inputs[0].shape;
  if (first.empty() || std::ranges::count(first, 0) != 0) {
    return {};
  }
  const int64_t row = std::reduce(first.begin() + 1, first.end(), int64_t{1}, std::multiplies());
  const int64_t rows = (1 << 12) / row + 3;
  for (Variant& variant : stretched(sample, {rows}, 1 << 15)) {
    if (variant.c.inputs[0].shape[0] == rows) {
      return {{"long_batch", std::move(variant.c)}};
    }
  }
  return {};
}

}  // namespace

std::vector<Variant> edge_sizes(const Op& op, const Case& sample) {
  std::vector<Shape> sizes;
  switch (sizing_of(op, sample)) {
    case Sizing::any_shape:
      sizes = {{1, 1},       {5, 1, 7},       {17, 33},           {65, 3},      {32, 64},
               {2, 4, 4, 8}, {2, 3, 2, 3, 2}, {2, 3, 1, 2, 3, 2}, Shape(10, 2), Shape(kMaxRank, 1)};
      sizes.back()[0] = sizes.back()[7] = sizes.back()[15] = 2;
      [[fallthrough]];
    case Sizing::any_length:
      for (const int64_t length :
           {1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 31, 33, 63, 64, 65, 127, 129, 255, 257, 1024}) {
        sizes.push_back({length});
      }
      break;
    case Sizing::lines:
      sizes = {{1, 1, 1},   {3, 1, 5},   {1, 7, 1},   {2, 9, 1},         {3, 15, 1},
               {1, 17, 3},  {5, 31, 1},  {2, 33, 17}, {3, 64, 1},        {1, 3, 65},
               {65, 2, 1},  {2, 65, 1},  {1, 127, 9}, {3, 257, 1},       {1, 1025, 1},
               {32, 32, 1}, {1, 16, 64}, {2, 512, 1}, {2, 3, 5, 2, 3, 2}};
      break;
    case Sizing::matrices:
      sizes = {{1, 1, 1},    {1, 33, 1},   {1, 17, 65}, {65, 15, 1},  {9, 1, 7},   {8, 8, 16},
               {15, 31, 17}, {33, 65, 31}, {3, 257, 5}, {32, 32, 32}, {64, 64, 64}};
      for (const int64_t size : {515, 1027}) {
        sizes.insert(sizes.end(), {{size, 3, 2}, {2, size, 3}, {3, 2, size}});
      }
      if (is_batched(sample)) {
        sizes = {{1, 1, 1, 1},    {3, 1, 9, 17},   {17, 2, 3, 2},
                 {2, 17, 33, 15}, {4, 16, 32, 16}, {2, 1, 3, 4, 5, 6}};
      }
      break;
    case Sizing::factors:
      sizes = {{1, 1}, {1, 9}, {9, 1}, {2, 2}, {16, 16}, {33, 17}, {31, 35}};
      if (is_batched(sample)) {
        sizes = {{1, 1, 1}, {17, 2, 3}, {3, 17, 9}, {2, 1, 3, 4, 4}, {2, 32, 32}};
      }
      break;
    case Sizing::scaled:
      if (op.has_kernels()) {
        std::vector<Variant> variants = resized(op, sample, {{2}});
        std::ranges::move(stretched(sample, {1, 32, 35}, 1 << 12), std::back_inserter(variants));
        return variants;
      }
      break;
  }
  return resized(op, sample, sizes);
}

std::vector<Variant> more_sizes(const Op& op, const Case& sample) {
  const Sizing sizing = sizing_of(op, sample);
  if (sizing == Sizing::scaled) {
    std::vector<Variant> variants = stretched(sample, {16, 17, 64, 129}, 1 << 14);
    std::ranges::move(stretched(sample, {65537}, 3 << 19), std::back_inserter(variants));
    std::erase_if(variants, [](const Variant& variant) {
      return variant.c.dtype != kFloat32 && variant.c.largest_operand() > 1 << 14;
    });
    return variants;
  }
  if (sizing == Sizing::factors) {
    return resized(op, sample, {{5, 6}, {24, 48}, {64, 64}, {96, 12}, {129, 131}});
  }
  std::vector<Shape> sizes;
  for (const int64_t size : {5, 6, 12, 24, 48, 96, 128, 256, 511, 513, 2047, 2048, 4095, 4097}) {
    if (sizing == Sizing::lines) {
      sizes.push_back(size % 2 == 0 ? Shape{2, size, 1} : Shape{1, size, 2});
    } else if (sizing == Sizing::matrices) {
      sizes.push_back(is_batched(sample) ? Shape{size, 2, 3, 2} : Shape{5, size, 6});
    } else {
      sizes.push_back({size});
    }
  }
  if (sizing == Sizing::matrices && !is_batched(sample)) {
    sizes.insert(sizes.end(), {{128, 128, 128}, {257, 33, 259}});
  }
  return resized(op, sample, sizes);
}

std::vector<Variant> short_sizes(const Op& op, const Case& sample) {
  const Sizing sizing = sizing_of(op, sample);
  if (sizing == Sizing::lines) {
    return resized(op, sample, {{9, 3, 1}});
  }
  return sizing == Sizing::any_shape ? resized(op, sample, {{3}, {7}, {31}})
                                     : std::vector<Variant>();
}

std::vector<Variant> long_lines(const Op& op, const Case& sample) {
  if (sizing_of(op, sample) == Sizing::matrices && !is_batched(sample)) {
    return resized(op, sample, {{17, 515, 18}});
  }
  return sizing_of(op, sample) == Sizing::lines ? resized(op, sample, {{12, 67, 1}, {1, 4099, 1}})
                                                : std::vector<Variant>();
}

std::vector<Variant> large_sizes(const Op& op, const Case& sample) {
  std::vector<Shape> sizes;
  switch (sizing_of(op, sample)) {
    case Sizing::any_shape:
      sizes = {sample.dtype == kFloat32 ? Shape{259, 257} : Shape{183, 181}};
      break;
    case Sizing::any_length:
      sizes = {{65539}};
      break;
    case Sizing::lines:
      sizes = {{1, 65539, 1}, {515, 129, 1}, {1, 2053, 33}};
      if (sample.dtype != kFloat32) {
        sizes = {{1, 32771, 1}, {259, 129, 1}, {1, 1027, 33}};
      }
      break;
    case Sizing::matrices:
      sizes = {{67, 131, 65}, {5, 8195, 5}, {183, 3, 181}};
      if (is_batched(sample)) {
        sizes = {{1031, 6, 6, 6}};
      }
      break;
    case Sizing::factors:
      sizes = {is_batched(sample) ? Shape{515, 4, 3} : Shape{67, 65}};
      // Neither a square matrix nor a square factor could be so long.
      if (const Shape& a = sample.inputs[0].shape; a.size() == 2 && a[0] != a[1]) {
        sizes.push_back({8195, 9});
      } else if (a.size() == 2 && sample.inputs.size() > 1) {
        sizes.push_back({9, 8195});
      }
      break;
    case Sizing::scaled:
      if (op.has_kernels()) {
        std::vector<Variant> variants = resized(op, sample, {{4}});
        std::ranges::move(long_batch(sample), std::back_inserter(variants));
        return variants;
      }
      break;
  }
  return resized(op, sample, sizes);
}

std::vector<Variant> huge_sizes(const Op& op, const Case& sample) {
  switch (sizing_of(op, sample)) {
    case Sizing::any_shape:
      return resized(op, sample, {{65537, 2}, {(1 << 20) + 3}});
    case Sizing::any_length:
      return resized(op, sample, {{(1 << 17) + 3}, {(1 << 20) + 3}});
    case Sizing::lines:
      return resized(op, sample, {{65537, 2, 1}, {1, 2, 65537}});
    case Sizing::matrices:
      return is_batched(sample) ? resized(op, sample, {{65537, 1, 2, 1}})
                                : resized(op, sample, {{65537, 2, 1}, {1, 2, 65537}});
    default:
      return {};
  }
}

Case drawn_size(const Op& op, const Case& sample, Random& random) {
  // Half of them lie at a power of two, or next to one.
  int64_t room = random.one_in(8) ? 1 << 15 : 1 << 11;
  const auto draw = [&](size_t count) {
    Shape sizes(count);
    for (size_t i = 0, first = random.below(64); i < count; ++i) {
      const int64_t power = int64_t{1} << random.below(std::bit_width(static_cast<uint64_t>(room)));
      const int64_t size =
          random.one_in(2) ? power + random.between(-1, 1) : random.between(1, power);
      sizes[(first + i) % count] = std::max<int64_t>(size, 1);
      room = std::max<int64_t>(room / std::max<int64_t>(size, 1), 2);
    }
    return sizes;
  };
  switch (sizing_of(op, sample)) {
    case Sizing::any_shape:
      return with_shape(sample, draw(random.between(1, 6)));
    case Sizing::any_length:
      return with_shape(sample, draw(1));
    case Sizing::lines:
      return resized(op, sample, {draw(3)})[0].c;
    case Sizing::matrices:
      room *= 8;
      return resized(op, sample, {draw(is_batched(sample) ? 4 : 3)})[0].c;
    case Sizing::factors:
      room = 128;
      return resized(op, sample, {draw(is_batched(sample) ? 3 : 2)})[0].c;
    default: {
      room = 64;
      const std::vector<Variant> variants = stretched(sample, draw(1), 1 << 13);
      return variants.empty() || !op.has_kernels() ? sample : random.pick(variants).c;
    }
  }
}

std::vector<Variant> degenerate_sizes(const Op& op, const Case& sample) {
  std::vector<Variant> variants;
  switch (sizing_of(op, sample)) {
    case Sizing::any_shape:
      variants = resized(op, sample, {{2, 0, 3}});
      break;
    case Sizing::any_length:
      return resized(op, sample, {{0}});
    case Sizing::lines:
      variants = resized(op, sample, {{0, 3, 2}, {2, 0, 3}});
      break;
    case Sizing::matrices:
      return resized(op, sample, {{0, 3, 2}, {2, 0, 3}});
    case Sizing::factors:
      return resized(op, sample, {{0, 3, 2}, {0, 3}, {2, 3, 0}});
    case Sizing::scaled: {
      const Shape& first = sample.inputs[0].shape;
      for (size_t d = 0; d < std::min<size_t>(first.size(), 2); ++d) {
        variants.push_back({fmt::format("empty{}", d), with_size_replaced(sample, first[d], 0)});
      }
      break;
    }
  }
  Case single = with_shape(sample, {});
  for (size_t i = 0; i < op.attrs.size(); ++i) {
    if (op.attrs[i].name == "dim" && !single.attrs[i].empty()) {
      single.attrs[i] = "0";
    }
  }
  variants.push_back({"no_dims", std::move(single)});
  return variants;
}

}  // namespace tenon::conformance
