// attention for a few queries, which could not fill the lanes of a tile. Vectors run along the
// features instead, and the keys and values are read where they lie.
#include <cmath>

#include "attention/problem.hpp"
#include "kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "attention/decoding.cpp"
#include <hwy/foreach_target.h>

#include "attention/blocks-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon_cpu::HWY_NAMESPACE {
namespace {

// out += weights @ values. A short run of rows stays in cache while each vector passes down it.
template <class T>
HWY_INLINE void add_values(float* out, const float* weights, const View& values) {
  constexpr int64_t run = 16;
  const Tag<T> d;
  const int64_t pitch = values.dims[0].stride;
  for (int64_t first = 0; first < values.dims[0].size; first += run) {
    const int64_t end = std::min(first + run, values.dims[0].size);
    for_each_vector<T>(values.dims[1].size, [&](int64_t i, auto n) {
      const T* column = reinterpret_cast<const T*>(values.data) + i;
      auto total = Zero(d);
      for (int64_t j = first; j < end; ++j) {
        total = MulAdd(Set(d, weights[j]), load(d, column + j * pitch, n), total);
      }
      store(Add(load(d, out + i, n), total), out + i, n);
    });
  }
}

// A thread's scratch memory.
struct Rows {
  const Attention& problem;
  Pieces<float> pieces;
  float* query = pieces.take(problem.features);
  float* out = pieces.take(problem.width);
  float* scores = pieces.take(problem.keys);
};

template <class T>
HWY_FLATTEN void attend(const TenonCall& call, const Attention& problem, const QueryBlock& one,
                        const Rows& rows) {
  const Tag<T> d;
  const int64_t group = one.head / problem.heads_in_group;
  const int64_t keys = problem.visible_keys(one);
  float* const query = rows.query;
  float* const out = rows.out;
  float* const scores = rows.scores;
  const auto row = [](float* data, int64_t size) {
    return View(data, TENON_FLOAT32, {{1, 0}, {size, 1}});
  };

  copy(row(query, problem.features), one.of(problem.q));
  if (problem.mask != nullptr) {
    copy(row(scores, keys), one.of(*problem.mask).slice(1, 0, keys));
  } else {
    std::fill_n(scores, keys, 0.0f);
  }
  add_scores<T>(problem, scores, 1, query,
                matrix_at(problem.k, one.batch, group).slice(0, 0, keys));

  float lse = fold<TENON_COMBINE_MAX>(scores, 1, keys);
  std::fill_n(out, problem.width, 0.0f);
  if (lse != -std::numeric_limits<float>::infinity()) {
    const auto maximum = Set(d, lse);
    for_each_vector<T>(keys, [&](int64_t j, auto n) {
      store(exp(Sub(load(d, scores + j, n), maximum)), scores + j, n);
    });
    const float total = fold<TENON_COMBINE_SUM>(scores, 1, keys);
    add_values<T>(out, scores, matrix_at(problem.v, one.batch, group).slice(0, 0, keys));
    for_each_vector<T>(problem.width, [&](int64_t i, auto n) {
      store(Mul(load(d, out + i, n), Set(d, 1 / total)), out + i, n);
    });
    lse += std::log(total);
  }
  copy(one.of(*call.outputs[0]), row(out, problem.width));
  copy(one.of(*call.outputs[1]), row(&lse, 1));
}

void decode(const TenonCall& call) {
  const Attention problem(call, call.inputs);
  const int64_t items = problem.batches * problem.heads * problem.rows;
  const int threads = threads_for(items, problem.work());
  const Scratch scratch(call, threads, Rows{problem, Pieces<float>(nullptr)}.pieces.bytes());
  with_dtype<computed_in_float>(call.dtype, [&]<class T>(T) {
    parallel_for(threads, items, [&](int thread, int64_t begin, int64_t end) {
      const Rows rows{problem, Pieces<float>(scratch.of<float>(thread))};
      for (int64_t item = begin; item < end; ++item) {
        const int64_t head = item / problem.rows;
        attend<T>(call, problem,
                  {head / problem.heads, head % problem.heads, item % problem.rows, 1}, rows);
      }
    });
  });
}

TenonStatus run_decoding(const TenonCall* call) noexcept {
  if (!Attention(*call, call->inputs).is_decoding()) {
    return host->fail(TENON_DECLINED, "the next entry takes more queries, and any strides");
  }
  return guarded<decode>(call);
}

}  // namespace

void add_decoding_kernels(KernelList& kernels) {
  add_kernel(kernels, TENON_OP_ATTENTION, computed_in_float, run_decoding);
}

}  // namespace tenon_cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
void tenon_cpu::add_decoding_kernels(KernelList& kernels) {
  TENON_CPU_FOR_ISA(add_decoding_kernels)(kernels);
}
#endif
