// A merge sort. Each element becomes an unsigned key with its position, so that no two are equal
// and any dtype needs the same comparison. A block sorts a tile, which holds several short lines or
// part of a long one; each further launch merges pairs of runs. Threads find their share of a merge
// as in Green, McColl and Bader, "GPU merge path" (2012).
#include "base/collectives.hpp"
#include "base/launch.hpp"
#include "lines/line.hpp"
#include "lines/sort.hpp"

namespace tenon::gpu {
namespace {

constexpr int kPerThread = 8;
constexpr int kTile = kBlock * kPerThread;

template <class Word>
struct alignas(2 * sizeof(Word)) Item {
  Word position;
  Word key;

  /// Fills lines up, and follows every element.
  GPU_FUNCTION static Item padding() { return {~Word{0}, ~Word{0}}; }

  GPU_FUNCTION bool operator<(const Item& other) const {
    if constexpr (sizeof(Word) == 4) {
      return (uint64_t{key} << 32 | position) < (uint64_t{other.key} << 32 | other.position);
    } else {
      return key < other.key || (key == other.key && position < other.position);
    }
  }

  GPU_FUNCTION static Item pick(bool is_first, const Item& first, const Item& second) {
    return {is_first ? first.position : second.position, is_first ? first.key : second.key};
  }
};

enum { kInput, kValues, kIndices };

struct Sorting {
  Lines<3> lines;
  /// Each line has this many slots: a power of two within a tile, or whole tiles.
  Divider<> span;
  int bytes;
  bool is_bool;
  uint64_t sign;      ///< the sign bit, or 0 for none
  uint64_t infinity;  ///< its bits, or 0 for an integer
  uint64_t flip;      ///< all ones to descend

  GPU_FUNCTION uint64_t read(int64_t offset) const {
    const void* x = lines.addresses[kInput];
    const uint64_t bits = bytes == 4   ? static_cast<const uint32_t*>(x)[offset]
                          : bytes == 8 ? static_cast<const uint64_t*>(x)[offset]
                          : bytes == 2 ? static_cast<const uint16_t*>(x)[offset]
                                       : static_cast<const uint8_t*>(x)[offset];
    return is_bool ? bits != 0 : bits;
  }

  GPU_FUNCTION void write(int64_t offset, uint64_t bits) const {
    void* values = lines.addresses[kValues];
    if (bytes == 4) {
      static_cast<uint32_t*>(values)[offset] = static_cast<uint32_t>(bits);
    } else if (bytes == 8) {
      static_cast<uint64_t*>(values)[offset] = bits;
    } else if (bytes == 2) {
      static_cast<uint16_t*>(values)[offset] = static_cast<uint16_t>(bits);
    } else {
      static_cast<uint8_t*>(values)[offset] = static_cast<uint8_t>(bits);
    }
  }

  /// Gives both zeros one key, and every NaN the greatest.
  GPU_FUNCTION uint64_t key_of(uint64_t bits) const {
    const uint64_t magnitude = bits & (sign - 1);
    const uint64_t key = infinity == 0          ? bits ^ sign
                         : magnitude > infinity ? sign + (sign - 1)
                         : (bits & sign) != 0   ? sign - magnitude
                                                : sign + magnitude;
    return key ^ flip;
  }

  template <class Word>
  GPU_FUNCTION Item<Word> item_for(int64_t slot) const {
    const int64_t position = span.split(slot);
    if (slot >= lines.count || position >= lines.length) {
      return Item<Word>::padding();
    }
    const uint64_t bits = read(lines.offsets(slot)[kInput] + position * lines.strides[kInput]);
    return {static_cast<Word>(position), static_cast<Word>(key_of(bits))};
  }

  /// A key has lost the sign of a zero and the bits of a NaN, so the value is read again.
  GPU_FUNCTION void deliver(int64_t slot, int64_t origin) const {
    const int64_t position = span.split(slot);
    if (slot < lines.count && position < lines.length) {
      const auto place = lines.offsets(slot);
      write(place[kValues] + position * lines.strides[kValues],
            read(place[kInput] + origin * lines.strides[kInput]));
      lines.first<int64_t>(place, kIndices)[position * lines.strides[kIndices]] = origin;
    }
  }
};

/// In shared memory. The gaps put the threads' shares in different banks.
template <class Word>
struct Tile {
  Item<Word> items[kTile + kTile / kPerThread];

  GPU_FUNCTION Item<Word>& operator[](int i) { return items[i + i / kPerThread]; }

  /// Waits for the block, and then replaces the tile's contents by every thread's share.
  GPU_FUNCTION void replace(const Item<Word> (&share)[kPerThread]) {
    __syncthreads();
#pragma unroll
    for (int k = 0; k < kPerThread; ++k) {
      (*this)[static_cast<int>(threadIdx.x) * kPerThread + k] = share[k];
    }
    __syncthreads();
  }

