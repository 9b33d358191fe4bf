#include "libraries/descriptions.hpp"

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>
#include <span>

namespace tenon::gpu {
namespace {

bool fits(std::span<const int64_t> values) {
  return std::ranges::all_of(values, [](int64_t value) { return value <= INT_MAX; });
}

std::span<const int64_t> shape_of(const DLTensor& tensor) {
  return {tensor.shape, static_cast<size_t>(tensor.ndim)};
}

/// The transpose of `matrix`, where it is if a BLAS can take it there.
BlasMatrix describe_transpose(const DLTensor& matrix, bool is_output) {
  const int last = matrix.ndim - 1;
  const int64_t m = matrix.shape[last - 1];
  const int64_t n = matrix.shape[last];
  const int64_t down = matrix.strides[last - 1];
  const int64_t across = matrix.strides[last];
  const int64_t batch = matrix.ndim == 3 && matrix.shape[0] > 1 ? matrix.strides[0] : 0;
  const auto stored = [&](bool by_columns, int64_t leading, int64_t batch_stride) {
    BlasMatrix result{by_columns ? m : n,
                      by_columns ? n : m,
                      leading,
                      batch_stride,
                      by_columns,
                      by_columns ? Strides{1, leading} : Strides{leading, 1}};
    result.strides.insert(result.strides.begin(), matrix.ndim - 2, batch_stride);
    return result;
  };
  const auto leads = [](int64_t stride, int64_t least) {
    return stride >= least && stride <= INT_MAX;
  };
  if (batch >= 0 && (n == 1 || across == 1) && (m == 1 || leads(down, n))) {
    return stored(false, m == 1 ? n : down, batch);
  }
  if (batch >= 0 && !is_output && (m == 1 || down == 1) && (n == 1 || leads(across, m))) {
    return stored(true, n == 1 ? m : across, batch);
  }
  return stored(false, n, batch != 0 ? m * n : 0);
}

bool prefers_channels_last(const DLTensor& x) {
  const int last = x.ndim - 1;
  return x.shape[1] > 1 && x.shape[last] > 1 && x.strides[1] != 0 &&
         std::abs(x.strides[1]) < std::abs(x.strides[last]);
}

std::optional<DnnTensor> describe_tensor(const DLTensor& tensor, bool channels_last) {
  Strides strides(tensor.ndim);
  int64_t count = 1;
  const auto place = [&](int d) {
    strides[d] = count;
    count *= tensor.shape[d];
  };
  if (channels_last) {
    place(1);
  }
  for (int d = tensor.ndim - 1; d >= 0; --d) {
    if (d != 1 || !channels_last) {
      place(d);
    }
  }
  if (count > INT_MAX) {
    return std::nullopt;
  }
  DnnTensor result{
      {tensor.shape, tensor.shape + tensor.ndim}, {strides.begin(), strides.end()}, strides};
  if (tensor.ndim == 3) {
    result.steps.insert(result.steps.begin() + 2, result.sizes[2] * result.steps[2]);
    result.sizes.insert(result.sizes.begin() + 2, 1);
  }
  return result;
}

std::optional<std::vector<int>> describe_list(const TenonAttr& attr, int for_one_row) {
  const std::span<const int64_t> list(attr.as.ints, attr.count);
  std::vector<int> result(list.size() == 1 ? 1 : 0, for_one_row);
  result.insert(result.end(), list.begin(), list.end());
  return fits(list) ? std::optional(result) : std::nullopt;
}

}  // namespace

std::optional<BlasProduct> describe_product(const DLTensor& a, const DLTensor& b,
                                            const DLTensor& out) {
  if (!fits(shape_of(a)) || !fits(shape_of(b))) {
    return std::nullopt;
  }
  BlasProduct product{out.ndim == 3 ? static_cast<int32_t>(out.shape[0]) : 1,
                      describe_transpose(b, false), describe_transpose(a, false),
                      describe_transpose(out, true)};
  for (const BlasMatrix* matrix : {&product.b, &product.a, &product.out}) {
    if (matrix->leading * matrix->columns > INT_MAX) {
      return std::nullopt;
    }
  }
  return product;
}

bool may_round_twice(const BlasProduct& product) {
  return std::ranges::any_of(std::array{&product.b, &product.a, &product.out}, [](const auto* x) {
    return (x->rows | x->columns | x->leading | x->batch_stride) % 8 != 0;
  });
}

std::optional<DnnConvolution> describe_convolution(const DLTensor& x, const DLTensor& weight,
                                                   const DLTensor& y, const TenonAttr* attrs) {
  const bool channels_last = prefers_channels_last(x) || prefers_channels_last(y);
  const auto of_x = describe_tensor(x, channels_last);
  const auto of_weight = describe_tensor(weight, channels_last);
  const auto of_y = describe_tensor(y, channels_last);
  const auto stride = describe_list(attrs[TENON_CONVOLUTION_STRIDE], 1);
  const auto padding = describe_list(attrs[TENON_CONVOLUTION_PADDING], 0);
  const auto dilation = describe_list(attrs[TENON_CONVOLUTION_DILATION], 1);
  if (!of_x || !of_weight || !of_y || !stride || !padding || !dilation) {
    return std::nullopt;
  }
  const auto groups = static_cast<int>(attrs[TENON_CONVOLUTION_GROUPS].as.i);
  return DnnConvolution{channels_last, *of_x,    *of_weight, *of_y,
                        *stride,       *padding, *dilation,  groups};
}

DnnTensor describe_bias(const DnnConvolution& convolution) {
  const size_t rank = convolution.y.sizes.size();
  const int channels = convolution.y.sizes[1];
  DnnTensor bias{std::vector(rank, 1), std::vector(rank, convolution.channels_last ? channels : 1)};
  bias.sizes[1] = bias.steps[0] = channels;
  bias.steps[1] = 1;
  return bias;
}

bool may_round_twice(const DnnConvolution& convolution, uint32_t op, uint32_t dtype,
                     bool has_bias) {
  if (op == TENON_OP_CONVOLUTION_BACKWARD_INPUT) {
    const std::vector<int>& weight = convolution.weight.sizes;
    return dtype == TENON_FLOAT16 && (weight[0] / convolution.groups | weight[1]) % 8 != 0;
  }
  return has_bias && (dtype == TENON_FLOAT16 || dtype == TENON_BFLOAT16);
}

bool has_strides(const DLTensor& tensor, const Strides& strides) {
  for (int d = 0; d < tensor.ndim; ++d) {
    if (tensor.shape[d] > 1 && tensor.strides[d] != strides[d]) {
      return false;
    }
  }
  return true;
}

}  // namespace tenon::gpu
