// attention, with a softmax that is rescaled as greater scores turn up.
#include <utility>

#include "attention/problem.hpp"
#include "kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "attention/forward.cpp"
#include <hwy/foreach_target.h>

#include "attention/blocks-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon_cpu::HWY_NAMESPACE {
namespace {

// One thread's share.
template <class W>
class Forward {
 public:
  Forward(const TenonCall& call, const Attention& problem, W* memory)
      : call_(call), problem_(problem), pieces_(memory) {}

  int64_t bytes() const { return pieces_.bytes(); }

  void run(const QueryBlock& block) {
    const int64_t group = block.head / problem_.heads_in_group;
    if (std::exchange(packed_for_, {block.batch, group}) != std::pair(block.batch, group)) {
      keys_ = packed(matrix_at(problem_.k, block.batch, group), key_room_);
      values_ = packed(matrix_at(problem_.v, block.batch, group), value_room_);
    }
    const View queries = load_tile(queries_, block.of(problem_.q), static_cast<W>(problem_.scale));
    const View out = tile(out_, problem_.width, block.size);
    std::fill_n(maxima_, query_block, lowest);
    std::fill_n(totals_, query_block, W{0});
    const int64_t visible = problem_.visible_keys(block);
    for (int64_t first = 0; first < visible; first += key_block) {
      const int64_t count = std::min(key_block, visible - first);
      multiply_tiles(tile(scores_, count, block.size), keys_.slice(0, first, count), queries,
                     Sums::replace);
      mask_scores(problem_, block, first, count, scores_, spare_);
      for (int64_t c = 0; c < block.size; c += lanes<W>) {
        exponentiate(c, count, first > 0);
      }
      multiply_tiles(out, values_.slice(0, first, count).transposed(0, 1),
                     tile(scores_, count, block.size), first > 0 ? Sums::add : Sums::replace);
    }
    for (int64_t c = 0; c < block.size; c += lanes<W>) {
      normalise(c);
    }
    copy(block.of(*call_.outputs[0]).transposed(0, 1), out);
    copy(block.of(*call_.outputs[1]).transposed(0, 1), tile(maxima_, 1, block.size));
  }

 private:
  static constexpr W lowest = -std::numeric_limits<W>::infinity();

  // For the vector of queries at `c`. A score that is NaN need not reach the maximum: its own
  // exponential spoils the total.
  HWY_INLINE void exponentiate(int64_t c, int64_t count, bool has_earlier) const {
    const Tag<W> d;
    W* const scores = scores_ + c;
    const auto before = load(d, maxima_ + c);
    auto even = before;
    auto odd = load(d, scores + (count - 1) * query_block);
    for (int64_t j = 0; j + 1 < count; j += 2) {
      even = Max(even, load(d, scores + j * query_block));
      odd = Max(odd, load(d, scores + (j + 1) * query_block));
    }
    const auto maximum = Max(even, odd);
    const auto shift = IfThenZeroElse(Eq(maximum, Set(d, lowest)), maximum);
    auto total = Zero(d);
    for (int64_t j = 0; j < count; ++j) {
      const auto e = exp(Sub(load(d, scores + j * query_block), shift));
      store(e, scores + j * query_block);
      total = Add(total, e);
    }
    const auto correction = exp(Sub(before, shift));
    store(maximum, maxima_ + c);
    store(MulAdd(load(d, totals_ + c), correction, total), totals_ + c);
    W* const out = out_ + c;
    for (int64_t i = 0, width = has_earlier ? problem_.width : 0; i < width; ++i) {
      store(Mul(load(d, out + i * query_block), correction), out + i * query_block);
    }
  }

  // Also turns the maxima into the lse.
  HWY_INLINE void normalise(int64_t c) const {
    const Tag<W> d;
    const auto total = load(d, totals_ + c);
    const auto is_blind = Eq(total, Zero(d));
    const auto share = Div(Set(d, 1), total);
    W* const out = out_ + c;
    for (int64_t i = 0, width = problem_.width; i < width; ++i) {
      store(IfThenZeroElse(is_blind, Mul(load(d, out + i * query_block), share)),
            out + i * query_block);
    }
    store(Add(load(d, maxima_ + c), log(total)), maxima_ + c);
  }

  const TenonCall& call_;
  const Attention& problem_;
  Pieces<W> pieces_;
  W* queries_ = pieces_.take(problem_.features * query_block);
  W* out_ = pieces_.take(problem_.width * query_block);
  W* scores_ = pieces_.take(key_block * query_block);
  W* spare_ = pieces_.take(key_block * query_block);
  W* maxima_ = pieces_.take(query_block);
  W* totals_ = pieces_.take(query_block);
  W* key_room_ = pieces_.take(room_to_pack<W>(problem_.k));
  W* value_room_ = pieces_.take(room_to_pack<W>(problem_.v));
  std::pair<int64_t, int64_t> packed_for_ = {-1, -1};
  View keys_{};
  View values_{};
};

template <class W>
void run_forward(const TenonCall& call) {
  const Attention problem(call, call.inputs);
  const int64_t blocks = ceil_div(problem.rows, query_block);
  const int64_t items = problem.batches * problem.heads * blocks;
  const int threads = threads_for(items, problem.work());
  const Scratch scratch(call, threads, Forward<W>(call, problem, nullptr).bytes());
  parallel_for(threads, items, [&](int thread, int64_t begin, int64_t end) {
    Forward<W> forward(call, problem, scratch.of<W>(thread));
    for (int64_t item = begin; item < end; ++item) {
      // Causal blocks grow along a head. Taking them from both ends in turn keeps shares even.
      const int64_t turn = item % blocks;
      const int64_t first = (turn % 2 == 0 ? turn / 2 : blocks - 1 - turn / 2) * query_block;
      forward.run({item / blocks / problem.heads, item / blocks % problem.heads, first,
                   std::min(query_block, problem.rows - first)});
    }
  });
}

}  // namespace

void add_attention_kernels(KernelList& kernels) {
  add_kernel(kernels, TENON_OP_ATTENTION, computed_in_float, guarded<run_forward<float>>);
  add_kernel(kernels, TENON_OP_ATTENTION, doubles, guarded<run_forward<double>>);
}

}  // namespace tenon_cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
void tenon_cpu::add_attention_kernels(KernelList& kernels) {
  TENON_CPU_FOR_ISA(add_attention_kernels)(kernels);
}
#endif
