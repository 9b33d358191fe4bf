// Pooling by means and norms.
#include <cmath>

#include "ops/layers.hpp"
#include "ops/window.hpp"

namespace tenon {
namespace {

/// The attributes of avg_pool and its backward op, with the shapes that they connect.
class Averaging {
 public:
  /// Throws, naming `op`, if they do not fit an input of this shape.
  Averaging(std::string_view op, Attrs attrs, IntArrayRef input)
      : attrs_(attrs),
        input_(input),
        gaps_(attrs[0].list().size(), 1),
        window_{attrs[0].list(), attrs[1].list(), attrs[2].list(), gaps_},
        counts_(window_.count(op, input, attrs[3].integer() != 0)) {
    for (size_t d = 0; d < counts_.size(); ++d) {
      if (2 * window_.padding[d] > window_.kernel[d]) {
        fail("{}: the padding {} is more than half of the kernel {}", op, window_.padding,
             window_.kernel);
      }
    }
  }
  Averaging(const Averaging&) = delete;
  Averaging& operator=(const Averaging&) = delete;

  Dims output_shape() const {
    Dims shape = input_.slice(0, 2);
    shape.append(counts_);
    return shape;
  }

  // Both go one dimension at a time, so the work grows with the kernel's sides and not its volume.

  Tensor means(const Tensor& x) const {
    Tensor total = window_.padded(x, counts_, 0);
    for (int64_t d = 0; d < std::ssize(counts_); ++d) {
      total = total.unfold(d + 2, window_.kernel[d], window_.stride[d])
                  .narrow(d + 2, 0, counts_[d])
                  .sum(-1);
    }
    return x.is_floating_point() ? total / divisors(x) : div(total, divisors(x), "trunc");
  }

  Tensor shared_out(const Tensor& grad) const {
    Tensor shares = grad / divisors(grad);
    for (int64_t d = 0; d < std::ssize(counts_); ++d) {
      const int64_t taps = window_.kernel[d];
      const int64_t step = window_.stride[d];
      const int64_t span = (counts_[d] - 1) * step + 1;
      const int64_t room = std::max(span + taps - 1, window_.padding[d] + input_[d + 2]);
      const Tensor line = zeros(Dims(shares.sizes()).with(d + 2, room), grad.options());
      // By window or by tap, whichever takes fewer steps.
      for (int64_t i = 0; i < std::min(counts_[d], taps); ++i) {
        if (counts_[d] < taps) {
          line.narrow(d + 2, i * step, taps) += shares.narrow(d + 2, i, 1);
        } else {
          line.slice(d + 2, i, i + span, step) += shares;
        }
      }
      shares = line.narrow(d + 2, window_.padding[d], input_[d + 2]);
    }
    return shares;
  }

 private:
  /// What each window's sum is divided by. It broadcasts to the output.
  Tensor divisors(const Tensor& like) const {
    const int64_t given = attrs_[5].integer();
    Tensor divisor = full({}, given != 0 ? given : 1, like.options());
    for (int64_t d = 0; d < std::ssize(counts_) && given == 0; ++d) {
      const int64_t counted = attrs_[4].integer() != 0 ? window_.padding[d] : 0;
      const Tensor starts =
          arange(counts_[d], like.device()) * window_.stride[d] - window_.padding[d];
      const Tensor lengths =
          minimum(starts + window_.kernel[d], input_[d + 2] + counted) - maximum(starts, -counted);
      divisor = divisor * along_dim(lengths, d + 2, like.dim());
    }
    return divisor;
  }

