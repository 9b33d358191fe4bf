// Linear, convolution and embedding layers.
#pragma once

#include <concepts>
#include <optional>
#include <string_view>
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

  /// Numbers, or "same" or "valid". Either replaces the other.
  auto& padding(Sizes value) {
    padding_ = std::move(value);
    padding_name_.clear();
    return *this;
  }
  template <std::convertible_to<std::string_view> Text>
  auto& padding(const Text& name) {
    padding_name_ = std::string_view(name);
    return *this;
  }
  const Sizes& padding() const { return padding_; }
  /// Empty if the padding is in numbers.
  const std::string& padding_name() const { return padding_name_; }

  TENON_ARG(int64_t, in_channels);
  TENON_ARG(int64_t, out_channels);
  TENON_ARG(Sizes, kernel_size);
  TENON_ARG(Sizes, stride, 1);
  /// For a transposed convolution.
  TENON_ARG(Sizes, output_padding, 0);
  TENON_ARG(Sizes, dilation, 1);
  TENON_ARG(int64_t, groups, 1);
  TENON_ARG(bool, bias, true);
  Sizes padding_{0};
  std::string padding_name_;
};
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

}  // namespace tenon::nn

namespace tenon::detail {

class ConvBase : public nn::Module {
 public:
  ConvBase(size_t rank, bool transposed, nn::ConvOptions given);
  Tensor forward(const Tensor& input);

  nn::ConvOptions options;
  Tensor weight, bias;

 private:
  bool transposed_;
};

template <size_t kRank, bool kTransposed>
struct ConvImpl : ConvBase {
  ConvImpl(int64_t in_channels, int64_t out_channels, nn::Sizes kernel_size)
      : ConvImpl(nn::ConvOptions(in_channels, out_channels, std::move(kernel_size))) {}
  explicit ConvImpl(nn::ConvOptions given) : ConvBase(kRank, kTransposed, std::move(given)) {}
};

struct EmbeddingTable : nn::Module {
  EmbeddingTable(int64_t num_embeddings, int64_t embedding_dim)
      : EmbeddingTable(nn::EmbeddingOptions(num_embeddings, embedding_dim)) {}
  explicit EmbeddingTable(nn::EmbeddingOptions given);

  nn::EmbeddingOptions options;
  Tensor weight;
};

}  // namespace tenon::detail

namespace tenon::nn {

using Conv1dImpl = detail::ConvImpl<1, false>;
using Conv2dImpl = detail::ConvImpl<2, false>;
using Conv3dImpl = detail::ConvImpl<3, false>;
using ConvTranspose1dImpl = detail::ConvImpl<1, true>;
using ConvTranspose2dImpl = detail::ConvImpl<2, true>;
using ConvTranspose3dImpl = detail::ConvImpl<3, true>;
TENON_MODULE(Conv1d);
TENON_MODULE(Conv2d);
TENON_MODULE(Conv3d);
TENON_MODULE(ConvTranspose1d);
TENON_MODULE(ConvTranspose2d);
TENON_MODULE(ConvTranspose3d);

struct EmbeddingImpl : detail::EmbeddingTable {
  using EmbeddingTable::EmbeddingTable;
  Tensor forward(const Tensor& input);
};
TENON_MODULE(Embedding);

struct EmbeddingBagImpl : detail::EmbeddingTable {
  using EmbeddingTable::EmbeddingTable;
  Tensor forward(const Tensor& input, const Tensor& offsets = {},
                 const Tensor& per_sample_weights = {});
};
TENON_MODULE(EmbeddingBag);

}  // namespace tenon::nn