  /// The items from `skipped` on of the merge of [begin, middle) and [middle, end).
  GPU_FUNCTION void merge(int begin, int middle, int end, int skipped,
                          Item<Word> (&share)[kPerThread]) {
    int low = larger(0, skipped - (end - middle));
    for (int high = smaller(skipped, middle - begin); low < high;) {
      const int probe = (low + high) / 2;
      if ((*this)[middle + skipped - 1 - probe] < (*this)[begin + probe]) {
        high = probe;
      } else {
        low = probe + 1;
      }
    }
    int i = begin + low;
    int j = middle + skipped - low;
    Item<Word> left = before(middle, i);
    Item<Word> right = before(end, j);
#pragma unroll
    for (int k = 0; k < kPerThread; ++k) {
      const bool takes_right = right < left;
      share[k] = Item<Word>::pick(takes_right, right, left);
      i += takes_right ? 0 : 1;
      j += takes_right ? 1 : 0;
      const Item<Word> next = before(takes_right ? end : middle, takes_right ? j : i);
      left = Item<Word>::pick(takes_right, left, next);
      right = Item<Word>::pick(takes_right, next, right);
    }
  }

  /// To `runs`, or if that is nullptr to the outputs.
  GPU_FUNCTION void hand_on(const Sorting& sorting, Item<Word>* runs) {
#pragma unroll 1
    for (int i = static_cast<int>(threadIdx.x); i < kTile; i += kBlock) {
      if (runs != nullptr) {
        runs[own_block() * kTile + i] = (*this)[i];
      } else {
        sorting.deliver(own_block() * kTile + i, static_cast<int64_t>((*this)[i].position));
      }
    }
  }

