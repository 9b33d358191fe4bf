// A stable sort, as an unstable one of distinct integers: each element's rank, then its position.
#include <hwy/contrib/sort/vqsort.h>

#include <bit>

#include "kernels.hpp"
#include "lines/lines.hpp"

namespace tenon_cpu {
namespace {

// An unsigned integer that orders as `x` does. NaNs are equal and greatest, and so are both zeros.
template <class T>
hwy::MakeUnsigned<T> rank_of(T x) {
  using Bits = hwy::MakeUnsigned<T>;
  constexpr Bits sign = Bits{1} << (8 * sizeof(T) - 1);
  if constexpr (std::is_floating_point_v<T>) {
    const Bits bits = std::bit_cast<Bits>(x + T{0});
    return is_nan(x) ? ~Bits{0} : bits ^ (bits & sign ? ~Bits{0} : sign);
  } else {
    return static_cast<Bits>(x) ^ (std::is_signed_v<T> ? sign : 0);
  }
}

// Key is uint64_t where rank and position each fit in half of it.
template <class T, class Key>
void sort_line(const TenonCall& call, void* const* lines, int64_t size, void* scratch) {
  constexpr bool packed = std::is_same_v<Key, uint64_t>;
  const T* x = static_cast<const T*>(lines[0]);
  T* values = static_cast<T*>(lines[1]);
  int64_t* indices = static_cast<int64_t*>(lines[2]);
  Key* keys = static_cast<Key*>(scratch);
  const uint64_t flip = call.attrs[TENON_SORT_DESCENDING].as.i ? ~uint64_t{0} : 0;
  for (int64_t i = 0; i < size; ++i) {
    const uint64_t rank = rank_of(widen(x[i])) ^ flip;
    if constexpr (packed) {
      keys[i] = rank << 32 | i;
    } else {
      keys[i] = {.lo = static_cast<uint64_t>(i), .hi = rank};
    }
  }
  hwy::VQSort(keys, size, hwy::SortAscending());
  for (int64_t i = 0; i < size; ++i) {
    int64_t index;
    if constexpr (packed) {
      index = keys[i] & UINT32_MAX;
    } else {
      index = keys[i].lo;
    }
    indices[i] = index;
    values[i] = is_half<T> ? x[index] : narrow<T>(widen(x[index]));  // a bool becomes 0 or 1
  }
}

void run_sort(const TenonCall& call) {
  constexpr int64_t cost = 64;
  const int64_t dim = call.attrs[TENON_SORT_DIM].as.i;
  with_dtype(call.dtype, [&]<class T>(T) {
    if constexpr (sizeof(T) <= 4) {
      if (call.inputs[0]->dl.shape[dim] <= UINT32_MAX) {
        return for_each_line(call, dim, sort_line<T, uint64_t>, sizeof(uint64_t), cost);
      }
    }
    for_each_line(call, dim, sort_line<T, hwy::uint128_t>, sizeof(hwy::uint128_t), cost);
  });
}

}  // namespace

void add_sort_kernels(KernelList& kernels) {
  add_kernel(kernels, TENON_OP_SORT, all_dtypes, guarded<run_sort>);
}

}  // namespace tenon_cpu
