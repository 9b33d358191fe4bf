#pragma once

#include <cmath>
#include <tenon/tenon.hpp>
#include <vector>

#include "dataset.hpp"

namespace fashion {

/// The parameters of a convolution or a linear layer, on the selected backend.
struct Layer {
  /// `sizes` are the weight's, outputs first. It starts uniform in +-1/sqrt(inputs per output).
  explicit Layer(tenon::IntArrayRef sizes)
      : weight(tenon::rand(sizes)), bias(tenon::zeros(sizes[0])) {
    const double bound = 1 / std::sqrt(weight[0].numel());
    weight.sub_(0.5).mul_(2 * bound).requires_grad_();
    bias.requires_grad_();
  }

  tenon::Tensor weight;
  tenon::Tensor bias;
};

/// Two convolutions, each of which halves the image, and two linear layers.
class Model {
 public:
  /// Takes images [n, 1, 28, 28], and returns a score for each class [n, 10].
  tenon::Tensor operator()(const tenon::Tensor& images) const {
    const tenon::Tensor features = convolve(convolve(images, conv1_), conv2_).flatten(1);
    const tenon::Tensor hidden = relu(linear(features, hidden_.weight, hidden_.bias));
    return linear(hidden, output_.weight, output_.bias);
  }

  std::vector<tenon::Tensor> parameters() const {
    return {conv1_.weight,  conv1_.bias,  conv2_.weight,  conv2_.bias,
            hidden_.weight, hidden_.bias, output_.weight, output_.bias};
  }

 private:
  static tenon::Tensor convolve(const tenon::Tensor& x, const Layer& layer) {
    // ReLU and pooling commute, and this way round ReLU has a quarter of the elements.
    return relu(max_pool2d(conv2d(x, layer.weight, layer.bias, /*stride=*/1, /*padding=*/1), 2));
  }

  Layer conv1_{{16, 1, 3, 3}};
  Layer conv2_{{32, 16, 3, 3}};
  Layer hidden_{{128, 32 * (kImageSide / 4) * (kImageSide / 4)}};
  Layer output_{{kClasses, 128}};
};

}  // namespace fashion
