#include "cases/resize.hpp"

#include <fmt/ranges.h>

#include <algorithm>

#include "cases/samples.hpp"

namespace tenon::conformance {
namespace {

using detail::Family;

/// How an op's samples can be resized.
enum class Sizing : uint8_t { any_shape, any_length, lines, matrices, scaled };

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
  return op.family == Family::matrix ? Sizing::matrices : Sizing::scaled;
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

/// `sizes` is {outer, length, inner}; an outer or inner size of 1 is left out of the shape.
Case with_lines(Case c, const Shape& sizes) {
  const size_t dim = line_dim(c);
  const int64_t old_length = c.inputs[0].shape[dim];
  for (OperandSpec& input : c.inputs) {
    // Indices are longer than what they point into, so that some are repeated.
    input.shape = {input.shape[dim] == old_length ? sizes[1] : sizes[1] + sizes[1] / 8 + 2};
    if (sizes[0] != 1) {
      input.shape.insert(input.shape.begin(), sizes[0]);
    }
    if (sizes[2] != 1) {
      input.shape.push_back(sizes[2]);
    }
    input.limit = sizes[1];
  }
  c.attrs[0] = sizes[0] != 1 ? "1" : "0";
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

/// Multiplies the first two sizes, which are batches, channels or features in most ops.
Case scaled(const Case& sample, int64_t factor) {
  return for_each_shape(sample, [&](Shape& shape) {
    for (size_t d = 0; d < std::min<size_t>(shape.size(), 2); ++d) {
      shape[d] *= factor;
    }
  });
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
      sizes = {{1, 1}, {5, 1, 7}, {17, 33}, {65, 3}, {2, 3, 1, 2, 3, 2}, Shape(kMaxRank, 1)};
      sizes.back()[0] = sizes.back()[7] = sizes.back()[15] = 2;
      [[fallthrough]];
    case Sizing::any_length:
      for (const int64_t length : {1, 3, 7, 9, 15, 17, 31, 33, 63, 64, 65, 127, 129, 255, 257}) {
        sizes.push_back({length});
      }
      break;
    case Sizing::lines:
      sizes = {{1, 1, 1},  {3, 1, 5},  {1, 7, 1},   {2, 9, 1},   {3, 15, 1},
               {1, 17, 3}, {5, 31, 1}, {2, 33, 17}, {3, 64, 1},  {1, 3, 65},
               {65, 2, 1}, {2, 65, 1}, {1, 127, 9}, {3, 257, 1}, {1, 1025, 1}};
      break;
    case Sizing::matrices:
      sizes = {{1, 1, 1},  {1, 33, 1},   {1, 17, 65},  {65, 15, 1}, {9, 1, 7},
               {8, 8, 16}, {15, 31, 17}, {33, 65, 31}, {3, 257, 5}};
      for (const int64_t size : {515, 1027}) {
        sizes.insert(sizes.end(), {{size, 3, 2}, {2, size, 3}, {3, 2, size}});
      }
      if (is_batched(sample)) {
        sizes = {{1, 1, 1, 1}, {3, 1, 9, 17}, {17, 2, 3, 2}, {2, 17, 33, 15}, {2, 1, 3, 4, 5, 6}};
      }
      break;
    case Sizing::scaled:
      if (op.has_kernels()) {
        sizes = {{2}};
      }
      break;
  }
  return resized(op, sample, sizes);
}

std::vector<Variant> large_sizes(const Op& op, const Case& sample) {
  std::vector<Shape> sizes;
  switch (sizing_of(op, sample)) {
    case Sizing::any_shape:
      sizes = {{259, 257}};
      break;
    case Sizing::any_length:
      sizes = {{65539}};
      break;
    case Sizing::lines:
      sizes = {{1, 65539, 1}, {515, 129, 1}, {1, 2053, 33}};
      break;
    case Sizing::matrices:
      sizes = {{67, 131, 65}, {3, 8195, 2}};
      if (is_batched(sample)) {
        sizes = {{65537, 1, 2, 1}};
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
  const Sizing sizing = sizing_of(op, sample);
  if (sizing != Sizing::any_shape && sizing != Sizing::any_length) {
    return {};
  }
  const Shape smaller = sizing == Sizing::any_shape ? Shape{363, 365} : Shape{(1 << 17) + 3};
  return resized(op, sample, {smaller, {(1 << 20) + 3}});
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
