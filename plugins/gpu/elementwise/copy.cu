// Copies and conversions. A kernel serves all the dtypes of two sizes.
#include "elementwise/copy.hpp"
#include "elementwise/family.hpp"

namespace tenon::gpu {
namespace {

/// Calls `body` with a zero of the dtype's type, which has the size of Raw.
template <class Raw, class Body>
GPU_FUNCTION void with_type(uint32_t dtype, Body body) {
  if constexpr (sizeof(Raw) == 1) {
    dtype == TENON_BOOL ? body(Bool{}) : dtype == TENON_UINT8 ? body(uint8_t{}) : body(int8_t{});
  } else if constexpr (sizeof(Raw) == 2) {
    dtype == TENON_BFLOAT16  ? body(BFloat16{})
    : dtype == TENON_FLOAT16 ? body(Float16{})
                             : body(int16_t{});
  } else if constexpr (sizeof(Raw) == 4) {
    dtype == TENON_FLOAT32 ? body(float{}) : body(int32_t{});
  } else {
    dtype == TENON_INT64 ? body(int64_t{}) : body(double{});
  }
}

template <class RawTo, class RawFrom>
constexpr int kCopyWidth = smaller(kWidth<RawTo>, kWidth<RawFrom>);

template <class RawTo, class RawFrom>
__global__ void __launch_bounds__(kBlock)
    copy_kernel(const Walk<2> walk, uint32_t to, uint32_t from) {
  constexpr int kCount = kCopyWidth<RawTo, RawFrom>;
  if (own_item() >= walk.packing.items) {
    return;
  }
  const Cursor<2, kCount> cursor(walk, own_item());
  const auto input = cursor.template load<RawFrom>(1);
  Pack<RawTo, kCount> output{};
  if constexpr (std::is_same_v<RawTo, RawFrom>) {
    output = input;
  }
  if (to != from || to == TENON_BOOL) {
    with_type<RawFrom>(from, [&](auto source) {
      using From = decltype(source);
      Wide<From> values[kCount];
      bit_cast<Pack<From, kCount>>(input).widen_into(values);
      with_type<RawTo>(to, [&](auto target) {
        output = bit_cast<Pack<RawTo, kCount>>(Pack<decltype(target), kCount>::narrowed(values));
      });
    });
  }
  cursor.store(0, output);
}

constexpr int kTile = 64;

/// The output is contiguous along its columns, and the input along its rows.
struct Transposition {
  int64_t columns;
  int64_t rows;
  int64_t out_row_stride;
  int64_t x_column_stride;
  int64_t tiles;
  /// A tile's first element in the output and in the input, its first column and its first row.
  Offsets<4> corners;
};

template <class Raw>
__global__ void __launch_bounds__(kBlock)
    transpose_kernel(Raw* __restrict__ out, const Raw* __restrict__ x, const Transposition plan) {
  // A row is an odd number of banks, so that a column meets them all.
  __shared__ Raw tile[kTile][kTile + larger<size_t>(1, 4 / sizeof(Raw))];
  if (own_block() >= plan.tiles) {
    return;
  }
  const auto corner = plan.corners(own_block());
  const int columns = static_cast<int>(smaller<int64_t>(kTile, plan.columns - corner[2]));
  const int rows = static_cast<int>(smaller<int64_t>(kTile, plan.rows - corner[3]));
  constexpr int kStep = kBlock / kTile;
  const int along = static_cast<int>(threadIdx.x % kTile);
  const int first = static_cast<int>(threadIdx.x / kTile);

  Raw held[kTile / kStep] = {};
#pragma unroll
  for (int i = 0; i < kTile / kStep; ++i) {
    if (const int column = first + i * kStep; column < columns && along < rows) {
      held[i] = x[corner[1] + column * plan.x_column_stride + along];
    }
  }
#pragma unroll
  for (int i = 0; i < kTile / kStep; ++i) {
    tile[first + i * kStep][along] = held[i];
  }
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kTile / kStep; ++i) {
    if (const int row = first + i * kStep; row < rows && along < columns) {
      out[corner[0] + row * plan.out_row_stride + along] = tile[along][row];
    }
  }
}

/// Makes dimension `d` count tiles, and `operand` the position in it. Returns its old size.
int64_t cut_into_tiles(Layout& layout, int d, int operand) {
  Layout::Dim& dim = layout.dims[d];
  const int64_t size = dim.size;
  dim.size = ceil_div(size, kTile);
  dim.strides[0] *= kTile;
  dim.strides[1] *= kTile;
  dim.strides[operand] = kTile;
  return size;
}

/// Returns false if the copy is not a transposition that fills half of a tile's side.
bool try_transposing(const TenonCall& call, const TenonTensor* out, const TenonTensor* x,
                     Layout layout) {
  const Layout::Dim columns = layout.dims[0];
  int d = 1;
  while (d < layout.rank && layout.dims[d].strides[1] != 1) {
    ++d;
  }
  if (d == layout.rank || columns.strides[0] != 1 || columns.strides[1] == 0 ||
      columns.strides[1] == 1 || smaller(columns.size, layout.dims[d].size) < kTile / 2) {
    return false;
  }
  layout.operands = 4;
  Transposition plan{.out_row_stride = layout.dims[d].strides[0],
                     .x_column_stride = columns.strides[1]};
  plan.columns = cut_into_tiles(layout, 0, 2);
  plan.rows = cut_into_tiles(layout, d, 3);
  plan.tiles = layout.count();
  plan.corners = Offsets<4>(layout);
  dispatch_size(element_size(out), [&]<class Raw>(Raw) {
    launch(call, transpose_kernel<Raw>, {whole_grid(plan.tiles)}, data<Raw>(out), data<Raw>(x),
           plan);
  });
  return true;
}

void copy(const TenonCall& call) { copy_tensor(call, call.outputs[0], call.inputs[0]); }

const Registration entries = {strided<copy>(TENON_OP_COPY, kAll, kElementwise)};

}  // namespace

void copy_tensor(const TenonCall& call, const TenonTensor* out, const TenonTensor* x) {
  const Layout layout({out, x});
  if (layout.rank > 1 && out->dtype == x->dtype && x->dtype != TENON_BOOL &&
      try_transposing(call, out, x, layout)) {
    return;
  }
  dispatch_size(element_size(out), [&]<class RawTo>(RawTo) {
    dispatch_size(element_size(x), [&]<class RawFrom>(RawFrom) {
      const Walk<2> walk({out, x}, kCopyWidth<RawTo, RawFrom>, layout, {.in_tiles = true});
      launch(call, copy_kernel<RawTo, RawFrom>, thread_for_each(walk.packing.items), walk,
             out->dtype, x->dtype);
    });
  });
}

}  // namespace tenon::gpu
