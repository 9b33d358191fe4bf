// attention_backward. One thread owns each head of the keys, so its sums have a fixed order.
#include "attention/problem.hpp"
#include "kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "attention/backward.cpp"
#include <hwy/foreach_target.h>

#include "attention/blocks-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon_cpu::HWY_NAMESPACE {
namespace {

// One thread's share.
template <class W>
class Backward {
 public:
  Backward(const TenonCall& call, const Attention& problem, W* memory)
      : call_(call), problem_(problem), pieces_(memory) {}

  int64_t bytes() const { return pieces_.bytes(); }

  void run(int64_t batch, int64_t group) {
    keys_ = packed(matrix_at(problem_.k, batch, group), key_room_);
    values_ = packed(matrix_at(problem_.v, batch, group), value_room_);
    std::fill_n(grad_keys_, problem_.keys * pitch(problem_.features), W{0});
    std::fill_n(grad_values_, problem_.keys * pitch(problem_.width), W{0});
    for (int64_t i = 0; i < problem_.heads_in_group; ++i) {
      for (int64_t first = 0; first < problem_.rows; first += query_block) {
        add({batch, group * problem_.heads_in_group + i, first,
             std::min(query_block, problem_.rows - first)});
      }
    }
    copy(matrix_at(*call_.outputs[1], batch, group),
         rows(grad_keys_, problem_.keys, problem_.features));
    copy(matrix_at(*call_.outputs[2], batch, group),
         rows(grad_values_, problem_.keys, problem_.width));
  }

 private:
  static int64_t pitch(int64_t columns) { return round_up(columns, tile_row_multiple); }

  static View rows(W* data, int64_t count, int64_t columns) {
    return View(data, dtype_of<W>, {{count, pitch(columns)}, {columns, 1}});
  }

  static View load_rows(W* data, const View& source) {
    const View result = rows(data, source.dims[0].size, source.dims[1].size);
    if (source.dims[1].size % tile_row_multiple != 0) {
      std::fill_n(data, result.dims[0].size * result.dims[0].stride, W{0});
    }
    copy(result, source);
    return result;
  }

  void add(const QueryBlock& block) const {
    const View queries = load_tile(queries_, block.of(problem_.q), static_cast<W>(problem_.scale));
    const View grad = load_tile(grad_, block.of(*call_.inputs[0]));
    const View query_rows = load_rows(query_rows_, block.of(problem_.q));
    const View grad_rows = load_rows(grad_rows_, block.of(*call_.inputs[0]));
    load_tile(out_, block.of(*call_.inputs[5]));
    load_tile(lse_, block.of(*call_.inputs[6]));
    find_deltas();

    const View grad_queries = tile(grad_queries_, problem_.features, block.size);
    const int64_t visible = problem_.visible_keys(block);
    for (int64_t first = 0; first < visible; first += key_block) {
      const int64_t count = std::min(key_block, visible - first);
      const View keys = keys_.slice(0, first, count);
      const View probabilities = tile(scores_, count, block.size);
      const View grad_scores = tile(grad_scores_, count, block.size);
      score(keys, queries);
      mask_scores(problem_, block, first, count, scores_, grad_scores_);
      multiply_tiles(grad_scores, values_.slice(0, first, count), grad, Sums::replace);
      for (int64_t c = 0; c < block.size; c += lanes<W>) {
        differentiate_softmax(c, count);
      }
      multiply_tiles(rows(grad_values_, problem_.keys, problem_.width).slice(0, first, count),
                     probabilities, grad_rows, Sums::add);
      multiply_tiles(rows(grad_keys_, problem_.keys, problem_.features).slice(0, first, count),
                     grad_scores, query_rows, Sums::add);
      multiply_tiles(grad_queries, keys.transposed(0, 1), grad_scores,
                     first > 0 ? Sums::add : Sums::replace);
    }
    copy(block.of(*call_.outputs[0]).transposed(0, 1), grad_queries);
  }

