#include "ops/geometry.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>

namespace tenon::level_zero {

static_assert(int{kBool} == TENON_BOOL && int{kUint8} == TENON_UINT8 && int{kInt8} == TENON_INT8 &&
              int{kInt16} == TENON_INT16 && int{kInt32} == TENON_INT32 &&
              int{kInt64} == TENON_INT64 && int{kFloat16} == TENON_FLOAT16 &&
              int{kBfloat16} == TENON_BFLOAT16 && int{kFloat32} == TENON_FLOAT32 &&
              int{kFloat64} == TENON_FLOAT64);

uint32_t bits_for(int64_t count) { return std::bit_width(static_cast<uint64_t>(count - 1)); }

void* address_of(const View& view) {
  return static_cast<char*>(view.buffer) + view.offset * sdk::element_size(view.dtype);
}

uint32_t compute_dtype(uint32_t dtype) {
  if (!sdk::is_float(dtype)) {
    return TENON_INT64;
  }
  return dtype == TENON_FLOAT64 ? TENON_FLOAT64 : TENON_FLOAT32;
}

View resized(View view, int dim, int64_t size) {
  view.shape[dim] = size;
  return view;
}

View restrided(View view, int dim, int64_t stride) {
  view.strides[dim] = stride;
  return view;
}

View packed(void* address, uint32_t dtype, View shape, int innermost) {
  shape.buffer = address;
  shape.dtype = dtype;
  shape.offset = 0;
  shape.strides[innermost] = 1;
  int64_t stride = shape.shape[innermost];
  for (int d = shape.rank - 1; d >= 0; --d) {
    if (d != innermost) {
      shape.strides[d] = stride;
      stride *= shape.shape[d];
    }
  }
  return shape;
}

Walk walk_of(const View& lead, std::initializer_list<const View*> operands) {
  // By insertion, innermost first. What the lead only repeats goes last.
  const auto spread = [&](int d) { return static_cast<uint64_t>(std::abs(lead.strides[d])) - 1; };
  int order[TENON_MAX_RANK];
  int count = 0;
  for (int d = lead.rank - 1; d >= 0; --d) {
    if (lead.shape[d] > 1) {
      int place = count++;
      for (; place > 0 && spread(order[place - 1]) > spread(d); --place) {
        order[place] = order[place - 1];
      }
      order[place] = d;
    }
  }

  Walk walk = {
      .count = static_cast<uint64_t>(lead.numel()), .rank = 1, .dimensions = {{.size = 1}}};
  for (int i = 0; i < count; ++i) {
    Dimension next = {.size = static_cast<uint64_t>(lead.shape[order[i]])};
    Dimension& last = walk.dimensions[walk.rank - 1];
    bool continues = true;
    int operand = 0;
    for (const View* view : operands) {
      next.strides[operand] = view->strides[order[i]];
      continues &= next.strides[operand] == last.strides[operand] * static_cast<int64_t>(last.size);
      ++operand;
    }
    if (i == 0) {
      last = next;
    } else if (continues) {
      last.size *= next.size;
    } else {
      walk.dimensions[walk.rank++] = next;
    }
  }

  // The outermost is never divided by.
  for (uint32_t d = 0; d + 1 < walk.rank && walk.count <= uint64_t{1} << 31; ++d) {
    Dimension& dimension = walk.dimensions[d];
    dimension.shift = bits_for(static_cast<int64_t>(dimension.size));
    const uint64_t excess = (uint64_t{1} << dimension.shift) - dimension.size;
    dimension.magic = static_cast<uint32_t>((excess << 32) / dimension.size + 1);
  }
  return walk;
}

Lines lines_of(const View& lead, int dim, std::initializer_list<const View*> operands) {
  Lines lines = {.starts = walk_of(resized(lead, dim, 1), operands), .length = lead.shape[dim]};
  std::ranges::transform(operands, lines.steps,
                         [&](const View* view) { return view->strides[dim]; });
  return lines;
}

}  // namespace tenon::level_zero