  Attrs attrs_;
  IntArrayRef input_;
  Dims gaps_;
  Window window_;
  Dims counts_;
};

Tensor pooled(const Point& at, const Tensor& x);
Tensor unpooled(const Tensor& grad, IntArrayRef shape, Attrs attrs);

const Op avg_pool_op({
    .signature = "avg_pool(x; kernel: ints, stride: ints, padding: ints, ceil_mode: bool, "
                 "count_padding: bool, divisor: int) -> out",
    .id = 98,
    .doc = "The sum of each window over x [n, c, ...], in 1 to 3 spatial dimensions, divided by "
           "`divisor`. If that is 0, by the number of the window's elements that lie in x, or with "
           "`count_padding` in x or its padding. Windows are as in max_pool, and what one of them "
           "has past the padding is never counted.",
    .dtypes = dtypes::floating,
    .accuracy = Accuracy::accumulated,
    .shape =
        [](const Call& call, Inferred& result) {
          const Tensor& x = call.in(0);
          result.shapes[0] = Averaging(call.op.name, call.attrs, x.sizes()).output_shape();
          result.order = is_channels_last(x) ? &x : nullptr;
        },
    .decompose = [](const Call& call) -> Results {
      return Averaging(call.op.name, call.attrs, call.in(0).sizes()).means(call.in(0));
    },
    .derivatives = {{{
        reads::nothing,
        [](const Point& at, const Tensor& v) { return unpooled(v, at.input_shape(), at.attrs()); },
        pooled,
    }}},
    .samples =
        "[2,3,6,8] kernel=(2,2) stride=(2,2) padding=(0,0) ceil_mode=false count_padding=true "
        "divisor=0\n"
        "[1,17,8,6] kernel=(3,2) stride=(2,1) padding=(1,1) ceil_mode=true count_padding=true "
        "divisor=0\n"
        "[2,2,10] kernel=(3) stride=(2) padding=(1) ceil_mode=true count_padding=false divisor=0\n"
        "[1,2,4,5,3] kernel=(2,3,2) stride=(1,4,2) padding=(1,1,0) ceil_mode=false "
        "count_padding=false divisor=3\n"
        "[2,5,7,7] kernel=(7,7) stride=(7,7) padding=(0,0) ceil_mode=false count_padding=true "
        "divisor=0",
});

const Op avg_pool_backward_op({
    .signature = "avg_pool_backward(grad; kernel: ints, stride: ints, padding: ints, "
                 "ceil_mode: bool, count_padding: bool, divisor: int) -> out",
    .id = 99,
    .doc = "The gradient of an avg_pool by its x, whose shape the output has: each element is the "
           "sum, over the windows that hold it, of grad divided as in avg_pool.",
    .dtypes = dtypes::floating,
    .accuracy = Accuracy::accumulated,
    .needs_output = true,
    .shape =
        [](const Call& call, Inferred& result) {
          result.shapes[0] = call.out().sizes();
          expect_shape(call, 0,
                       Averaging(call.op.name, call.attrs, call.out().sizes()).output_shape());
        },
    .decompose = [](const Call& call) -> Results {
      return Averaging(call.op.name, call.attrs, call.out().sizes()).shared_out(call.in(0));
    },
    .derivatives = {{{
        reads::nothing,
        pooled,
        [](const Point& at, const Tensor& v) { return unpooled(v, at.result_shape(), at.attrs()); },
    }}},
    .samples = "[2,3,3,4] -> [2,3,6,8] kernel=(2,2) stride=(2,2) padding=(0,0) ceil_mode=false "
               "count_padding=true divisor=0\n"
               "[1,17,5,7] -> [1,17,8,6] kernel=(3,2) stride=(2,1) padding=(1,1) ceil_mode=true "
               "count_padding=true divisor=0\n"
               "[2,2,6] -> [2,2,10] kernel=(3) stride=(2) padding=(1) ceil_mode=true "
               "count_padding=false divisor=0\n"
               "[1,2,5,2,1] -> [1,2,4,5,3] kernel=(2,3,2) stride=(1,4,2) padding=(1,1,0) "
               "ceil_mode=false count_padding=false divisor=3\n"
               "[2,5,1,1] -> [2,5,7,7] kernel=(7,7) stride=(7,7) padding=(0,0) ceil_mode=false "
               "count_padding=true divisor=0",
});

Tensor pooled(const Point& at, const Tensor& x) { return call(avg_pool_op, {x}, at.attrs()); }

Tensor unpooled(const Tensor& grad, IntArrayRef shape, Attrs attrs) {
  Tensor result = empty_images_like(grad, grad.dtype(), shape);
  call(avg_pool_backward_op, {grad}, attrs, in_place(result));
  return result;
}

Tensor avg_pool(std::string_view op, int64_t rank, const Tensor& input, IntArrayRef kernel_size,
                IntArrayRef stride, IntArrayRef padding, bool ceil_mode, bool count_include_pad,
                std::optional<int64_t> divisor_override) {
  if (input.dtype() != kInt64) {
    require_floating(op, input.dtype());
  }
  if (divisor_override == 0) {
    fail("{}: the divisor cannot be 0", op);
  }
  const Tensor x = with_batch_dim(op, input, rank);
  const Dims kernel = per_dimension(op, "kernel", kernel_size, rank);
  const Dims steps = stride.empty() ? kernel : per_dimension(op, "stride", stride, rank);
  const Dims margins = per_dimension(op, "padding", padding, rank);
  const std::array<Attr, 6> attrs = {Attr(kernel), Attr(steps),       Attr(margins),
                                     ceil_mode,    count_include_pad, divisor_override.value_or(0)};
  // Integers have no kernels, and take the decomposition.
  const Averaging averaging(op, attrs, x.sizes());
  return like_input(x.is_floating_point() ? call(avg_pool_op, {x}, attrs) : averaging.means(x),
                    input);
}

Tensor lp_pool(std::string_view op, int64_t rank, const Tensor& input, double p,
               IntArrayRef kernel_size, IntArrayRef stride, bool ceil_mode) {
  const Widened wide = widening(op, input);
  if (p == 0 || !std::isfinite(p)) {
    fail<ValueError>("{}: the norm type is {}; expected a finite number other than 0", op, p);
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
