// matmul and matmul_bias.
#include <algorithm>

#include "ops/geometry.hpp"
#include "ops/ops.hpp"

namespace tenon::level_zero {
namespace {

/// A shorter sum is not worth a second pass.
constexpr int64_t kLeastPart = 128;

MatrixStrides strides_of(const View& matrix) {
  return {matrix.strides[matrix.rank - 2], matrix.strides[matrix.rank - 1]};
}

}  // namespace

void matmul(const Call& call) {
  const View a = call.input(0);
  const View b = call.input(1);
  const View bias = call.raw.input_count > 2 ? call.input(2) : View{};
  const View out = call.output();
  const int last = out.rank - 1;
  const int64_t m = out.shape[last - 1];
  const int64_t n = out.shape[last];
  const int64_t k = a.shape[last];

  // Tiles pay if the output fills an eighth of them.
  const int64_t tiles = divide_up(m, kProductTile) * divide_up(n, kProductTile);
  const bool tiled = 8 * m * n >= tiles * kProductTile * kProductTile;
  const int64_t groups = tiled ? out.numel() / (m * n) * tiles : divide_up(out.numel(), kGroupSize);
  const int64_t most_parts =
      std::min(call.gpu.resident_items / kGroupSize / groups, k / kLeastPart);
  const int64_t part_length = divide_up(k, std::max<int64_t>(most_parts, 1));
  const int64_t parts = divide_up(k, part_length);

  View sums = out;
  if (parts > 1) {
    const uint32_t dtype = compute_dtype(out.dtype);
    sums = packed(call.scratch(parts * out.numel() * sdk::element_size(dtype)), dtype, out, last);
  }
  const ProductArguments arguments = {
      .batches = walk_of(resized(resized(sums, last, 1), last - 1, 1), {&sums, &a, &b}),
      .out = strides_of(sums),
      .a = strides_of(a),
      .b = strides_of(b),
      .bias_step = bias.strides[0],
      .m = m,
      .n = n,
      .k = k,
      .part_length = part_length,
      .part_step = out.numel(),
      .groups_per_part = static_cast<uint64_t>(groups),
      .input_dtype = a.dtype,
      .output_dtype = sums.dtype};
  call.launch(tiled ? spirv::tiled_product : spirv::narrow_product, a.dtype, groups * parts,
              arguments, {address_of(sums), address_of(a), address_of(b), address_of(bias)});

  if (parts > 1) {
    // The parts are one more dimension, which the lines run along.
    View total = resized(out, out.rank, 1);
    sums = restrided(resized(sums, out.rank, parts), out.rank, out.numel());
    total.rank = sums.rank = out.rank + 1;
    reduce_into(call, total, sums, out.rank, TENON_COMBINE_SUM);
  }
}

}  // namespace tenon::level_zero
