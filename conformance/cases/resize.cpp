#include "cases/resize.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "cases/samples.hpp"

namespace tenon::conformance {
namespace {

using detail::Family;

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
  // Indices are longer than what they point into, so that some are repeated. The smallest case
  // has one element in every operand.
  const bool is_single = std::ranges::all_of(sizes, [](int64_t size) { return size == 1; });
  const int64_t longer = is_single ? 1 : length + length / 8 + 2;
  for (OperandSpec& input : c.inputs) {
    const int64_t own = input.shape[dim] == old_length ? length : longer;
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

}  // namespace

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

}  // namespace tenon::conformance
