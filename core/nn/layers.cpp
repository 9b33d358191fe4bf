#include <tenon/functions.hpp>
#include <tenon/nn/layers.hpp>

#include "nn/affine.hpp"
#include "runtime/fail.hpp"

namespace tenon::detail {

ConvBase::ConvBase(size_t rank, bool transposed, nn::ConvOptions given)
    : options(std::move(given)), transposed_(transposed) {
  const int64_t in = options.in_channels();
  const int64_t out = options.out_channels();
  const int64_t groups = options.groups();
  if (groups < 1 || in % groups != 0 || out % groups != 0) {
    fail<ValueError>("Conv: {} and {} channels do not form {} groups", in, out, groups);
  }
  const nn::Sizes& kernel = options.kernel_size();
  if (kernel.size() != 1 && kernel.size() != rank) {
    fail<ValueError>("Conv{}d: cannot have the kernel {}", rank, IntArrayRef(kernel));
  }
  if (transposed && !options.padding_name().empty()) {
    fail<ValueError>("ConvTranspose{}d: the padding has to be in numbers", rank);
  }
  std::vector<int64_t> shape{transposed ? in : out, (transposed ? out : in) / groups};
  for (size_t i = 0; i < rank; ++i) {
    shape.push_back(kernel[i % kernel.size()]);
  }
  weight = register_parameter("weight", tenon::empty(shape));
  if (options.bias()) {
    bias = register_parameter("bias", empty({out}));
  }
  reset_affine(weight, bias);
}

Tensor ConvBase::forward(const Tensor& input) {
  if (input.dim() == weight.dim() - 1) {
    return forward(input.unsqueeze(0)).squeeze(0);
  }
  if (!options.padding_name().empty()) {
    return convolution_mode(input, weight, bias, options.stride(), options.padding_name(),
                            options.dilation(), options.groups());
  }
  return convolution(input, weight, bias, options.stride(), options.padding(), options.dilation(),
                     transposed_, options.output_padding(), options.groups());
}

EmbeddingTable::EmbeddingTable(nn::EmbeddingOptions given) : options(std::move(given)) {
  const Tensor table = randn({options.num_embeddings(), options.embedding_dim()});
  if (options.padding_idx()) {
    table[*options.padding_idx()].zero_();
  }
  weight = register_parameter("weight", table);
}

}  // namespace tenon::detail

namespace tenon::nn {

LinearImpl::LinearImpl(const LinearOptions& given) : options(given) {
  weight = register_parameter("weight", empty({options.out_features(), options.in_features()}));
  if (options.bias()) {
    bias = register_parameter("bias", empty({options.out_features()}));
  }
  detail::reset_affine(weight, bias);
}

Tensor LinearImpl::forward(const Tensor& input) { return linear(input, weight, bias); }

Tensor EmbeddingImpl::forward(const Tensor& input) {
  return embedding(input, weight, options.padding_idx(), options.max_norm(), options.norm_type(),
                   options.scale_grad_by_freq());
}

Tensor EmbeddingBagImpl::forward(const Tensor& input, const Tensor& offsets,
                                 const Tensor& per_sample_weights) {
  return embedding_bag(input, weight, offsets, options.max_norm(), options.norm_type(),
                       options.scale_grad_by_freq(), options.mode(), per_sample_weights,
                       options.include_last_offset(), options.padding_idx());
}

}  // namespace tenon::nn
