#include "base/launch.hpp"
#include "products/any_element.hpp"
#include "products/tiled_product.hpp"

namespace tenon::gpu {
namespace {

constexpr int kTile = 64;                // a block's rows, and its columns
constexpr int kDepth = 16;               // the steps that it holds at a time
constexpr int kPatch = 4;                // a thread's rows, and its columns
constexpr int kAcross = kTile / kPatch;  // threads along each side
static_assert(kAcross * kAcross == kBlock);

/// What an index adds to the offsets and to the positions in `a`.
struct Place {
  int64_t a;
  int64_t b;
  int64_t out;
  int64_t bias;
  int64_t position[kSpatial];
};

class Axis {
 public:
  explicit Axis(const TiledProduct::Index& index) : rank_(index.rank) {
    for (int d = 0; d < rank_; ++d) {
      const TiledProduct::Dim& dim = index.dims[d];
      sizes_[d] = Divider<>(dim.size);
      steps_[d] = {dim.a, dim.b, dim.out, dim.bias, {}};
      steps_[d].position[dim.along] = dim.position;
      count *= dim.size;
    }
  }

  GPU_FUNCTION Place operator[](int64_t index) const {
    Place place{};
#pragma unroll 1
    for (int d = 0; d < rank_; ++d) {
      const int64_t i = d + 1 < rank_ ? sizes_[d].split(index) : index;
      place.a += i * steps_[d].a;
      place.b += i * steps_[d].b;
      place.out += i * steps_[d].out;
      place.bias += i * steps_[d].bias;
#pragma unroll
      for (int s = 0; s < kSpatial; ++s) {
        place.position[s] += i * steps_[d].position[s];
      }
    }
    return place;
  }

  int64_t count = 1;

