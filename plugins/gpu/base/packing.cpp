#include "base/packing.hpp"

#include <cstdlib>
#include <cstring>

#include "base/call.hpp"

namespace tenon::gpu {
namespace {

/// Splits dimension `d` in two, and returns the faster part, of `size`.
Layout::Dim split_off(Layout& layout, int d, int64_t size) {
  Layout::Dim& slower = layout.dims[d];
  Layout::Dim faster = slower;
  faster.size = size;
  slower.size /= size;
  for (int i = 0; i < layout.operands; ++i) {
    slower.strides[i] *= size;
  }
  return faster;
}

/// Where `operand` is contiguous in another dimension than the packs', renumbers them so that a
/// warp takes 4 packs from each of 8 rows. It then uses whole sectors of both kinds of operand.
bool number_in_tiles(Layout& layout, int operand) {
  for (int d = 1; d < layout.rank; ++d) {
    const int64_t size = layout.dims[d].size;
    if (std::llabs(layout.dims[d].strides[operand]) == 1 && size % 8 == 0) {
      const Layout::Dim rows = split_off(layout, d, smaller<int64_t>(size & -size, 64));
      const Layout::Dim packs = split_off(layout, 0, 4);
      layout.insert(0, rows);
      layout.insert(0, packs);
      return true;
    }
  }
  return false;
}

}  // namespace

Packing cut_into_packs(Layout& layout, const TenonTensor* const* tensors, int width,
                       const PackOptions& options, WalkOperand* operands) {
  const int count = layout.operands;
  Layout::Dim& cut = layout.dims[options.dim];
  const auto can_pack = [&](int i) {
    return options.dim == 0 && cut.strides[i] == 1 && (options.unaligned >> i & 1) == 0 &&
           is_aligned(tenon_data(tensors[i]), smaller(16, width * element_size(tensors[i]))) &&
           layout.steps_by(i, width, 1);
  };
  const bool is_adjacent = can_pack(0);
  const int64_t columns = cut.size;
  const int64_t packs = ceil_div(columns, width);

  Packing packing{};
  if (is_adjacent) {
    packing.column_step = 1;
    packing.after = static_cast<int>(columns % width);
    packing.before = width;
    packing.boundary = columns - packing.after;
  } else {
    packing.column_step = packs;
    packing.after = static_cast<int>(columns / packs);
    packing.before = packing.after + 1;
    packing.boundary = columns % packs;
  }

  packing.is_flat = is_adjacent && layout.rank == 1;
  for (int i = 0; i < count; ++i) {
    WalkOperand& operand = operands[i];
    operand = {data<void>(tensors[i]), cut.strides[i] * packing.column_step, Access::stepped};
    if (tensors[i] == nullptr || (tensors[i]->flags & TENON_TENSOR_SCALAR) != 0) {
      operand.access = Access::scalar;
      if (tensors[i] != nullptr) {
        std::memcpy(&operand.step, operand.address, element_size(tensors[i]));
      }
    } else if (is_adjacent && can_pack(i)) {
      operand.access = Access::packed;
    } else {
      operand.access = cut.strides[i] == 0 ? Access::repeated : Access::stepped;
      packing.is_flat = packing.is_flat && cut.strides[i] == 1;
    }
  }

  // The new operand's strides are 0 so far.
  cut.strides[layout.operands++] = 1;
  cut.size = packs;
  for (int i = 0; i <= count && is_adjacent; ++i) {
    cut.strides[i] *= width;
  }
  packing.items = layout.count();

  if (options.in_tiles && is_adjacent && packs % 4 == 0 && layout.rank + 2 <= kMaxDims) {
    for (int i = 1; i < count; ++i) {
      if (operands[i].access == Access::stepped && std::llabs(operands[i].step) > 1 &&
          number_in_tiles(layout, i)) {
        break;
      }
    }
  }
  return packing;
}

}  // namespace tenon::gpu