 private:
  GPU_FUNCTION Item<Word> before(int end, int i) {
    Item<Word> item = Item<Word>::padding();
    if (i < end) {
      item = (*this)[i];
    }
    return item;
  }
};

template <class Word>
__global__ void __launch_bounds__(kBlock)
    sort_tiles_kernel(const Sorting sorting, int64_t tiles, Item<Word>* runs) {
  __shared__ Tile<Word> tile;
  if (own_block() >= tiles) {
    return;
  }
#pragma unroll 2
  for (int i = static_cast<int>(threadIdx.x); i < kTile; i += kBlock) {
    tile[i] = sorting.item_for<Word>(own_block() * kTile + i);
  }
  __syncthreads();
  const int first = static_cast<int>(threadIdx.x) * kPerThread;
  Item<Word> share[kPerThread];
#pragma unroll
  for (int k = 0; k < kPerThread; ++k) {
    share[k] = tile[first + k];
  }
#pragma unroll
  for (int round = 0; round < kPerThread; ++round) {
#pragma unroll
    for (int k = round % 2; k + 1 < kPerThread; k += 2) {
      const Item<Word> a = share[k];
      const Item<Word> b = share[k + 1];
      share[k] = Item<Word>::pick(b < a, b, a);
      share[k + 1] = Item<Word>::pick(b < a, a, b);
    }
  }
  tile.replace(share);
#pragma unroll 1
  for (int run = kPerThread; run < smaller<int64_t>(sorting.span.divisor, kTile); run *= 2) {
    const int begin = first & -(2 * run);
    tile.merge(begin, begin + run, begin + 2 * run, first - begin, share);
    tile.replace(share);
  }
  tile.hand_on(sorting, runs);
}

/// How many of the first `taken` items of a merge come from `left`. A warp probes 32 at a time.
template <class Word>
GPU_FUNCTION int64_t taken_from_left(const Item<Word>* left, int64_t left_size, int64_t right_size,
                                     int64_t taken) {
  const Item<Word>* right = left + left_size;
  int64_t low = larger<int64_t>(0, taken - right_size);
  int64_t high = smaller(taken, left_size);
  while (low < high) {
    const int64_t step = ceil_div(high - low, kWarp);
    const int64_t probe = low + lane() * step;
    const bool is_taken = probe < high && !(right[taken - 1 - probe] < left[probe]);
    const int passed = warp_reduce(is_taken ? 1 : 0, Sum{});
    high = smaller(high, low + passed * step);
    low = passed > 0 ? low + (passed - 1) * step + 1 : low;
  }
  return low;
}

/// Makes one tile of the merge of two runs of `run` slots.
template <class Word>
__global__ void __launch_bounds__(kBlock)
    merge_runs_kernel(const Sorting sorting, int64_t tiles, int64_t run, const Item<Word>* runs,
                      Item<Word>* merged) {
  __shared__ Tile<Word> tile;
  __shared__ int64_t cuts[2];
  if (own_block() >= tiles) {
    return;
  }
  int64_t line = own_block() * kTile;
  const int64_t position = sorting.span.split(line);
  const int64_t taken = position & (2 * run - 1);
  const int64_t remaining = sorting.span.divisor - (position - taken);
  const int64_t left_size = smaller(run, remaining);
  const Item<Word>* left = runs + (own_block() * kTile - taken);
  if (const unsigned warp = threadIdx.x / kWarp; warp < 2) {
    const int64_t cut = taken_from_left(left, left_size, smaller(run, remaining - left_size),
                                        taken + int64_t{warp} * kTile);
    if (lane() == 0) {
      cuts[warp] = cut;
    }
  }
  __syncthreads();
  const int middle = static_cast<int>(cuts[1] - cuts[0]);
  const int64_t from_right = left_size + (taken - cuts[0]) - middle;
  Item<Word> share[kPerThread];
#pragma unroll
  for (int k = 0; k < kPerThread; ++k) {
    const int i = k * kBlock + static_cast<int>(threadIdx.x);
    share[k] = left[(i < middle ? cuts[0] : from_right) + i];
  }
#pragma unroll
  for (int k = 0; k < kPerThread; ++k) {
    tile[k * kBlock + static_cast<int>(threadIdx.x)] = share[k];
  }
  __syncthreads();
  tile.merge(0, middle, kTile, static_cast<int>(threadIdx.x) * kPerThread, share);
  tile.replace(share);
  tile.hand_on(sorting, merged);
}

template <class Word>
void sort_by(const TenonCall& call, const Sorting& sorting) {
  const int64_t span = sorting.span.divisor;
  const int64_t tiles = ceil_div(sorting.lines.count * span, kTile);
  // Where runs of a length go: nowhere once they are whole lines, else to two buffers by turns.
  Item<Word>* buffers[2] = {};
  int turn = 0;
  const auto place_for = [&](int64_t run) -> Item<Word>* {
    if (run >= span) {
      return nullptr;
    }
    Item<Word>*& buffer = buffers[turn++ % 2];
    buffer = buffer != nullptr ? buffer : workspace<Item<Word>>(call, tiles * kTile);
    return buffer;
  };
  Item<Word>* runs = place_for(kTile);
  launch(call, sort_tiles_kernel<Word>, {whole_grid(tiles)}, sorting, tiles, runs);
  for (int64_t run = kTile; run < span; run *= 2) {
    Item<Word>* merged = place_for(2 * run);
    launch(call, merge_runs_kernel<Word>, {whole_grid(tiles)}, sorting, tiles, run, runs, merged);
    runs = merged;
  }
}

uint64_t bits_of_infinity(uint32_t dtype) {
  // clang-format off
  switch (dtype) {
    case TENON_FLOAT16:  return 0x7c00;
    case TENON_BFLOAT16: return 0x7f80;
    case TENON_FLOAT32:  return 0x7f800000;
    case TENON_FLOAT64:  return 0x7ff0000000000000;
    default:             return 0;
  }
  // clang-format on
}

void sort(const TenonCall& call) {
  sort_lines(call, call.inputs[0], call.outputs[0], call.outputs[1],
             static_cast<int>(call.attrs[TENON_SORT_DIM].as.i),
             call.attrs[TENON_SORT_DESCENDING].as.i != 0 ? Order::descending : Order::ascending);
}

const Registration entries = {strided<sort>(TENON_OP_SORT, kAll)};

}  // namespace

void sort_lines(const TenonCall& call, const TenonTensor* x, const TenonTensor* values,
                const TenonTensor* indices, int dim, Order order) {
  const int64_t length = x->dl.shape[dim];
  const int bytes = element_size(x);
  const bool has_sign = x->dtype != TENON_BOOL && x->dtype != TENON_UINT8;
  const Sorting sorting{
      .lines = Lines<3>({x, values, indices}, dim),
      .span = Divider<>(length > kTile ? ceil_div(length, kTile) * kTile
                                       : ceil_power_of_two(larger<int64_t>(length, kPerThread))),
      .bytes = bytes,
      .is_bool = x->dtype == TENON_BOOL,
      .sign = has_sign ? uint64_t{1} << (8 * bytes - 1) : 0,
      .infinity = bits_of_infinity(x->dtype),
      .flip = order == Order::descending ? ~uint64_t{0} : 0};
  if ((bytes <= 4 || order == Order::by_low_word) && length <= UINT32_MAX) {
    sort_by<uint32_t>(call, sorting);
  } else {
    sort_by<uint64_t>(call, sorting);
  }
}

}  // namespace tenon::gpu
