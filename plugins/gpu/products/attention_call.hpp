// A call of attention or of its backward, as a kernel's argument.
#pragma once

#include "base/call.hpp"

namespace tenon::gpu {

/// An operand of the shape [batch, heads, lines, width].
struct Heads {
  void* first = nullptr;
  int64_t batch = 0;
  int64_t head = 0;
  int64_t line = 0;
  int64_t element = 0;

  Heads() = default;
  explicit Heads(const TenonTensor* tensor) : first(data<void>(tensor)) {
    if (tensor != nullptr) {
      const auto stride = [&](int d) {
        return tensor->dl.shape[d] > 1 ? tensor->dl.strides[d] : 0;
      };
      batch = stride(0);
      head = stride(1);
      line = stride(2);
      element = stride(3);
    }
  }

  GPU_FUNCTION int64_t at(int64_t b, int64_t h, int64_t l, int64_t e = 0) const {
    return b * batch + h * head + l * line + e * element;
  }
};

struct AttentionCall {
  explicit AttentionCall(const TenonCall& call)
      : dtype(call.dtype),
        scale(static_cast<float>(call.attrs[TENON_ATTENTION_SCALE].as.f)),
        causal(call.attrs[TENON_ATTENTION_CAUSAL].as.i != 0) {
    const bool backward = call.op == TENON_OP_ATTENTION_BACKWARD;
    const TenonTensor* const* in = call.inputs + (backward ? 1 : 0);
    q = Heads(in[0]);
    k = Heads(in[1]);
    v = Heads(in[2]);
    mask = Heads(in[3]);
    out = Heads(backward ? in[4] : call.outputs[0]);
    lse = Heads(backward ? in[5] : call.outputs[1]);
    if (backward) {
      grad = Heads(call.inputs[0]);
      grad_q = Heads(call.outputs[0]);
      grad_k = Heads(call.outputs[1]);
      grad_v = Heads(call.outputs[2]);
    }
    batches = in[0]->dl.shape[0];
    heads = in[0]->dl.shape[1];
    group = heads / in[1]->dl.shape[1];
    rows = in[0]->dl.shape[2];
    keys = in[1]->dl.shape[2];
    key_width = in[0]->dl.shape[3];
    value_width = in[2]->dl.shape[3];
  }

  /// How many keys the rows before `end` can see.
  GPU_FUNCTION int64_t keys_seen(int64_t end) const { return causal ? smaller(keys, end) : keys; }

  uint32_t dtype;
  float scale;
  bool causal;
  Heads q, k, v, mask, out, lse, grad, grad_q, grad_k, grad_v;
  int64_t batches;
  int64_t heads;
  int64_t group;  ///< the heads of q that share a head of k and v
  int64_t rows;
  int64_t keys;
  int64_t key_width;
  int64_t value_width;
};

}  // namespace tenon::gpu
