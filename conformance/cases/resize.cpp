#include "cases/resize.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <numeric>
#include <set>

#include "cases/samples.hpp"

namespace tenon::conformance {
namespace {

using detail::Family;

/// How an op's samples can be resized.
enum class Sizing : uint8_t { any_shape, any_length, lines, matrices, factors, scaled };

Sizing sizing_of(const Op& op, const Case& sample) {
  if (takes_any_shape(op, sample)) {
    return Sizing::any_shape;
  }
  if (!op.has_kernels()) {
    return Sizing::scaled;
  }
  if (sample.inputs.empty()) {
    return Sizing::any_length;
  }
  if (op.family == Family::along_dim) {
    return Sizing::lines;
  }
  if (is_factorisation(op)) {
    return Sizing::factors;
  }
  return is_matrix_product(op) ? Sizing::matrices : Sizing::scaled;
}

template <class Visit>
Case for_each_shape(Case c, Visit visit) {
  for (auto* operands : {&c.inputs, &c.outputs}) {
    for (OperandSpec& operand : *operands) {
      visit(operand.shape);
    }
  }
  return c;
}

/// `sizes` is {outer..., length, inner...}, with the line in the middle. An outer or inner size of
/// 1 is left out of the shape.
Case with_lines(Case c, const Shape& sizes) {
  const size_t dim = line_dim(c);
  const int64_t old_length = c.inputs[0].shape[dim];
  const size_t middle = (sizes.size() - 1) / 2;
  const int64_t length = sizes[middle];
  for (OperandSpec& input : c.inputs) {
    // Indices are longer than what they point into, so that some are repeated.
    const int64_t own = input.shape[dim] == old_length ? length : length + length / 8 + 2;
    input.shape.clear();
    for (size_t d = 0; d < sizes.size(); ++d) {
      if (d == middle) {
        c.attrs[0] = std::to_string(input.shape.size());
        input.shape.push_back(own);
      } else if (sizes[d] != 1) {
        input.shape.push_back(sizes[d]);
      }
    }
    input.limit = length;
  }
  return c;
}

/// `sizes` is {m, k, n}, perhaps after a batch size.
Case with_matrices(Case c, const Shape& sizes) {
  const auto [m, k, n] = std::array{sizes.end()[-3], sizes.end()[-2], sizes.end()[-1]};
  for (size_t i = 0; i < c.inputs.size(); ++i) {
    Shape& shape = c.inputs[i].shape;
    if (shape.size() == 1) {
      shape = {n};
      continue;
    }
    shape.assign(sizes.begin(), sizes.end() - 3);
    shape.insert(shape.end(), {i == 1 ? k : m, i == 0 ? k : n});
  }
  return c;
}

/// `sizes` is {m, n}, perhaps after batch sizes: those of the last input. Where the sample's first
/// matrices are square, they have m rows.
Case with_factors(Case c, const Shape& sizes) {
  Shape& first = c.inputs[0].shape;
  const bool is_square = first.back() == first.end()[-2];
  c.inputs.back().shape = first = sizes;
  first.back() = is_square ? sizes.end()[-2] : sizes.back();
  return c;
}

/// Multiplies the first two sizes, which are batches, channels or features in most ops.
Case scaled(const Case& sample, int64_t factor) {
  return for_each_shape(sample, [&](Shape& shape) {
    for (size_t d = 0; d < std::min<size_t>(shape.size(), 2); ++d) {
      shape[d] *= factor;
    }
  });
}

/// Gives each size of the first two dimensions, and each of the others, each of `sizes` in turn,
/// wherever it occurs among them. The op refuses some of the results.
std::vector<Variant> stretched(const Case& sample, const Shape& sizes, int64_t most_elements) {
  std::set<std::pair<bool, int64_t>> found;
  for_each_shape(sample, [&](Shape& shape) {
    for (size_t d = 0; d < shape.size(); ++d) {
      found.emplace(d < 2, shape[d]);
    }
  });
  std::vector<Variant> variants;
  for (const std::pair<bool, int64_t>& old : found) {
    for (const int64_t size : sizes) {
      Case c = for_each_shape(sample, [&](Shape& shape) {
        for (size_t d = 0; d < shape.size(); ++d) {
          shape[d] = old == std::pair(d < 2, shape[d]) ? size : shape[d];
        }
      });
      for (OperandSpec& input : c.inputs) {
        input.limit = old == std::pair(true, input.limit) ? size : input.limit;
      }
      // Counted in floating point, since a size that occurs often would overflow.
      double most = 0;
      for_each_shape(c, [&](Shape& shape) {
        most = std::max(most, std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies()));
      });
      if (old.second > 1 && old.second != size && most <= static_cast<double>(most_elements)) {
        variants.push_back(
            {fmt::format("{}{}to{}", old.first ? "outer" : "inner", old.second, size),
             std::move(c)});
      }
    }
  }
  return variants;
}

std::vector<Variant> resized(const Op& op, const Case& sample, const std::vector<Shape>& all) {
  const Sizing sizing = sizing_of(op, sample);
  std::vector<Variant> variants;
  for (const Shape& sizes : all) {
    Variant& variant = variants.emplace_back(fmt::format("size{}", fmt::join(sizes, "x")));
    if (sizing == Sizing::lines) {
      variant.c = with_lines(sample, sizes);
    } else if (sizing == Sizing::matrices) {
      variant.c = with_matrices(sample, sizes);
    } else if (sizing == Sizing::factors) {
      variant.c = with_factors(sample, sizes);
    } else if (sizing == Sizing::scaled) {
      variant = {fmt::format("times{}", sizes[0]), scaled(sample, sizes[0])};
    } else {
      variant.c = with_shape(sample, sizes);
    }
  }
  return variants;
}

bool is_batched(const Case& sample) { return sample.inputs[0].shape.size() > 2; }

}  // namespace

