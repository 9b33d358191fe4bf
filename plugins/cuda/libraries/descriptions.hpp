// From a call's operands to what cuBLASLt and cuDNN are told. These are pure functions, which need
// neither library.
#pragma once

#include <tenon/plugin.h>

#include <optional>
#include <vector>

namespace tenon::gpu {

/// The strides, in elements, in which a library gets an operand. Where they are not the operand's
/// own, it is copied.
using Strides = std::vector<int64_t>;

/// A batch of matrices in the column-major terms of a BLAS.
struct BlasMatrix {
  int64_t rows = 0;  ///< as stored
  int64_t columns = 0;
  int64_t leading = 0;
  int64_t batch_stride = 0;
  bool transposed = false;  ///< whether the product takes the transpose of what is stored
  Strides strides;
};

/// A row-major out = a @ b is the column-major out^T = b^T @ a^T, so the BLAS gets b first.
struct BlasProduct {
  int32_t batches = 1;
  BlasMatrix b;
  BlasMatrix a;
  BlasMatrix out;  ///< never transposed
};

/// For matrices or batches of them. Nothing if a matrix's span needs more than 31 bits.
std::optional<BlasProduct> describe_product(const DLTensor& a, const DLTensor& b,
                                            const DLTensor& out);

/// Whether cuBLASLt may round a 16-bit product before it adds the bias. On an H100 it does for
/// sizes that are not multiples of 8.
bool may_round_twice(const BlasProduct& product);

/// An operand of four or five dimensions without gaps.
struct DnnTensor {
  std::vector<int> sizes;
  std::vector<int> steps;
  Strides strides;  ///< the same steps, for the operand's own dimensions
};

/// cuDNN has no convolution of one dimension, so that becomes one over images of one row.
struct DnnConvolution {
  bool channels_last = false;  ///< all three, or none
  DnnTensor x;
  DnnTensor weight;
  DnnTensor y;
  std::vector<int> stride;
  std::vector<int> padding;
  std::vector<int> dilation;
  int groups = 1;
};

/// `y` is the convolution's result or its gradient. Nothing if a count needs more than 31 bits.
std::optional<DnnConvolution> describe_convolution(const DLTensor& x, const DLTensor& weight,
                                                   const DLTensor& y, const TenonAttr* attrs);

/// A bias as cuDNN wants it: of the result's rank and order, with one element to a channel.
DnnTensor describe_bias(const DnnConvolution& convolution);

/// On an H100, cuDNN rounds a 16-bit result before it adds that to an output that holds a bias, and
/// with odd channels it rounds the parts of a float16 input's gradient.
bool may_round_twice(const DnnConvolution& convolution, uint32_t op, uint32_t dtype, bool has_bias);

/// Whether the strides lead to the same elements as the tensor's own.
bool has_strides(const DLTensor& tensor, const Strides& strides);

}  // namespace tenon::gpu
