// Linear, convolution and embedding layers.
#pragma once

#include <optional>
#include <tenon/nn/module.hpp>
#include <tenon/nn/options.hpp>

namespace tenon::nn {

struct LinearOptions {
  LinearOptions(int64_t in, int64_t out) : in_features_(in), out_features_(out) {}
  TENON_ARG(int64_t, in_features);
  TENON_ARG(int64_t, out_features);
  TENON_ARG(bool, bias, true);
};

struct LinearImpl : Module {
  LinearImpl(int64_t in_features, int64_t out_features)
      : LinearImpl(LinearOptions(in_features, out_features)) {}
  explicit LinearImpl(const LinearOptions& given);
  Tensor forward(const Tensor& input);

  LinearOptions options;
  Tensor weight, bias;
};
TENON_MODULE(Linear);

struct ConvOptions {
  ConvOptions(int64_t in, int64_t out, Sizes kernel)
      : in_channels_(in), out_channels_(out), kernel_size_(std::move(kernel)) {}
  /// "same" or "valid", in place of numbers.
  template <size_t N>
  auto& padding(const char (&name)[N]) {
    return padding_name(name);
  }
  TENON_ARG(int64_t, in_channels);
  TENON_ARG(int64_t, out_channels);
  TENON_ARG(Sizes, kernel_size);
  TENON_ARG(Sizes, stride, 1);
  TENON_ARG(Sizes, padding, 0);
  TENON_ARG(std::string, padding_name);
  /// For a transposed convolution.
  TENON_ARG(Sizes, output_padding, 0);
  TENON_ARG(Sizes, dilation, 1);
  TENON_ARG(int64_t, groups, 1);
  TENON_ARG(bool, bias, true);
};

class ConvBase : public Module {
 public:
  ConvBase(size_t rank, bool transposed, ConvOptions given);
  Tensor forward(const Tensor& input);

  ConvOptions options;
  Tensor weight, bias;

 private:
  bool transposed_;
};

template <size_t kRank, bool kTransposed>
struct ConvImpl : ConvBase {
  ConvImpl(int64_t in_channels, int64_t out_channels, Sizes kernel_size)
      : ConvImpl(ConvOptions(in_channels, out_channels, std::move(kernel_size))) {}
  explicit ConvImpl(ConvOptions given) : ConvBase(kRank, kTransposed, std::move(given)) {}
};
using Conv1d = ModuleHolder<ConvImpl<1, false>>;
using Conv2d = ModuleHolder<ConvImpl<2, false>>;
using Conv3d = ModuleHolder<ConvImpl<3, false>>;
using ConvTranspose1d = ModuleHolder<ConvImpl<1, true>>;
using ConvTranspose2d = ModuleHolder<ConvImpl<2, true>>;
using ConvTranspose3d = ModuleHolder<ConvImpl<3, true>>;
using Conv1dOptions = ConvOptions;
using Conv2dOptions = ConvOptions;
using Conv3dOptions = ConvOptions;
using ConvTranspose1dOptions = ConvOptions;
using ConvTranspose2dOptions = ConvOptions;
using ConvTranspose3dOptions = ConvOptions;

struct EmbeddingOptions {
  EmbeddingOptions(int64_t count, int64_t width) : num_embeddings_(count), embedding_dim_(width) {}
  TENON_ARG(int64_t, num_embeddings);
  TENON_ARG(int64_t, embedding_dim);
  TENON_ARG(std::optional<int64_t>, padding_idx);
  TENON_ARG(std::optional<double>, max_norm);
  TENON_ARG(double, norm_type, 2);
  TENON_ARG(bool, scale_grad_by_freq, false);
  /// These two are for EmbeddingBag.
  TENON_ARG(std::string, mode, "mean");
  TENON_ARG(bool, include_last_offset, false);
};
using EmbeddingBagOptions = EmbeddingOptions;

struct EmbeddingTable : Module {
  EmbeddingTable(int64_t num_embeddings, int64_t embedding_dim)
      : EmbeddingTable(EmbeddingOptions(num_embeddings, embedding_dim)) {}
  explicit EmbeddingTable(EmbeddingOptions given);

  EmbeddingOptions options;
  Tensor weight;
};

struct EmbeddingImpl : EmbeddingTable {
  using EmbeddingTable::EmbeddingTable;
  Tensor forward(const Tensor& input);
};
TENON_MODULE(Embedding);

struct EmbeddingBagImpl : EmbeddingTable {
  using EmbeddingTable::EmbeddingTable;
  Tensor forward(const Tensor& input, const Tensor& offsets = {},
                 const Tensor& per_sample_weights = {});
};
TENON_MODULE(EmbeddingBag);

}  // namespace tenon::nn