 private:
  int rank_;
  Divider<> sizes_[kSpatial + 1];
  Place steps_[kSpatial + 1] = {};
};

struct Arguments {
  const void* a;
  const void* b;
  const void* bias;
  void* out;
  uint32_t dtype;
  Axis batch;
  Axis row;
  Axis step;
  Axis column;
  TiledProduct::Window windows[kSpatial];
  Divider<> spacings[kSpatial];
  // Which index neighbouring threads follow, so that their accesses coalesce.
  bool a_by_steps;
  bool b_by_steps;
  bool out_by_rows;
  // A long sum with few results is cut into parts, which `add_parts` adds up in order.
  int64_t part_steps;
  int64_t parts;
  Divider<> row_tiles;
  Divider<> column_tiles;
  Divider<> batches;
};

template <class Sum, bool has_windows>
GPU_FUNCTION Sum element_of_a(const Arguments& p, int64_t base, const Place& row,
                              const Place& step) {
  int64_t at = base + row.a + step.a;
  if constexpr (has_windows) {
#pragma unroll
    for (int s = 0; s < kSpatial; ++s) {
      const TiledProduct::Window& window = p.windows[s];
      int64_t position = row.position[s] + step.position[s] + window.origin;
      if (position < 0 || (window.spacing != 1 && p.spacings[s].split(position) != 0) ||
          position >= window.extent) {
        return 0;
      }
      at += position * window.stride;
    }
  }
  return load_any<Sum>(p.a, at, p.dtype);
}

template <class Sum>
GPU_FUNCTION void finish(const Arguments& p, const Place& batch, const Place& row,
                         const Place& column, Sum sum) {
  if (p.bias != nullptr) {
    sum += load_any<Sum>(p.bias, batch.bias + column.bias, p.dtype);
  }
  store_any(p.out, batch.out + row.out + column.out, p.dtype, sum);
}

template <class Sum, bool has_windows>
__global__ void __launch_bounds__(kBlock) multiply(Arguments p, int64_t tiles, Sum* parts) {
  using Patch = Pack<Sum, kPatch>;
  __shared__ Place rows[kTile];
  __shared__ Place columns[kTile];
  __shared__ Place steps[kDepth];
  // The spare patch at the end of each line spreads a column over the banks.
  __shared__ Patch a_tile[kDepth][kAcross + 1];
  __shared__ Patch b_tile[kDepth][kAcross + 1];
  const int thread = static_cast<int>(threadIdx.x);
  const int own_row = p.out_by_rows ? thread % kAcross : thread / kAcross;
  const int own_column = p.out_by_rows ? thread / kAcross : thread % kAcross;

  for (int64_t tile = blockIdx.x; tile < tiles; tile += gridDim.x) {
    int64_t part = tile;
    const int64_t first_column = p.column_tiles.split(part) * kTile;
    const int64_t first_row = p.row_tiles.split(part) * kTile;
    const int64_t batch_index = p.batches.split(part);
    const Place batch = p.batch[batch_index];
    const int64_t rows_left = p.row.count - first_row;
    const int64_t columns_left = p.column.count - first_column;
    const bool has_results = own_row * kPatch < rows_left && own_column * kPatch < columns_left;
    __syncthreads();
    if (thread < kTile) {
      rows[thread] = p.row[first_row + thread];
    } else if (thread < 2 * kTile) {
      columns[thread - kTile] = p.column[first_column + thread - kTile];
    }

    Sum sums[kPatch][kPatch] = {};
    const int64_t end = smaller((part + 1) * p.part_steps, p.step.count);
    for (int64_t first = part * p.part_steps; first < end; first += kDepth) {
      if (thread < kDepth) {
        steps[thread] = p.step[first + thread];
      }
      __syncthreads();
#pragma unroll
      for (int turn = 0; turn < kTile * kDepth / kBlock; ++turn) {
        const int n = turn * kBlock + thread;
        const int i = p.a_by_steps ? n / kDepth : n % kTile;
        const int k = p.a_by_steps ? n % kDepth : n / kTile;
        reinterpret_cast<Sum*>(a_tile[k])[i] =
            i < rows_left && first + k < end
                ? element_of_a<Sum, has_windows>(p, batch.a, rows[i], steps[k])
                : 0;
        const int j = p.b_by_steps ? n / kDepth : n % kTile;
        const int l = p.b_by_steps ? n % kDepth : n / kTile;
        reinterpret_cast<Sum*>(b_tile[l])[j] =
            j < columns_left && first + l < end
                ? load_any<Sum>(p.b, batch.b + steps[l].b + columns[j].b, p.dtype)
                : 0;
      }
      __syncthreads();
      if (has_results) {
#pragma unroll 4
        for (int k = 0; k < kDepth; ++k) {
          const Patch a = a_tile[k][own_row];
          const Patch b = b_tile[k][own_column];
#pragma unroll
          for (int n = 0; n < kPatch * kPatch; ++n) {
            sums[n / kPatch][n % kPatch] += a.get(n / kPatch) * b.get(n % kPatch);
          }
        }
      }
    }

#pragma unroll
    for (int n = 0; n < kPatch * kPatch; ++n) {
      const int i = own_row * kPatch + n / kPatch;
      const int j = own_column * kPatch + n % kPatch;
      if (i >= rows_left || j >= columns_left) {
        continue;
      }
      if (parts == nullptr) {
        finish(p, batch, rows[i], columns[j], sums[n / kPatch][n % kPatch]);
      } else {
        const int64_t line = (part * p.batch.count + batch_index) * p.row.count + first_row + i;
        parts[line * p.column.count + first_column + j] = sums[n / kPatch][n % kPatch];
      }
    }
  }
}

template <class Sum>
__global__ void add_parts(Arguments p, Divider<> columns, Divider<> rows, const Sum* parts) {
  const int64_t count = p.batch.count * p.row.count * p.column.count;
  for (int64_t item = first_item(); item < count; item += item_step()) {
    Sum sum = 0;
    for (int64_t part = 0; part < p.parts; ++part) {
      sum += parts[part * count + item];
    }
    int64_t batch = item;
    const int64_t column = columns.split(batch);
    const int64_t row = rows.split(batch);
    finish(p, p.batch[batch], p.row[row], p.column[column], sum);
  }
}

template <class Sum, bool has_windows>
void launch_product(const TenonCall& call, const Arguments& p, int64_t tiles) {
  const int64_t count = p.batch.count * p.row.count * p.column.count;
  Sum* parts = p.parts > 1 ? workspace<Sum>(call, p.parts * count) : nullptr;
  launch(call, multiply<Sum, has_windows>, {capped_blocks(tiles * p.parts)}, p, tiles * p.parts,
         parts);
  if (parts != nullptr) {
    launch(call, add_parts<Sum>, grid_for(count), p, Divider<>(p.column.count),
           Divider<>(p.row.count), parts);
  }
}

/// How far apart in an operand the first two values of an index are, or would be if it had two.
int64_t distance(const TiledProduct& product, const TiledProduct::Index& index,
                 int64_t TiledProduct::Dim::* operand) {
  for (int d = 0; d < index.rank; ++d) {
    const TiledProduct::Dim& dim = index.dims[d];
    if (dim.size > 1) {
      const int64_t through_window =
          operand == &TiledProduct::Dim::a ? dim.position * product.windows[dim.along].stride : 0;
      return larger(dim.*operand + through_window, -(dim.*operand + through_window));
    }
  }
  return INT64_MAX;
}

}  // namespace

void TiledProduct::run(const TenonCall& call) const {
  Arguments p{data<void>(a), data<void>(b), data<void>(bias), data<void>(out), call.dtype,
              Axis(batch),   Axis(row),     Axis(step),       Axis(column)};
  for (int s = 0; s < kSpatial; ++s) {
    p.windows[s] = windows[s];
    p.spacings[s] = Divider<>(windows[s].spacing);
  }
  p.a_by_steps = distance(*this, step, &Dim::a) < distance(*this, row, &Dim::a);
  p.b_by_steps = distance(*this, step, &Dim::b) < distance(*this, column, &Dim::b);
  p.out_by_rows = distance(*this, row, &Dim::out) < distance(*this, column, &Dim::out);
  p.row_tiles = Divider<>(ceil_div(p.row.count, kTile));
  p.column_tiles = Divider<>(ceil_div(p.column.count, kTile));
  p.batches = Divider<>(p.batch.count);
  const int64_t tiles = p.batch.count * p.row_tiles.divisor * p.column_tiles.divisor;
  constexpr int64_t kLeastPart = 256;
  const int64_t wanted_parts = ceil_div(4 * int64_t{call.device->multiprocessors}, tiles);
  p.part_steps = larger(ceil_div(p.step.count, wanted_parts * kDepth) * kDepth, kLeastPart);
  p.parts = ceil_div(p.step.count, p.part_steps);

  if ((TENON_DTYPE(call.dtype) & kIntegers) != 0) {
    launch_product<uint64_t, false>(call, p, tiles);
  } else if (call.dtype == TENON_FLOAT64) {
    launch_product<double, true>(call, p, tiles);
  } else if (has_windows) {
    launch_product<float, true>(call, p, tiles);
  } else {
    launch_product<float, false>(call, p, tiles);
  }
}

}  // namespace tenon::gpu
