// Pooling by means and norms.
#include <cmath>

#include "ops/layers.hpp"
#include "ops/window.hpp"

namespace tenon {
namespace {

Tensor avg_pool(std::string_view op, int64_t rank, const Tensor& input, IntArrayRef kernel_size,
                IntArrayRef stride, IntArrayRef padding, bool ceil_mode, bool count_include_pad,
                std::optional<int64_t> divisor_override) {
  if (input.dtype() != kInt64) {
    require_floating(op, input.dtype());
  }
  const Widened wide(input.dtype());
  const Tensor x = with_batch_dim(op, input, rank);
  const Dims kernel = per_dimension(op, "kernel", kernel_size, rank);
  const Dims steps = stride.empty() ? kernel : per_dimension(op, "stride", stride, rank);
  const Dims margins = per_dimension(op, "padding", padding, rank);
  const Dims gaps(rank, 1);
  const Window window{kernel, steps, margins, gaps};
  const Dims counts = window.count(op, x.sizes(), ceil_mode);
  for (int64_t d = 0; d < rank; ++d) {
    if (2 * margins[d] > kernel[d]) {
      fail("{}: the padding {} is more than half of the kernel {}", op, margins, kernel);
    }
  }
  if (divisor_override == 0) {
    fail("{}: the divisor cannot be 0", op);
  }

  // One dimension at a time, so the work grows with the kernel's sides and not its volume.
  Tensor total = window.padded(wide(x), counts, 0);
  Tensor divisor = full({}, divisor_override.value_or(1), total.options());
  for (int64_t d = 0; d < rank; ++d) {
    total = total.unfold(d + 2, kernel[d], steps[d]).narrow(d + 2, 0, counts[d]).sum(-1);
    if (!divisor_override) {
      const int64_t counted = count_include_pad ? margins[d] : 0;
      const Tensor starts = arange(counts[d], x.device()) * steps[d] - margins[d];
      const Tensor lengths =
          minimum(starts + kernel[d], x.size(d + 2) + counted) - maximum(starts, -counted);
      divisor = divisor * along_dim(lengths, d + 2, x.dim());
    }
  }
  return like_input(
      wide.narrowed(x.is_floating_point() ? total / divisor : div(total, divisor, "trunc")), input);
}

Tensor lp_pool(std::string_view op, int64_t rank, const Tensor& input, double p,
               IntArrayRef kernel_size, IntArrayRef stride, bool ceil_mode) {
  const Widened wide = widening(op, input);
  if (p == 0 || !std::isfinite(p)) {
    fail("{}: the norm type is {}; expected a finite number other than 0", op, p);
  }
  const Tensor means =
      avg_pool(op, rank, pow(wide(input), p), kernel_size, stride, 0, ceil_mode, true, {});
  const Tensor total = means * product(per_dimension(op, "kernel", kernel_size, rank));
  // The root has no finite slope at 0.
  const Tensor is_zero = total == 0;
  return wide.narrowed(where(is_zero, 0, pow(where(is_zero, 1, total), 1 / p)));
}

}  // namespace

/// The mean of each window. The stride defaults to the kernel's size.
/// @op accuracy=accumulated
/// @sample [2,3,9] kernel_size=(3) stride=(2) padding=(1) count_include_pad=false
Tensor avg_pool1d(const Tensor& input, IntArrayRef kernel_size, IntArrayRef stride /*= {}*/,
                  IntArrayRef padding /*= 0*/, bool ceil_mode /*= false*/,
                  bool count_include_pad /*= true*/) {
  return avg_pool("avg_pool1d", 1, input, kernel_size, stride, padding, ceil_mode,
                  count_include_pad, {});
}

/// The mean of each window. The stride defaults to the kernel's size.
/// @op functional accuracy=accumulated
/// @sample [2,2,6,7] kernel_size=(3,2) stride=(2) padding=(1,0) ceil_mode=true
Tensor avg_pool2d(const Tensor& input, IntArrayRef kernel_size, IntArrayRef stride /*= {}*/,
                  IntArrayRef padding /*= 0*/, bool ceil_mode /*= false*/,
                  bool count_include_pad /*= true*/,
                  std::optional<int64_t> divisor_override /*= {}*/) {
  return avg_pool("avg_pool2d", 2, input, kernel_size, stride, padding, ceil_mode,
                  count_include_pad, divisor_override);
}

/// The mean of each window. The stride defaults to the kernel's size.
/// @op functional accuracy=accumulated
/// @sample [2,4,4,3] kernel_size=(2) divisor_override=3
Tensor avg_pool3d(const Tensor& input, IntArrayRef kernel_size, IntArrayRef stride /*= {}*/,
                  IntArrayRef padding /*= 0*/, bool ceil_mode /*= false*/,
                  bool count_include_pad /*= true*/,
                  std::optional<int64_t> divisor_override /*= {}*/) {
  return avg_pool("avg_pool3d", 3, input, kernel_size, stride, padding, ceil_mode,
                  count_include_pad, divisor_override);
}

/// The p-th root of the sum of each window's p-th powers.
/// @op functional
Tensor lp_pool1d(const Tensor& input, double norm_type, IntArrayRef kernel_size,
                 IntArrayRef stride /*= {}*/, bool ceil_mode /*= false*/) {
  return lp_pool("lp_pool1d", 1, input, norm_type, kernel_size, stride, ceil_mode);
}

/// The p-th root of the sum of each window's p-th powers.
/// @op functional accuracy=normwise
/// @sample [2,4,6]:positive norm_type=2.0 kernel_size=(2,3)
Tensor lp_pool2d(const Tensor& input, double norm_type, IntArrayRef kernel_size,
                 IntArrayRef stride /*= {}*/, bool ceil_mode /*= false*/) {
  return lp_pool("lp_pool2d", 2, input, norm_type, kernel_size, stride, ceil_mode);
}

/// The p-th root of the sum of each window's p-th powers.
/// @op functional
Tensor lp_pool3d(const Tensor& input, double norm_type, IntArrayRef kernel_size,
                 IntArrayRef stride /*= {}*/, bool ceil_mode /*= false*/) {
  return lp_pool("lp_pool3d", 3, input, norm_type, kernel_size, stride, ceil_mode);
}

}  // namespace tenon
