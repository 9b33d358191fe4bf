// The keys and numbers are what PyTorch 2.14 gives for the same layers, filled with the same waves.
#include "testing.hpp"

namespace tenon::nn {
namespace {

/// sin(0.37 i^2 + phase)
Tensor wave(IntArrayRef shape, double phase) {
  const Tensor positions = arange(empty(shape).numel(), kFloat64);
  return sin(positions * positions * 0.37 + phase).view(shape);
}

double digest(const Tensor& x) { return (x * wave(x.sizes(), 0.25)).sum().item<double>(); }

/// `expected` has a loss, a digest of all gradients, and one of the buffers afterwards.
template <class Layer, class Call>
void expect(Layer layer, IntArrayRef shape, const std::string& keys, const Values& expected,
            Call call) {
  layer->to(kFloat64);
  std::string names;
  double phase = 0;
  for (const auto& [name, value] : layer->state_dict()) {
    names += names.empty() ? name : " " + name;
    phase += 1;
    if (value.is_floating_point() && !name.starts_with("running")) {
      value.copy_(wave(value.sizes(), phase));
    }
  }
  EXPECT_EQ(names, keys);

  const Tensor input = wave(shape, 0).requires_grad_();
  const Tensor output = call(layer, input);
  const Tensor loss = (output * wave(output.sizes(), 0.5)).sum();
  loss.backward();
  Values found{loss.item<double>(), input.grad().defined() ? digest(input.grad()) : 0, 0};
  for (const Tensor& parameter : layer->parameters()) {
    found[1] += digest(parameter.grad());
  }
  for (const Tensor& buffer : layer->buffers()) {
    found[2] += digest(buffer);
  }
  EXPECT_THAT(found, near(expected, 1e-6)) << "for the input " << shape << " and the keys " << keys;
}

template <class Layer>
void expect(const Layer& layer, IntArrayRef shape, const std::string& keys,
            const Values& expected) {
  expect(layer, shape, keys, expected, [](auto& module, const Tensor& x) { return module(x); });
}

TEST(Layers, AConvolutionTakesItsLastPaddingInNumbersOrByName) {
  const auto output = [](const Conv2dOptions& options) {
    return Conv2d(options)(ones({1, 1, 5, 5})).sizes().slice(2).vec();
  };
  const auto three = [] { return Conv2dOptions(1, 1, 3); };
  EXPECT_EQ(output(three().padding({1, 2})), (std::vector<int64_t>{5, 7}));
  EXPECT_EQ(output(three().padding("same").padding(0)), (std::vector<int64_t>{3, 3}));
  EXPECT_EQ(output(three().padding(2).padding(std::string("same"))), (std::vector<int64_t>{5, 5}));
}

TEST(Layers, LinearAndConvolutionsAgreeWithPyTorch) {
  expect(Linear(3, 4), {2, 3}, "bias weight", {2.57855591, 1.09542373, 0});
  expect(Linear(LinearOptions(3, 4).bias(false)), {2, 3}, "weight", {-1.29939418, -2.35050964, 0});
  expect(Conv1d(Conv1dOptions(2, 4, 4).padding("same").groups(2)), {2, 2, 6}, "bias weight",
         {7.96101342, 18.1421734, 0});
  expect(Conv2d(Conv2dOptions(2, 3, {3, 2}).stride({2, 1}).padding(1).dilation({1, 2})),
         {1, 2, 5, 5}, "bias weight", {14.510601, 9.44178176, 0});
  expect(Conv3d(1, 2, 2), {1, 3, 3, 3}, "bias weight", {-4.44466555, -2.19381637, 0});
  expect(ConvTranspose1d(2, 3, 2), {1, 2, 4}, "bias weight", {1.21949157, 1.90386317, 0});
  expect(ConvTranspose2d(
             ConvTranspose2dOptions(4, 2, 3).stride(2).padding(1).output_padding(1).groups(2)),
         {1, 4, 3, 3}, "bias weight", {16.4189268, 8.58241865, 0});
  expect(ConvTranspose3d(2, 1, 2), {1, 2, 2, 2, 2}, "bias weight", {2.91173399, 3.79435844, 0});
}

TEST(Layers, RecurrentOnesAgreeWithPyTorch) {
  const auto first = [](auto& layer, const Tensor& x) { return std::get<0>(layer(x)); };
  const auto second = [](auto& layer, const Tensor& x) { return std::get<1>(layer(x)); };
  expect(LSTM(LSTMOptions(2, 3).batch_first(true).bidirectional(true).bias(false).proj_size(2)),
         {2, 4, 2},
         "weight_hh_l0 weight_hh_l0_reverse weight_hr_l0 weight_hr_l0_reverse weight_ih_l0 "
         "weight_ih_l0_reverse",
         {-0.261025246, -0.21304376, 0}, first);
  expect(GRU(GRUOptions(2, 3).num_layers(2)), {4, 2, 2},
         "bias_hh_l0 bias_hh_l1 bias_ih_l0 bias_ih_l1 weight_hh_l0 weight_hh_l1 weight_ih_l0 "
         "weight_ih_l1",
         {0.167947511, -0.730181495, 0}, second);
  const std::string keys = "bias_hh bias_ih weight_hh weight_ih";
  expect(RNNCell(RNNCellOptions(2, 3).nonlinearity("relu")), {4, 2}, keys,
         {1.25662426, 1.54913736, 0});
  expect(LSTMCell(2, 3), {4, 2}, keys, {-0.0460816153, -0.705666222, 0}, second);
  EXPECT_THAT([] { GRU(GRUOptions(2, 3).proj_size(1)); }, throws<ValueError>("proj_size is 1"));
}

TEST(Layers, NormsAgreeWithPyTorch) {
  expect(BatchNorm1d(3), {4, 3}, "bias num_batches_tracked running_mean running_var weight",
         {-2.29895023, 5.07583761, 1.98279378});
  expect(BatchNorm2d(BatchNorm2dOptions(2).momentum(std::nullopt).affine(false)), {2, 2, 2, 3},
         "num_batches_tracked running_mean running_var", {12.6767747, 3.26494831, 0.644663564});
  expect(BatchNorm3d(2), {1, 2, 2, 2, 2},
         "bias num_batches_tracked running_mean running_var weight",
         {-3.66917993, -2.95080634, 0.82843912}, [](auto& layer, const Tensor& x) {
           layer->eval();
           return layer(x);
         });
  expect(InstanceNorm1d(2), {2, 5}, "", {4.91323297, 1.07405575, 0});
  expect(InstanceNorm2d(InstanceNorm2dOptions(2).affine(true).track_running_stats(true)),
         {2, 2, 2, 3}, "bias num_batches_tracked running_mean running_var weight",
         {-6.86369801, 4.35406181, 0.78247768});
  expect(LayerNorm(LayerNormOptions({2, 3}).eps(0.1)), {2, 2, 3}, "bias weight",
         {1.00830593, 2.80760784, 0});
  expect(RMSNorm(3), {2, 3}, "weight", {1.43367832, 2.71938055, 0});
  expect(GroupNorm(2, 4), {2, 4, 3}, "bias weight", {2.0624708, 8.26126653, 0});
}

TEST(Layers, EmbeddingsAndLossesAgreeWithPyTorch) {
  expect(Embedding(EmbeddingOptions(4, 3).padding_idx(0)), {1}, "weight",
         {-2.6024409, -1.55582102, 0},
         [](auto& layer, const Tensor&) { return layer(tensor({1, 0, 3, 1}).view({2, 2})); });
  expect(EmbeddingBag(EmbeddingBagOptions(4, 3).mode("max")), {1}, "weight",
         {1.75911898, 1.7691523, 0},
         [](auto& layer, const Tensor&) { return layer(tensor({1, 0, 3, 1}).view({2, 2})); });
  expect(CrossEntropyLoss(), {2, 3}, "", {0.438597259, -0.00580029495, 0},
         [](auto& loss, const Tensor& x) { return loss(x, tensor({2, 0})); });
  expect(MSELoss("sum"), {2, 3}, "", {0.170290467, 0.238597191, 0},
         [](auto& loss, const Tensor& x) { return loss(x, x * x); });
}

TEST(Layers, ThoseWithoutParametersAgreeWithPyTorch) {
  expect(Sequential(Identity(), LeakyReLU(0.2), GELU("tanh"), Tanh(), Flatten(), LogSoftmax(1)),
         {2, 2, 3}, "", {-0.552273235, 1.97663451, 0});
  expect(MaxPool1d(2), {1, 2, 6}, "", {0.297565557, 0.0263448858, 0});
  expect(MaxPool2d(MaxPool2dOptions(3).stride(2).padding(1).ceil_mode(true)), {1, 1, 6, 6}, "",
         {1.19688808, 1.33946467, 0});
  expect(AvgPool3d(AvgPool3dOptions(2).padding(1).count_include_pad(false)), {1, 1, 3, 3, 3}, "",
         {1.08035194, 1.24503473, 0});
  expect(AdaptiveAvgPool2d(Sizes{2, 1}), {1, 2, 3, 3}, "", {-0.419531734, -0.369759075, 0});
  expect(Upsample(UpsampleOptions().scale_factor({2, 2}).mode("bilinear")), {1, 1, 2, 3}, "",
         {0.485239079, -0.0340505423, 0});
}

TEST(Layers, AttentionAndTransformersAgreeWithPyTorch) {
  expect(MultiheadAttention(MultiheadAttentionOptions(4, 2).kdim(3).vdim(3).add_bias_kv(true)),
         {3, 2, 4},
         "bias_k bias_v in_proj_bias "
         "k_proj_weight out_proj.bias out_proj.weight "
         "q_proj_weight v_proj_weight",
         {1.36314487, 10.0067038, 0}, [](auto& layer, const Tensor& x) {
           return std::get<0>(layer(x, x.narrow(2, 0, 3), x.narrow(2, 1, 3)));
         });
  expect(
      TransformerEncoderLayer(TransformerEncoderLayerOptions(4, 2).dim_feedforward(5).dropout(0)),
      {3, 2, 4},
      "linear1.bias linear1.weight linear2.bias "
      "linear2.weight norm1.bias norm1.weight "
      "norm2.bias norm2.weight self_attn.in_proj_bias "
      "self_attn.in_proj_weight self_attn.out_proj.bias self_attn.out_proj.weight",
      {-5.00024318, -1.91467847, 0});
  expect(TransformerEncoder(TransformerEncoderLayer(TransformerEncoderLayerOptions(4, 2)
                                                        .dim_feedforward(5)
                                                        .dropout(0)
                                                        .norm_first(true)
                                                        .batch_first(true)),
                            1, LayerNorm(4)),
         {2, 3, 4},
         "layers.0.linear1.bias layers.0.linear1.weight layers.0.linear2.bias "
         "layers.0.linear2.weight layers.0.norm1.bias layers.0.norm1.weight "
         "layers.0.norm2.bias layers.0.norm2.weight layers.0.self_attn.in_proj_bias "
         "layers.0.self_attn.in_proj_weight layers.0.self_attn.out_proj.bias "
         "layers.0.self_attn.out_proj.weight "
         "norm.bias norm.weight",
         {2.74621982, -1.0580162, 0},
         [](auto& model, const Tensor& x) { return model(x, ones({3, 3}, kBool).triu(1)); });
}

}  // namespace
}  // namespace tenon::nn
