#include "elementwise/elementwise.hpp"

#include <hwy/cache_control.h>

#include <atomic>
#include <cstdlib>

#include "base/caches.hpp"
#include "simd/tile.hpp"

namespace tenon_cpu {
namespace {

// Small enough that the tiles of all operands stay in the first two levels of cache.
constexpr int64_t tile_bytes = 16 << 10;
// The least height of a tile that is read down its columns: whole cache lines, in every dtype.
constexpr int64_t transposed_rows = 64;

// Cuts operands into tiles. An operand whose rows are not contiguous passes through a buffer on the
// stack, a tile at a time; the others are used where they lie.
class Tiling {
 public:
  Tiling(std::span<const View> operands, BlockFunction function, bool copies_bits)
      : operands_(operands),
        count_(static_cast<int>(operands.size())),
        function_(function),
        copies_bits_(copies_bits) {
    for (int d = operands[0].rank - 1; d >= 0; --d) {
      Loop loop{operands[0].dims[d].size, {}};
      for (int i = 0; i < count_; ++i) {
        loop.strides[i] = operands[i].dims[d].stride;
      }
      tiles_.wrap(loop);
    }
    tiles_.simplify(0);
    columns_ = tiles_.take(0);
    const int across = transposed_loop();
    rows_ = tiles_.take(std::max(across, 0));
    choose_tile(across >= 0);
    const View& output = operands[0];
    const auto is_output = [&](const View& input) { return input.data == output.data; };
    prefetches_ = across >= 0 && output.numel() * size_of(output.dtype) >= 8 << 20;
    streams_ =
        across < 0 && !is_buffered(0) && std::ranges::none_of(operands.subspan(1), is_output) &&
        should_stream(output.numel() * size_of(output.dtype), width_ * size_of(output.dtype));

    // The two loops over tiles go innermost, even if they run once: `run` reads their indices.
    std::copy_backward(tiles_.loops, tiles_.loops + tiles_.depth, tiles_.loops + tiles_.depth + 2);
    tiles_.loops[0] = stepped(columns_, width_);
    tiles_.loops[1] = stepped(rows_, height_);
    tiles_.depth += 2;
  }

  int64_t tile_count() const { return tiles_.count(); }

  bool run(int64_t begin, int64_t end) const {
    bool ok = true;
    Cursor cursor(tiles_, begin);
    Cursor ahead(tiles_, begin);
    for (int64_t tile = begin; tile < end; ++tile, cursor.advance()) {
      if (prefetches_) {
        ahead.advance();
        prefetch_tile(ahead.offsets());
      }
      ok &= run_tile(cursor.offsets(), std::min(height_, rows_.size - cursor.index(1) * height_),
                     std::min(width_, columns_.size - cursor.index(0) * width_));
    }
    if (streams_) {
      hwy::FlushStream();
    }
    return ok;
  }

 private:
  bool is_buffered(int i) const {
    return columns_.size > 1 && columns_.strides[i] != 1 && columns_.strides[i] != 0;
  }

  // The loop along which some input is closer-packed than along the columns, or -1.
  int transposed_loop() const {
    for (int i = 1; i < count_; ++i) {
      int best = -1;
      int64_t least = std::abs(columns_.strides[i]);
      for (int d = 0; d < tiles_.depth; ++d) {
        const int64_t stride = std::abs(tiles_.loops[d].strides[i]);
        if (stride != 0 && stride < least) {
          best = d;
          least = stride;
        }
      }
      if (best >= 0) {
        return best;
      }
    }
    return -1;
  }

  void choose_tile(bool transposed) {
    int64_t element_size = 1;
    for (const View& operand : operands_) {
      element_size = std::max(element_size, size_of(operand.dtype));
    }
    width_ = columns_.size;
    height_ = rows_.size;
    if (width_ * height_ * element_size > tile_bytes) {
      const int64_t elements = tile_bytes / element_size;
      const int64_t least_height = transposed ? std::min(height_, transposed_rows) : 1;
      width_ = std::min(width_, elements / least_height / 16 * 16);
      height_ = std::min(height_, elements / width_);
      if (transposed && height_ < rows_.size) {
        height_ = height_ / 16 * 16;  // whole squares for move_tile
      }
    }
  }

  // The processor cannot foresee the short runs of a transposed tile.
  void prefetch_tile(const Offsets& offsets) const {
    for (int i = 0; i < count_; ++i) {
      const bool by_rows = columns_.strides[i] == 1;
      if (!by_rows && rows_.strides[i] != 1) {
        continue;
      }
      const int64_t size = size_of(operands_[i].dtype);
      const int64_t pitch = (by_rows ? rows_ : columns_).strides[i] * size;
      const int64_t run_bytes = (by_rows ? width_ : height_) * size;
      // An integer, as an edge's tile is taken for a whole one.
      uintptr_t run = reinterpret_cast<uintptr_t>(operands_[i].data) + offsets[i] * size;
      for (int64_t r = 0; r < (by_rows ? height_ : width_); ++r, run += pitch) {
        for (uintptr_t line = run / 64 * 64; line < run + run_bytes; line += 64) {
          __builtin_prefetch(reinterpret_cast<const void*>(line), 0, 2);
        }
      }
    }
  }

