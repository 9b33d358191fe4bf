// Products of 16-bit tiles on Hopper's tensor cores, through PTX's wgmma. A group of four warps
// makes 64 rows together, and goes on with other work while they are made.
#pragma once

#include "tensor_cores/results.hpp"
#include "tensor_cores/tile_copies.hpp"

namespace tenon::gpu {

constexpr int kGroupThreads = 4 * kWarp;
constexpr int kGroupRows = 64;

/// Results as the left factor of the next product.
template <class T, int columns>
struct Weights {
  uint32_t at[columns / 16][4];

  GPU_FUNCTION explicit Weights(const Results<1, columns>& results) {
#pragma unroll
    for (int step = 0; step < columns / 16; ++step) {
      results.template round_into<T>(at[step], 0, step);
    }
  }
};

namespace wgmma {

/// A matrix in a Tile: groups of 8 lines are 1,024 bytes apart, under the swizzle of 128 bytes.
GPU_FUNCTION uint64_t describe(uint32_t address, uint32_t panel_bytes) {
  return uint64_t{1} << 62 | uint64_t{1024 / 16} << 32 | (panel_bytes / 16 << 16 | address / 16);
}

// clang-format off
#define TENON_FOUR(n) "+f"(d[n][0]), "+f"(d[n][1]), "+f"(d[n][2]), "+f"(d[n][3])
#define TENON_SUMS_FROM(n) TENON_FOUR(n), TENON_FOUR(n + 1), TENON_FOUR(n + 2), TENON_FOUR(n + 3), \
    TENON_FOUR(n + 4), TENON_FOUR(n + 5), TENON_FOUR(n + 6), TENON_FOUR(n + 7)
#define TENON_SUMS_64 TENON_SUMS_FROM(0)
#define TENON_SUMS_128 TENON_SUMS_FROM(0), TENON_SUMS_FROM(8)
#define TENON_NAMES_64 "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19," \
    "%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31"
#define TENON_NAMES_128 TENON_NAMES_64 ",%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,%44,%45," \
    "%46,%47,%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
#define TENON_WGMMA_OF(type, n, rest, ...) \
  asm volatile("wgmma.mma_async.sync.aligned.m64n" #n "k16.f32." type "." type \
               " {" TENON_NAMES_##n "}, " rest ";" : TENON_SUMS_##n : __VA_ARGS__)
#define TENON_WGMMA(n, ...) \
  if constexpr (columns == n && std::is_same_v<T, Float16>) { TENON_WGMMA_OF("f16", n, __VA_ARGS__); } \
  else if constexpr (columns == n) { TENON_WGMMA_OF("bf16", n, __VA_ARGS__); }

/// d = a @ b^T, plus d if it `adds`, with both factors in shared memory.
template <class T, int columns, bool adds>
GPU_FUNCTION void of_lines(float (&d)[columns / 8][4], uint64_t a, uint64_t b) {
  TENON_WGMMA(64, "%32, %33, %34, 1, 1, 0, 0", "l"(a), "l"(b), "n"(int{adds}))
  TENON_WGMMA(128, "%64, %65, %66, 1, 1, 0, 0", "l"(a), "l"(b), "n"(int{adds}))
}

/// d += a @ b, with a in registers.
template <class T, int columns>
GPU_FUNCTION void weighted(float (&d)[columns / 8][4], const uint32_t (&a)[4], uint64_t b) {
  TENON_WGMMA(64, "{%32,%33,%34,%35}, %36, 1, 1, 1, 1", "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b))
  TENON_WGMMA(128, "{%64,%65,%66,%67}, %68, 1, 1, 1, 1", "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b))
}
// clang-format on

#undef TENON_WGMMA
#undef TENON_WGMMA_OF
#undef TENON_NAMES_128
#undef TENON_NAMES_64
#undef TENON_SUMS_128
#undef TENON_SUMS_64
#undef TENON_SUMS_FROM
#undef TENON_FOUR

/// Keeps the compiler from moving a use of the results across this point.
template <int columns>
GPU_FUNCTION void pin(Results<1, columns>& results) {
  results.for_each([](float& value, int, int) { asm volatile("" : "+f"(value)::"memory"); });
}

template <int columns>
GPU_FUNCTION void begin(Results<1, columns>& results) {
  pin(results);
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

GPU_FUNCTION void commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

}  // namespace wgmma

/// Starts products = own @ other^T, for the kGroupRows lines of `own` from `first` on.
template <class T, int own_lines, int lines, int width>
GPU_FUNCTION void start_multiplying(Results<1, lines>& products,
                                    const Tile<T, own_lines, width>& own, int first,
                                    const Tile<T, lines, width>& other) {
  const uint64_t a = wgmma::describe(own.address() + own.offset(first, 0), 16);
  const uint64_t b = wgmma::describe(other.address(), 16);
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
  wgmma::of_lines<T, lines, false>(products.at[0], a, b);
#pragma unroll
  for (int e = 16; e < width; e += 16) {
    wgmma::of_lines<T, lines, true>(products.at[0], a + own.offset(0, e) / 16,
                                    b + other.offset(0, e) / 16);
  }
  wgmma::commit();
}

/// Starts sums += weights @ other.
template <class T, int lines, int width>
GPU_FUNCTION void start_adding(Results<1, width>& sums, Weights<T, lines>& weights,
                               const Tile<T, lines, width>& other) {
  const uint64_t b = wgmma::describe(other.address(), other.offset(0, kPanel));
#pragma unroll
  for (int n = 0; n < lines / 4; ++n) {
    asm volatile("" : "+r"(weights.at[n / 4][n % 4])::"memory");
  }
  wgmma::begin(sums);
#pragma unroll
  for (int step = 0; step < lines / 16; ++step) {
    wgmma::weighted<T, width>(sums.at[0], weights.at[step], b + other.offset(16 * step, 0) / 16);
  }
  wgmma::commit();
}

/// Returns once no more than the `latest` products that were started are unfinished. `results` are
/// those that the caller will now use.
template <int latest, class... Finished>
GPU_FUNCTION void await_products(Finished&... results) {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(latest) : "memory");
  (wgmma::pin(results), ...);
}

}  // namespace tenon::gpu