  // In the forward op's order of summation. Scores that rounded otherwise would not fit its lse.
  void score(const View& keys, const View& queries) const {
    const auto [count, size] = std::pair(keys.dims[0].size, queries.dims[1].size);
    if constexpr (std::is_same_v<W, float>) {
      if (problem_.is_decoding()) {
        std::fill_n(scores_, count * query_block, 0.0f);
        for (int64_t i = 0; i < size; ++i) {
          add_scores<float>(problem_, scores_ + i, query_block,
                            query_rows_ + i * pitch(problem_.features), keys);
        }
        return;
      }
    }
    multiply_tiles(tile(scores_, count, size), keys, queries, Sums::replace);
  }

  HWY_INLINE void find_deltas() const {
    const Tag<W> d;
    for (int64_t c = 0; c < query_block; c += lanes<W>) {
      auto total = Zero(d);
      for (int64_t at = c; at < problem_.width * query_block; at += query_block) {
        total = MulAdd(load(d, grad_ + at), load(d, out_ + at), total);
      }
      store(total, deltas_ + c);
    }
  }

  // Turns scores into probabilities, and the gradient of those into that of the unscaled scores.
  HWY_INLINE void differentiate_softmax(int64_t c, int64_t count) const {
    const Tag<W> d;
    const auto lse = load(d, lse_ + c);
    const auto is_blind = Eq(lse, Set(d, -std::numeric_limits<W>::infinity()));
    const auto delta = load(d, deltas_ + c);
    const auto scale = Set(d, static_cast<W>(problem_.scale));
    W* const scores = scores_;
    W* const grads = grad_scores_;
    for (int64_t at = c; at < count * query_block; at += query_block) {
      const auto p = IfThenZeroElse(is_blind, exp(Sub(load(d, scores + at), lse)));
      store(p, scores + at);
      store(Mul(Mul(p, Sub(load(d, grads + at), delta)), scale), grads + at);
    }
  }

  const TenonCall& call_;
  const Attention& problem_;
  Pieces<W> pieces_;
  W* queries_ = pieces_.take(problem_.features * query_block);
  W* grad_queries_ = pieces_.take(problem_.features * query_block);
  W* query_rows_ = pieces_.take(pitch(problem_.features) * query_block);
  W* grad_ = pieces_.take(problem_.width * query_block);
  W* out_ = pieces_.take(problem_.width * query_block);
  W* grad_rows_ = pieces_.take(pitch(problem_.width) * query_block);
  W* scores_ = pieces_.take(key_block * query_block);
  W* grad_scores_ = pieces_.take(key_block * query_block);
  W* lse_ = pieces_.take(query_block);
  W* deltas_ = pieces_.take(query_block);
  W* key_room_ = pieces_.take(room_to_pack<W>(problem_.k));
  W* value_room_ = pieces_.take(room_to_pack<W>(problem_.v));
  W* grad_keys_ = pieces_.take(problem_.keys * pitch(problem_.features));
  W* grad_values_ = pieces_.take(problem_.keys * pitch(problem_.width));
  View keys_{};
  View values_{};
};

template <class W>
void run_backward(const TenonCall& call) {
  const Attention problem(call, call.inputs + 1);
  const int64_t items = problem.batches * problem.groups;
  const int threads = threads_for(items, 3 * problem.work());
  const Scratch scratch(call, threads, Backward<W>(call, problem, nullptr).bytes());
  parallel_for(threads, items, [&](int thread, int64_t begin, int64_t end) {
    Backward<W> backward(call, problem, scratch.of<W>(thread));
    for (int64_t item = begin; item < end; ++item) {
      backward.run(item / problem.groups, item % problem.groups);
    }
  });
}

}  // namespace

void add_attention_backward_kernels(KernelList& kernels) {
  add_kernel(kernels, TENON_OP_ATTENTION_BACKWARD, computed_in_float, guarded<run_backward<float>>);
  add_kernel(kernels, TENON_OP_ATTENTION_BACKWARD, doubles, guarded<run_backward<double>>);
}

}  // namespace tenon_cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
void tenon_cpu::add_attention_backward_kernels(KernelList& kernels) {
  TENON_CPU_FOR_ISA(add_attention_backward_kernels)(kernels);
}
#endif
