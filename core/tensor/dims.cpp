#include "tensor/dims.hpp"

#include <fmt/ranges.h>

#include <cstdlib>
#include <numeric>
#include <ostream>

namespace tenon {

std::string to_string(IntArrayRef list) { return fmt::format("[{}]", fmt::join(list, ", ")); }

std::ostream& operator<<(std::ostream& stream, IntArrayRef list) {
  return stream << to_string(list);
}

namespace detail {
namespace {

/// Leaves room to count bytes, and to add two extents, in 64 bits.
constexpr int64_t kMaxElements = int64_t{1} << 58;

}  // namespace

void throw_too_many_dims(size_t count) {
  fail("a tensor can have at most {} dimensions, not {}", kMaxRank, count);
}

void throw_bad_dim(std::string_view op, int64_t dim, int64_t rank) {
  const int64_t count = std::max<int64_t>(rank, 1);
  fail<IndexError>("{}: dimension {} is out of range for a tensor of {} dimensions: use {} to {}",
                   op, dim, rank, -count, count - 1);
}

uint32_t dim_mask(std::string_view op, IntArrayRef dims, int64_t rank) {
  uint32_t mask = 0;
  for (const int64_t dim : dims) {
    const uint32_t bit = 1U << wrap_dim(op, dim, rank);
    if ((mask & bit) != 0) {
      fail("{}: {} names dimension {} twice", op, dims, wrap_dim(op, dim, rank));
    }
    mask |= bit;
  }
  return mask;
}

int64_t checked_numel(IntArrayRef sizes) {
  // An empty tensor has strides too, so the other sizes must not overflow either.
  int64_t count = 1;
  bool empty = false;
  for (const int64_t size : sizes) {
    if (size < 0) [[unlikely]] {
      fail("the shape {} has a negative size", sizes);
    }
    empty = empty || size == 0;
    if (__builtin_mul_overflow(count, std::max<int64_t>(size, 1), &count) || count > kMaxElements)
        [[unlikely]] {
      fail("the shape {} has too many elements to count", sizes);
    }
  }
  return empty ? 0 : count;
}

Dims first_dims(size_t count) {
  Dims dims;
  dims.resize(count);
  std::iota(dims.begin(), dims.end(), 0);
  return dims;
}

Dims broadcast_shapes(std::string_view op, IntArrayRef a, IntArrayRef b) {
  const IntArrayRef shorter = a.size() < b.size() ? a : b;
  Dims result = a.size() < b.size() ? b : a;
  for (size_t i = 0; i < shorter.size(); ++i) {
    int64_t& size = result[result.size() - shorter.size() + i];
    if (size == 1) {
      size = shorter[i];
    } else if (shorter[i] != size && shorter[i] != 1) {
      fail("{}: cannot broadcast {} with {}: their sizes differ in dimension {}, and neither is 1",
           op, a, b, static_cast<int64_t>(i) - static_cast<int64_t>(shorter.size()));
    }
  }
  return result;
}

Dims expanded_strides(IntArrayRef sizes, IntArrayRef strides, IntArrayRef shape) {
  Dims result(shape.size(), 0);
  const size_t added = shape.size() - sizes.size();
  for (size_t d = 0; d < sizes.size(); ++d) {
    result[added + d] = sizes[d] == shape[added + d] ? strides[d] : 0;
  }
  return result;
}

Dims memory_order(IntArrayRef sizes, IntArrayRef strides) {
  // A dimension of size 1 or stride 0 says nothing about order, and stays where it is.
  Dims order = first_dims(sizes.size());
  const auto tells = [&](int64_t dim) { return sizes[dim] > 1 && strides[dim] != 0; };
  for (size_t i = 1; i < order.size(); ++i) {
    size_t moving = i;
    for (size_t j = i; j-- > 0 && tells(order[moving]);) {
      if (tells(order[j]) && std::abs(strides[order[j]]) < std::abs(strides[order[moving]])) {
        std::swap(order[j], order[moving]);
        moving = j;
      }
    }
  }
  return order;
}

Dims dense_strides(IntArrayRef sizes, IntArrayRef order) {
  checked_numel(sizes);
  Dims strides;
  strides.resize(sizes.size());
  int64_t stride = 1;
  for (size_t i = order.size(); i-- > 0;) {
    strides[order[i]] = stride;
    stride *= std::max<int64_t>(sizes[order[i]], 1);
  }
  return strides;
}

Dims contiguous_strides(IntArrayRef sizes) {
  return dense_strides(sizes, first_dims(sizes.size()));
}

bool is_dense(IntArrayRef sizes, IntArrayRef strides) {
  const Dims order = memory_order(sizes, strides);
  int64_t expected = 1;
  for (size_t i = order.size(); i-- > 0;) {
    if (sizes[order[i]] != 1 && strides[order[i]] != expected) {
      return false;
    }
    expected *= sizes[order[i]];
  }
  return true;
}

Reach reach(IntArrayRef sizes, IntArrayRef strides) {
  Reach result;
  for (size_t d = 0; d < sizes.size(); ++d) {
    int64_t span = 0;
    const bool fits =
        !__builtin_mul_overflow(std::max<int64_t>(sizes[d] - 1, 0), strides[d], &span) &&
        span <= kMaxElements && span >= -kMaxElements;
    if (fits) {
      (span < 0 ? result.low : result.high) += span;
    }
    if (!fits || result.extent() > kMaxElements) {
      fail("the shape {} with strides {} reaches too far to count", sizes, strides);
    }
  }
  return result;
}

std::optional<Dims> strides_for_view(IntArrayRef sizes, IntArrayRef strides,
                                     IntArrayRef new_sizes) {
  if (product(sizes) <= 1) {
    return sizes == new_sizes ? Dims(strides) : contiguous_strides(new_sizes);
  }
  // From the last dimension on: each run of old dimensions that steps evenly through memory must be
  // split exactly by new ones.
  Dims result(new_sizes.size(), 0);
  size_t old_dim = sizes.size();
  int64_t stride = 1;
  int64_t left_in_run = 1;
  for (size_t d = new_sizes.size(); d-- > 0;) {
    if (left_in_run == 1 && new_sizes[d] != 1) {
      while (sizes[old_dim - 1] == 1) {
        --old_dim;
      }
      stride = strides[old_dim - 1];
      while (old_dim > 0 &&
             (sizes[old_dim - 1] == 1 || strides[old_dim - 1] == stride * left_in_run)) {
        left_in_run *= sizes[--old_dim];
      }
    }
    if (left_in_run % new_sizes[d] != 0) {
      return std::nullopt;
    }
    result[d] = stride;
    stride *= new_sizes[d];
    left_in_run /= new_sizes[d];
  }
  return result;
}

}  // namespace detail
}  // namespace tenon
