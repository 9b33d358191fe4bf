// Convolution, pooling and resampling.
#include "formulas/formulas.hpp"
#include "ops/convolution.hpp"

namespace tenon::bridge {
namespace {

struct Pool {
  Pool(int64_t rank, Ints size, Ints step, Ints margin)
      : kernel(per_dimension("pooling", "kernel", size, rank)),
        stride(step.empty() ? kernel : per_dimension("pooling", "stride", step, rank)),
        padding(per_dimension("pooling", "padding", margin, rank)) {}

  Dims kernel;
  Dims stride;
  Dims padding;
};

}  // namespace

Tensor channel_sums(T x, Maybe<DType> dtype) {
  Dims others = first_dims(x.dim());
  others.erase(1);
  return sum(x, others, false, dtype);
}

Results convolution_backward(T grad, T input, T weight, Ints /*bias_sizes*/, Ints stride,
                             Ints padding, Ints dilation, bool transposed, Ints /*output_padding*/,
                             int64_t groups, Wanted wanted) {
  const int64_t rank = weight.dim() - 2;
  const Dims steps = per_dimension("convolution", "stride", stride, rank);
  const Dims margins = per_dimension("convolution", "padding", padding, rank);
  const Dims gaps = per_dimension("convolution", "dilation", dilation, rank);
  const std::array<Attr, 4> attrs = {Attr(steps), Attr(margins), Attr(gaps), groups};
  Results found;
  // With an output padding of a stride or more, a transposed convolution has windows to spare.
  Dims spare;
  for (int64_t d = rank - 1; d >= 0 && transposed; --d) {
    const int64_t room = grad.size(d + 2) + 2 * margins[d] - gaps[d] * (weight.size(d + 2) - 1) - 1;
    spare.append({0, room / steps[d] + 1 - input.size(d + 2)});
  }
  if (wanted[0]) {
    found[0] = transposed ? convolved(grad, weight, {}, attrs)
                          : convolved_back(grad, weight, input.sizes(), attrs);
    for (int64_t d = 2; d < input.dim(); ++d) {
      found[0] = found[0].narrow(d, 0, input.size(d));
    }
  }
  if (wanted[1]) {
    found[1] =
        call_into(numbered<TENON_OP_CONVOLUTION_BACKWARD_WEIGHT>(),
                  {transposed ? constant_pad_nd(input, spare) : grad, transposed ? grad : input},
                  attrs, weight, weight.sizes());
  }
  if (wanted[2]) {
    found[2] = channel_sums(grad);
  }
  return found;
}

template <int kRank>
Tensor max_pool_backward(T grad, T self, Ints kernel, Ints stride, Ints padding, Ints dilation,
                         bool ceil_mode, T indices) {
  const auto batched = [](T x) { return with_batch_dim("max_pool_backward", x, kRank); };
  const Pool pool(kRank, kernel, stride, padding);
  const Dims gaps = per_dimension("pooling", "dilation", dilation, kRank);
  const Tensor x = batched(self);
  return like_input(
      call_into(numbered<TENON_OP_MAX_POOL_BACKWARD>(), {batched(grad), batched(indices)},
                {Attr(pool.kernel), Attr(pool.stride), Attr(pool.padding), Attr(gaps), ceil_mode},
                x, x.sizes()),
      self);
}
template Tensor max_pool_backward<2>(T, T, Ints, Ints, Ints, Ints, bool, T);
template Tensor max_pool_backward<3>(T, T, Ints, Ints, Ints, Ints, bool, T);

template <int kRank>
Tensor avg_pool_backward(T grad, T self, Ints kernel, Ints stride, Ints padding, bool ceil_mode,
                         bool count_padding, Maybe<int64_t> divisor) {
  const Pool pool(kRank, kernel, stride, padding);
  const Tensor x = with_batch_dim("avg_pool_backward", self, kRank);
  return like_input(call_into(numbered<TENON_OP_AVG_POOL_BACKWARD>(),
                              {with_batch_dim("avg_pool_backward", grad, kRank)},
                              {Attr(pool.kernel), Attr(pool.stride), Attr(pool.padding), ceil_mode,
                               count_padding, divisor.value_or(0)},
                              x, x.sizes()),
                    self);
}
template Tensor avg_pool_backward<2>(T, T, Ints, Ints, Ints, bool, bool, Maybe<int64_t>);
template Tensor avg_pool_backward<3>(T, T, Ints, Ints, Ints, bool, bool, Maybe<int64_t>);

Tensor spread_to_indices(int64_t rank, T grad, T self, T indices) {
  const int64_t first = self.dim() - rank;
  Dims planes = self.sizes().slice(0, first);
  planes.push_back(product(self.sizes().slice(first)));
  return in_shape(summed_at(planes, first, indices.flatten(first), grad.flatten(first)),
                  self.sizes());
}

Tensor resampled(T self, Ints size, Text mode, Maybe<bool> align_corners, bool antialias,
                 const Scales& scales) {
  std::vector<double> factors;
  for (size_t d = 0; d < size.size() && scales[d].value_or(0) > 0; ++d) {
    const double factor = factors.emplace_back(scales[d].value_or(0));
    if (static_cast<int64_t>(factor * self.size(static_cast<int64_t>(d) + 2)) != size[d]) {
      throw Declined{"the scales do not lead to the output's size"};
    }
  }
  const bool by_size = factors.empty();
  return interpolate(self, by_size ? size : Ints(), factors, mode, align_corners, false, antialias);
}

}  // namespace tenon::bridge