  bool run_tile(const Offsets& offsets, int64_t height, int64_t width) const {
    const auto size = [&](int i) { return size_of(operands_[i].dtype); };
    const auto first = [&](int i) { return operands_[i].data + offsets[i] * size(i); };
    const auto strides = [&](int i) { return TileStrides{rows_.strides[i], columns_.strides[i]}; };
    if (copies_bits_ && !streams_) {
      move_tile(first(0), strides(0), first(1), strides(1), height, width, size(0));
      return true;
    }

    alignas(64) std::byte buffers[max_operands][tile_bytes];
    Block block;
    block.rows = height;
    block.columns = width;
    block.streams = streams_;
    for (int i = 0; i < count_; ++i) {
      if (!is_buffered(i)) {
        block.operands[i] = {first(i), rows_.strides[i], i > 0 && columns_.strides[i] == 0};
        continue;
      }
      block.operands[i] = {buffers[i], width, false};
      if (i > 0) {
        move_tile(buffers[i], {width, 1}, first(i), strides(i), height, width, size(i));
      }
    }
    join_rows(block);
    const bool ok = function_(block);
    if (is_buffered(0)) {
      move_tile(first(0), strides(0), buffers[0], {width, 1}, height, width, size(0));
    }
    return ok;
  }

  // Makes one long row of short ones that follow each other.
  void join_rows(Block& block) const {
    for (int i = 0; i < count_; ++i) {
      if (block.operands[i].row_stride != (block.operands[i].repeats ? 0 : block.columns)) {
        return;
      }
    }
    block.columns *= block.rows;
    block.rows = 1;
  }

  std::span<const View> operands_;
  int count_;
  BlockFunction function_;
  bool copies_bits_;
  bool streams_;
  bool prefetches_;
  Loop columns_;
  Loop rows_;
  int64_t width_;
  int64_t height_;
  LoopNest tiles_;
};

[[gnu::noinline]] bool run_strided(const TenonCall& call, BlockFunction function, int cost) {
  if (Block block; as_one_block(call, cost, block)) {
    return function(block);
  }
  const uint32_t last = call.input_count - 1;
  const View operands[] = {*call.outputs[0], *call.inputs[0], *call.inputs[std::min(1u, last)],
                           *call.inputs[last]};
  return for_each_block({operands, call.input_count + 1}, function, cost);
}

template <int input_count>
TenonStatus run_elementwise(const TenonCall* call) noexcept {
  const auto& table = *static_cast<const ElementwiseOp*>(call->user_data);
  const BlockFunction function = table.functions[call->dtype];
  Block block;
  const bool ok = as_one_row<input_count>(*call, table.cost, block)
                      ? function(block)
                      : run_strided(*call, function, table.cost);
  return ok ? TENON_OK : host->fail(TENON_DIVISION_BY_ZERO, "integer division by zero");
}

}  // namespace

bool as_one_block(const TenonCall& call, int cost, Block& block) {
  const DLTensor& output = call.outputs[0]->dl;
  const int last = output.ndim - 1;
  block.rows = last > 0 ? output.shape[0] : 1;
  block.columns = output.shape[last];
  bool fits = last <= 1 && block.columns > 1 && output.strides[last] == 1 &&
              block.rows * block.columns * cost < 2 * work_per_thread;
  for (uint32_t i = 0; fits && i <= call.input_count; ++i) {
    const TenonTensor& operand = i == 0 ? *call.outputs[0] : *call.inputs[i - 1];
    const int64_t step = operand.dl.strides[last];
    block.operands[i] = {tenon_data(&operand), operand.dl.strides[0], step == 0};
    fits = step == 0 || step == 1;
  }
  return fits;
}

bool for_each_block(std::span<const View> operands, BlockFunction function, int cost,
                    bool copies_bits) {
  const Tiling tiling(operands, function, copies_bits);
  const int64_t tiles = tiling.tile_count();
  const int threads = threads_for(tiles, operands[0].numel() * cost);
  std::atomic<bool> ok = true;
  parallel_for(threads, tiles, [&](int, int64_t begin, int64_t end) {
    if (!tiling.run(begin, end)) {
      ok = false;
    }
  });
  return ok;
}

void add_elementwise(KernelList& kernels, uint32_t op, int input_count, ElementwiseOp& table) {
  TenonDTypes dtypes = 0;
  for (int dtype = 0; dtype < dtype_count; ++dtype) {
    dtypes |= table.functions[dtype] ? TENON_DTYPE(dtype) : 0;
  }
  const auto run = input_count == 1   ? run_elementwise<1>
                   : input_count == 2 ? run_elementwise<2>
                                      : run_elementwise<3>;
  add_kernel(kernels, op, dtypes, run, TENON_KERNEL_IN_PLACE | TENON_KERNEL_SCALARS).user_data =
      &table;
}

}  // namespace tenon_cpu
