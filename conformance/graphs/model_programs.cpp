// No bias comes before a norm or into the keys, since its true gradient is zero.
#include <cmath>
#include <tenon/tenon.hpp>

#include "graphs/programs.hpp"

namespace tenon::conformance {
namespace {

struct Layers {
  Tensor drawn(const Shape& shape, double spread = 1, double centre = 0) const {
    return feed.next({c.dtype, shape, centre - spread, centre + spread, 0, c.is_backward()});
  }

  Tensor labels(const Shape& shape, int64_t count) const {
    return feed.next({kInt64, shape, 0, static_cast<double>(count - 1), 1});
  }

  Tensor weights(const Shape& shape) const {
    return drawn(shape, std::sqrt(3.0 * static_cast<double>(shape[0]) /
                                  static_cast<double>(element_count(shape))));
  }

  Tensor dense(const Tensor& x, int64_t width, bool biased = true) const {
    const Tensor matrix = weights({width, x.size(-1)});
    return linear(x, matrix, biased ? drawn({width}, 0.2) : Tensor());
  }

  Tensor normalised(const Tensor& x) const {
    const Tensor scale = drawn({x.size(-1)}, 0.2, 1);
    return layer_norm(x, {x.size(-1)}, scale, drawn({x.size(-1)}, 0.2));
  }

  std::vector<Tensor> classified(const Tensor& x, int64_t classes) const {
    const Tensor logits = dense(x, classes);
    return {logits, cross_entropy(logits, labels({x.size(0)}, classes))};
  }

  const Case& c;
  Feed& feed;
};

}  // namespace

std::vector<Tensor> mlp_program(const Case& c, Feed& feed) {
  const Layers layers{c, feed};
  const Tensor hidden = gelu(layers.dense(layers.drawn({12, 19}, 2), 33));
  return layers.classified(tanh(layers.dense(hidden, 17)), 10);
}

std::vector<Tensor> cnn_program(const Case& c, Feed& feed) {
  const Layers layers{c, feed};
  Tensor x = layers.drawn({3, 2, 8, 8}, 2);
  x = conv2d(x, layers.weights({6, 2, 3, 3}), {}, 1, 1);
  const Tensor scale = layers.drawn({6}, 0.2, 1);
  x = silu(batch_norm(x, {}, {}, scale, layers.drawn({6}, 0.2), /*training=*/true));
  const Tensor filters = layers.weights({8, 3, 3, 3});
  x = tanh(conv2d(x, filters, layers.drawn({8}, 0.2), 2, 1, 1, /*groups=*/2));
  return layers.classified(avg_pool2d(x, 2).flatten(1), 9);
}

std::vector<Tensor> transformer_program(const Case& c, Feed& feed) {
  constexpr int64_t kBatch = 2;
  constexpr int64_t kLength = 7;
  constexpr int64_t kWidth = 16;
  constexpr int64_t kHeads = 2;
  constexpr int64_t kWords = 13;
  const Layers layers{c, feed};
  const Tensor words = layers.drawn({kWords, kWidth});
  Tensor x = embedding(layers.labels({kBatch, kLength}, kWords), words);
  x = x + layers.drawn({kLength, kWidth});
  const std::vector<Tensor> qkv = layers.dense(layers.normalised(x), 3 * kWidth, false)
                                      .view({kBatch, kLength, 3, kHeads, kWidth / kHeads})
                                      .permute({2, 0, 3, 1, 4})
                                      .unbind(0);
  const Tensor heads =
      scaled_dot_product_attention(qkv[0], qkv[1], qkv[2], {}, 0, /*is_causal=*/true);
  x = x + layers.dense(heads.transpose(1, 2).reshape({kBatch, kLength, kWidth}), kWidth);
  x = x + layers.dense(gelu(layers.dense(layers.normalised(x), 24)), kWidth);
  return layers.classified(layers.normalised(x).flatten(0, 1), kWords);
}

}  // namespace tenon::conformance
