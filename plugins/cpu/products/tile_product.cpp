#include "products/tile_product.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "products/tile_product.cpp"
#include <hwy/foreach_target.h>

#include "simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon_cpu::HWY_NAMESPACE {
namespace {

// If `paired`, each factor is two int16, and their two products are added.
template <class T, bool paired = false>
struct TileProduct {
  T* sums;
  const T* a;
  const T* b;
  int64_t sums_pitch;
  int64_t a_pitch;
  int64_t a_step;
  int64_t b_pitch;
  int64_t depth;
  Sums mode;

  template <class V>
  static HWY_INLINE V plus_product(V left, V right, V total) {
    if constexpr (paired) {
      const hn::Repartition<int16_t, Tag<T>> halves;
      return Add(WidenMulPairwiseAdd(Tag<T>(), BitCast(halves, left), BitCast(halves, right)),
                 total);
    } else {
      return MulAdd(left, right, total);
    }
  }

  // Keeps a block of sums in registers.
  template <int rows, int vectors>
  HWY_INLINE void block(int64_t row, int64_t column) const {
    const Tag<T> d;
    hn::Vec<Tag<T>> totals[rows * vectors];
#pragma GCC unroll 24
    for (auto& total : totals) {
      total = Zero(d);
    }
    const T* left = a + row * a_pitch;
    const T* right = b + column;
    for (int64_t k = 0; k < depth; ++k, left += a_step, right += b_pitch) {
#pragma GCC unroll 24
      for (int i = 0; i < rows * vectors; ++i) {
        totals[i] = plus_product(Set(d, left[i / vectors * a_pitch]),
                                 load(d, right + i % vectors * lanes<T>), totals[i]);
      }
    }
    T* const first = sums + row * sums_pitch + column;
    const int64_t pitch = sums_pitch;
    const bool adds = mode == Sums::add;
#pragma GCC unroll 24
    for (int i = 0; i < rows * vectors; ++i) {
      T* sum = first + i / vectors * pitch + i % vectors * lanes<T>;
      store(adds ? Add(load(d, sum), totals[i]) : totals[i], sum);
    }
  }

  template <int vectors>
  HWY_NOINLINE void strip(int64_t rows, int64_t column) const {
    int64_t row = 0;
    for (; row + 6 <= rows; row += 6) {
      block<6, vectors>(row, column);
    }
    for (; row + 2 <= rows; row += 2) {
      block<2, vectors>(row, column);
    }
    if (row < rows) {
      block<1, vectors>(row, column);
    }
  }

  void run(int64_t rows, int64_t columns) const {
    int64_t c = 0;
    // Only AVX-512 has the registers for four vectors.
    if constexpr (HWY_TARGET <= HWY_AVX3) {
      for (; c + 3 * lanes<T> < columns; c += 4 * lanes<T>) {
        strip<4>(rows, c);
      }
    }
    for (; c + lanes<T> < columns; c += 2 * lanes<T>) {
      strip<2>(rows, c);
    }
    if (c < columns) {
      strip<1>(rows, c);
    }
  }
};

}  // namespace

void multiply_tiles(const View& sums, const View& a, const View& b, Sums mode) {
  constexpr TenonDTypes accumulators = TENON_DTYPE(TENON_INT32) | TENON_DTYPE(TENON_INT64) |
                                       TENON_DTYPE(TENON_FLOAT32) | TENON_DTYPE(TENON_FLOAT64);
  with_dtype<accumulators>(sums.dtype, [&]<class T>(T) {
    const auto first = [](const View& view) { return reinterpret_cast<T*>(view.data); };
    const TileProduct<T> product{first(sums),         first(a),         first(b),
                                 sums.dims[0].stride, a.dims[0].stride, a.dims[1].stride,
                                 b.dims[0].stride,    a.dims[1].size,   mode};
    product.run(sums.dims[0].size, sums.dims[1].size);
  });
}

void add_paired_product(const View& sums, const View& a, const View& b) {
  const Tag<int32_t> d;
  const auto first = [](const View& view) { return reinterpret_cast<int32_t*>(view.data); };
  const auto [terms, pitch] = b.dims[0];
  // Each even row takes the next into its upper halves. A zero there cancels a's padding.
  for (int64_t k = 0; k < terms; k += 2) {
    int32_t* row = first(b) + k * pitch;
    for (int64_t j = 0; j < b.dims[1].size; j += lanes<int32_t>) {
      const auto next = k + 1 < terms ? load(d, row + pitch + j) : Zero(d);
      store(Or(And(load(d, row + j), Set(d, 0xffff)), hn::ShiftLeft<16>(next)), row + j);
    }
  }
  const TileProduct<int32_t, true> product{
      first(sums), first(a),           first(b), sums.dims[0].stride, a.dims[0].stride / 2, 1,
      2 * pitch,   ceil_div(terms, 2), Sums::add};
  product.run(sums.dims[0].size, sums.dims[1].size);
}

}  // namespace tenon_cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
void tenon_cpu::multiply_tiles(const View& sums, const View& a, const View& b, Sums mode) {
  TENON_CPU_FOR_ISA(multiply_tiles)(sums, a, b, mode);
}

void tenon_cpu::add_paired_product(const View& sums, const View& a, const View& b) {
  TENON_CPU_FOR_ISA(add_paired_product)(sums, a, b);
}
#endif