bool takes_any_shape(const Op& op, const Case& sample) {
  if (sample.inputs.empty()) {
    return sample.outputs[0].shape.size() != 1;
  }
  return op.family == Family::elementwise;
}

Case with_shape(Case sample, const Shape& shape) {
  return for_each_shape(std::move(sample), [&](Shape& own) { own = shape; });
}

Shape broadcast_shape(const Case& sample) {
  detail::Dims common;
  for_each_shape(
      sample, [&](Shape& shape) { common = detail::broadcast_shapes("a sample", common, shape); });
  return {common.begin(), common.end()};
}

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
        sizes = {{4}};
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
      return with_lines(sample, draw(3));
    case Sizing::matrices:
      room *= 8;
      return with_matrices(sample, draw(is_batched(sample) ? 4 : 3));
    case Sizing::factors:
      room = 128;
      return with_factors(sample, draw(is_batched(sample) ? 3 : 2));
    default: {
      room = 64;
      const std::vector<Variant> variants = stretched(sample, draw(1), 1 << 13);
      return variants.empty() || !op.has_kernels() ? sample : random.pick(variants).c;
    }
  }
}

Case small(const Op& op, const Case& sample) {
  switch (sizing_of(op, sample)) {
    case Sizing::any_shape:
      return with_shape(sample, {2, 3, 35});
    case Sizing::any_length:
      return with_shape(sample, {67});
    case Sizing::lines:
      return with_lines(sample, {2, 35, 3});
    case Sizing::matrices:
      return with_matrices(sample, {5, 35, 7});
    default:
      return sample;
  }
}

Case square(const Op& op, const Case& sample) {
  switch (sizing_of(op, sample)) {
    case Sizing::any_shape:
      return with_shape(sample, {19, 19});
    case Sizing::matrices:
      return with_matrices(sample, {19, 19, 19});
    default:
      return sample;
  }
}

Case boxy(const Op& op, const Case& sample) {
  const Sizing sizing = sizing_of(op, sample);
  return sizing == Sizing::any_shape || sizing == Sizing::lines
             ? resized(op, sample, {{4, 4, 6}})[0].c
             : small(op, sample);
}

Case with_size_replaced(Case sample, int64_t from, int64_t to) {
  return for_each_shape(std::move(sample),
                        [&](Shape& shape) { std::ranges::replace(shape, from, to); });
}

Case roomy(const Op& op, const Case& sample) {
  switch (sizing_of(op, sample)) {
    case Sizing::any_shape:
      return with_shape(sample, sample.inputs.size() > 1 ? Shape{47, 47} : Shape{11, 47});
    case Sizing::lines:
      return with_lines(sample, line_dim(sample) + 1 == sample.inputs[0].shape.size()
                                    ? Shape{24, 19, 1}
                                    : Shape{2, 7, 19});
    case Sizing::matrices:
      return with_matrices(sample, {9, 7, 17});
    default:
      return sample;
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
