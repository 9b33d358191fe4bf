// What the forward and the backward op of attention share.
//
// Both take a block of queries through the keys, a block at a time, so no matrix of all the scores
// exists. Tiles are transposed: each query has a lane. A softmax thus never combines lanes, and the
// keys and values are the operands of multiply_tiles that may have any strides.
#if defined(TENON_CPU_ATTENTION_BLOCKS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_CPU_ATTENTION_BLOCKS_INL
#undef TENON_CPU_ATTENTION_BLOCKS_INL
#else
#define TENON_CPU_ATTENTION_BLOCKS_INL
#endif

#include "attention/problem.hpp"
#include "lines/fold-inl.hpp"
#include "products/tile_product.hpp"
#include "simd/math-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon_cpu::HWY_NAMESPACE {

// [rows, queries], in memory that has query_block elements for each row.
template <class W>
View tile(W* data, int64_t rows, int64_t queries) {
  return View(data, dtype_of<W>, {{rows, query_block}, {queries, 1}});
}

// Turns `rows`, which is [queries, features], into a tile. Spare lanes are zero.
template <class W>
View load_tile(W* data, const View& rows, W factor = 1) {
  const auto [queries, features] = std::pair(rows.dims[0].size, rows.dims[1].size);
  const View result = tile(data, features, queries);
  copy(result, rows.transposed(0, 1));
  const Tag<W> d;
  for (int64_t i = 0; i < features && (factor != 1 || queries < query_block); ++i) {
    for (int64_t c = 0; c < query_block; c += lanes<W>) {
      W* at = data + i * query_block + c;
      const auto used = FirstN(d, std::max<int64_t>(queries - c, 0));
      store(Mul(IfThenElseZero(used, load(d, at)), Set(d, factor)), at);
    }
  }
  return result;
}

// scores[j * step] += scale * (query . keys[j]), for a call that is_decoding.
template <class T>
HWY_INLINE void add_scores(const Attention& problem, float* scores, int64_t step,
                           const float* query, const View& keys) {
  const Tag<T> d;
  const T* key = reinterpret_cast<const T*>(keys.data);
  const auto [count, pitch] = keys.dims[0];
  const int64_t features = keys.dims[1].size;
  const auto scale = static_cast<float>(problem.scale);
  for (int64_t j = 0; j < count; ++j, key += pitch) {
    auto total = Zero(d);
    for_each_vector<T>(features, [&](int64_t i, auto n) {
      total = MulAdd(load(d, query + i, n), load(d, key + i, n), total);
    });
    scores[j * step] += scale * fold_lanes<TENON_COMBINE_SUM>(total);
  }
}

// Masks the scores of `count` keys, from `first_key` on. `spare` is room for another tile.
template <class W>
void mask_scores(const Attention& problem, const QueryBlock& block, int64_t first_key,
                 int64_t count, W* scores, W* spare) {
  const Tag<W> d;
  if (problem.mask != nullptr) {
    load_tile(spare, block.of(*problem.mask).slice(1, first_key, count));
    for (int64_t j = 0; j < count; ++j) {
      for (int64_t c = 0; c < block.size; c += lanes<W>) {
        const int64_t at = j * query_block + c;
        store(Add(load(d, scores + at), load(d, spare + at)), scores + at);
      }
    }
  }
  const auto hidden = Set(d, -std::numeric_limits<W>::infinity());
  for (int64_t j = std::max<int64_t>(block.first + 1 - first_key, 0); problem.causal && j < count;
       ++j) {
    const int64_t earlier_queries = first_key + j - block.first;
    for (int64_t c = 0; c < earlier_queries; c += lanes<W>) {
      W* at = scores + j * query_block + c;
      store(IfThenElse(FirstN(d, earlier_queries - c), hidden, load(d, at)), at);
    }
  }
}

}  // namespace tenon_cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
