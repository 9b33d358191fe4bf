// A work-group computes a tile of the output, and each work-item 4 x 4 of it in registers. Slices
// of both factors pass through local memory, read along whichever dimension is closer together.
#include "number.h"

enum { kSide = kProductTile / 4, kDepth = 16 };

// 4 x 4 numbers, by rows. Intel's compiler would keep an array in memory.
#ifdef COMPUTE_INTEGER
typedef ulong16 Block;
static Block multiply_add_blocks(Block a, Block b, Block c) { return a * b + c; }
#else
typedef Number Block __attribute__((ext_vector_type(16)));
static Block multiply_add_blocks(Block a, Block b, Block c) { return fma(a, b, c); }
#endif

// The padding spreads a column over the banks.
typedef Number Slice[kDepth][kProductTile + 1];

// What lies past `extent` or `depth` is zero.
static void load_slice(local Slice* slice, const global void* data, uint dtype, long offset,
                       long extent, long step, long depth, long depth_step) {
  const bool along_depth = abs(depth_step) < abs(step);
  for (uint i = get_local_id(0); i < kDepth * kProductTile; i += kGroupSize) {
    const uint k = along_depth ? i % kDepth : i / kProductTile;
    const uint j = along_depth ? i / kDepth : i % kProductTile;
    (*slice)[k][j] =
        j < extent && k < depth ? load(data, dtype, offset + j * step + k * depth_step) : 0;
  }
}

// Every kSide-th number from `first` on, in the first row.
static Block spaced(const local Number* first) {
  Block block = 0;
  block.s0 = first[0];
  block.s1 = first[kSide];
  block.s2 = first[2 * kSide];
  block.s3 = first[3 * kSide];
  return block;
}

KERNEL tiled_product(ProductArguments arguments, Launch launch, global void* out,
                     const global void* a, const global void* b, const global void* bias) {
  local Slice a_slice;
  local Slice b_slice;
  const uint dtype = arguments.input_dtype;
  const uint x = get_local_id(0) % kSide;
  const uint y = get_local_id(0) / kSide;
  const ulong tile_columns = (arguments.n + kProductTile - 1) / kProductTile;
  const ulong tile_rows = (arguments.m + kProductTile - 1) / kProductTile;
  const long part = group_of(&launch) / arguments.groups_per_part;
  const ulong tile = group_of(&launch) % arguments.groups_per_part;
  const long first_column = tile % tile_columns * kProductTile;
  const long first_row = tile / tile_columns % tile_rows * kProductTile;
  const Offsets batch = locate(&arguments.batches, tile / tile_columns / tile_rows);

  Block sums = 0;
  const long end = min((part + 1) * arguments.part_length, arguments.k);
  for (long first = part * arguments.part_length; first < end; first += kDepth) {
    load_slice(&a_slice, a, dtype,
               batch.of[1] + first_row * arguments.a.row + first * arguments.a.column,
               arguments.m - first_row, arguments.a.row, end - first, arguments.a.column);
    load_slice(&b_slice, b, dtype,
               batch.of[2] + first * arguments.b.row + first_column * arguments.b.column,
               arguments.n - first_column, arguments.b.column, end - first, arguments.b.row);
    barrier(CLK_LOCAL_MEM_FENCE);  // the slices are whole
    for (uint k = 0; k < kDepth; ++k) {
      sums = multiply_add_blocks(spaced(&a_slice[k][y]).s0000111122223333,
                                 spaced(&b_slice[k][x]).s0123012301230123, sums);
    }
    barrier(CLK_LOCAL_MEM_FENCE);  // the slices are spent
  }

  const long start = batch.of[0] + part * arguments.part_step;
  for (uint i = 0; i < 16; ++i, sums = sums.s123456789abcdef0) {
    const long row = first_row + y + i / 4 * kSide;
    const long column = first_column + x + i % 4 * kSide;
    if (row < arguments.m && column < arguments.n) {
      const Number shift = bias && part == 0 ? load(bias, dtype, column * arguments.bias_step) : 0;
      store(out, arguments.output_dtype,
            start + row * arguments.out.row + column * arguments.out.column, plus(sums.s0, shift));
    }
  }
}
