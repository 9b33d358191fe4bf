#include "checks/placement.hpp"

#include <cstring>

#include "tensor/dims.hpp"

namespace tenon::conformance {
namespace {

using detail::Dims;

/// Outermost first.
Dims order_for(Layout layout, size_t rank, Random& random) {
  Dims order = detail::first_dims(rank);
  if (rank >= 2 && layout == Layout::transposed) {
    std::swap(order[rank - 1], order[random.one_in(2) ? rank - 2 : 0]);
  } else if (rank >= 2 && layout == Layout::channels_last) {
    const int channels = rank == 2 ? 0 : 1;
    std::rotate(order.begin() + channels, order.begin() + channels + 1, order.end());
  }
  return order;
}

/// A mask with at least one of the dimensions longer than 1, if there are any.
uint32_t some_dims(const Shape& shape, Random& random) {
  std::vector<uint32_t> bits;
  for (size_t d = 0; d < shape.size(); ++d) {
    if (shape[d] > 1) {
      bits.push_back(1U << d);
    }
  }
  if (bits.empty()) {
    return 0;
  }
  const uint32_t one = random.pick(bits);
  return one | (random.one_in(3) ? static_cast<uint32_t>(random.bits()) : 0);
}

int64_t lowest(const Placement& placement) {
  return element_count(placement.shape) == 0
             ? 0
             : detail::reach(placement.shape, placement.strides).low;
}

}  // namespace

Placement place(DType dtype, const Shape& shape, Layout layout, Random random, int64_t alignment) {
  const size_t rank = shape.size();
  Placement placement{dtype, shape, Shape(rank)};
  const Dims order = order_for(layout, rank, random);
  const uint32_t chosen = some_dims(shape, random);
  int64_t stride = layout == Layout::stepped ? random.between(2, 3) : 1;
  for (size_t i = rank; i-- > 0;) {
    const int64_t d = order[i];
    const bool is_chosen = (chosen >> d & 1) != 0;
    if (layout == Layout::overlapping) {
      placement.strides[d] = rank == 1 ? 0 : 1;
    } else if (layout != Layout::contiguous && shape[d] == 1) {
      // It means nothing, so nothing may depend on it.
      placement.strides[d] = random.between(0, 7);
    } else if (layout != Layout::number && !(layout == Layout::expanded && is_chosen)) {
      placement.strides[d] = layout == Layout::reversed && is_chosen ? -stride : stride;
      stride *= std::max<int64_t>(shape[d], 1);
      stride += layout == Layout::padded && (i + 1 == rank || is_chosen) ? random.between(1, 3) : 0;
    }
  }
  const int64_t step = std::max<int64_t>(alignment / element_size(dtype), 1);
  const bool displaced = layout == Layout::offset || layout == Layout::stepped;
  placement.offset = (step - 1 - lowest(placement)) / step * step + (displaced ? step : 0);
  return placement;
}

Placement place_over(const Placement& input, const Shape& shape, Layout layout) {
  Placement output = input;
  if (shape != input.shape) {
    output = place(input.dtype, shape, Layout::contiguous, Random(0, ""));
  }
  if (layout == Layout::shifted) {
    // Forwards, so that a loop in the usual order overwrites what it has yet to read.
    output.offset += shape.empty() ? 1 : std::max<int64_t>(output.strides.back(), 1);
  } else if (layout == Layout::mirrored) {
    for (int64_t& stride : output.strides) {
      stride = -stride;
    }
    output.offset = -lowest(output);
  }
  return output;
}

}  // namespace tenon::conformance
