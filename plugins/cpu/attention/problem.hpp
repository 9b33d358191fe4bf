// The operands of an attention call, and how they are cut into blocks.
#pragma once

#include "base/threads.hpp"
#include "base/view.hpp"

namespace tenon_cpu {

// A tile of scores, and the tiles that it is multiplied by, stay in the first level of cache.
constexpr int64_t query_block = 64;
constexpr int64_t key_block = 96;

// The last two dimensions of an operand [batch, heads, ., .].
inline View matrix_at(const TenonTensor& x, int64_t batch, int64_t head) {
  const DLTensor& dl = x.dl;
  return View(data_of(x) + (batch * dl.strides[0] + head * dl.strides[1]) * size_of(x.dtype),
              x.dtype, {{dl.shape[2], dl.strides[2]}, {dl.shape[3], dl.strides[3]}});
}

// Consecutive queries of one head.
struct QueryBlock {
  int64_t batch;
  int64_t head;
  int64_t first;
  int64_t size;

  // Their rows of an operand that has one for each query.
  View of(const TenonTensor& x) const { return matrix_at(x, batch, head).slice(0, first, size); }
};

struct Attention {
  // `inputs` starts with q, k, v and the mask.
  Attention(const TenonCall& call, const TenonTensor* const* inputs)
      : q(*inputs[0]),
        k(*inputs[1]),
        v(*inputs[2]),
        mask(inputs[3]),
        scale(call.attrs[TENON_ATTENTION_SCALE].as.f),
        causal(call.attrs[TENON_ATTENTION_CAUSAL].as.i != 0) {}

  // How many keys, from the first, some query of the block may see.
  int64_t visible_keys(const QueryBlock& block) const {
    return causal ? std::min(keys, block.first + block.size) : keys;
  }

  // Whether the forward op takes its queries one at a time.
  bool is_decoding() const {
    return rows <= 4 && k.dl.strides[3] == 1 && v.dl.strides[3] == 1 && q.dtype != TENON_FLOAT64;
  }

  // In the units of work_per_thread.
  int64_t work() const { return batches * heads * keys * (rows + 8) * (features + width) / 4; }

  const TenonTensor& q;
  const TenonTensor& k;
  const TenonTensor& v;
  const TenonTensor* mask;
  double scale;
  bool causal;
  int64_t batches = q.dl.shape[0];
  int64_t heads = q.dl.shape[1];
  int64_t rows = q.dl.shape[2];
  int64_t features = q.dl.shape[3];
  int64_t groups = k.dl.shape[1];
  int64_t keys = k.dl.shape[2];
  int64_t width = v.dl.shape[3];
  int64_t heads_in_group = heads / groups;
};

template <class W>
bool is_packed(const View& matrix) {
  return matrix.dtype == dtype_of<W> && matrix.is_contiguous();
}

// The elements that `packed` needs for a matrix of `x`.
template <class W>
int64_t room_to_pack(const TenonTensor& x) {
  const View matrix = matrix_at(x, 0, 0);
  return is_packed<W>(matrix) ? 0 : matrix.numel();
}

// `matrix` itself if it is contiguous and of the type W, or else a copy in `room`.
template <class W>
View packed(const View& matrix, W* room) {
  if (is_packed<W>(matrix)) {
    return matrix;
  }
  const View result = matrix.contiguous_at(room, dtype_of<W>);
  copy(result, matrix);
  return result;
}

// Cuts a thread's scratch memory into pieces. Without memory, it only adds up their sizes.
template <class W>
class Pieces {
 public:
  explicit Pieces(W* memory) : memory_(memory) {}

  W* take(int64_t elements) {
    W* piece = memory_ != nullptr ? memory_ + taken_ : nullptr;
    taken_ += round_up(elements, 16);
    return piece;
  }
  int64_t bytes() const { return taken_ * sizeof(W); }

 private:
  W* memory_;
  int64_t taken_ = 0;
};

}  // namespace tenon_cpu
