// Normalisation layers. A variance is the mean square about the mean, taken in a second pass.
// Weights and statistics may be float32 beside a 16-bit input.
#include <limits>

#include "ops/layers.hpp"

namespace tenon {
namespace {

/// The mean and the biased variance over some dimensions, which stay with size 1.
struct Moments {
  Moments(const Tensor& x, IntArrayRef dims) {
    // The mean is taken in two steps: where x hardly varies, the scale magnifies its rounding.
    const Tensor rough = x.detach().mean(dims, true);
    centred = x - rough;
    const Tensor rest = centred.mean(dims, true);
    centred -= rest;
    mean = rough + rest;
    variance = (centred * centred).mean(dims, true);
  }

  /// 1 / the standard deviation. An empty input has none, and its NaN must not reach a weight's
  /// gradient.
  Tensor scale(double eps) const {
    return rsqrt((centred.numel() == 0 ? where(isnan(variance), 1, variance) : variance) + eps);
  }

  Tensor mean;
  Tensor centred;
  Tensor variance;
};

struct Parameter {
  std::string_view name;
  TensorRef tensor;
};

void check_parameters(std::string_view op, const Tensor& input, IntArrayRef shape,
                      std::initializer_list<Parameter> parameters) {
  for (const auto& [name, tensor] : parameters) {
    if (!tensor->defined()) {
      continue;
    }
    if (tensor->sizes() != shape) {
      fail("{}: for an input of the shape {}, the {} must have the shape {}, not {}", op,
           input.sizes(), name, shape, tensor->sizes());
    }
    if (!tensor->is_floating_point() || widened(tensor->dtype()) != widened(input.dtype())) {
      fail<TypeError>("{}: the input is {} and the {} {}", op, input.dtype(), name,
                      tensor->dtype());
    }
  }
}

/// The dimensions from `first` on.
Dims dims_from(int64_t first, int64_t rank) { return IntArrayRef(first_dims(rank)).slice(first); }

/// The dimensions that `shape` describes, which must be the input's last.
Dims trailing_dims(std::string_view op, const Tensor& input, IntArrayRef shape) {
  const int64_t first = input.dim() - std::ssize(shape);
  if (shape.empty() || first < 0 || input.sizes().slice(first) != shape) {
    fail("{}: the shape {} does not end in the normalized shape {}", op, input.sizes(), shape);
  }
  return dims_from(first, input.dim());
}

int64_t channel_count(std::string_view op, const Tensor& input) {
  if (input.dim() < 2) {
    fail("{}: expected an input of the shape [n, c, ...], not {}", op, input.sizes());
  }
  return input.size(1);
}

/// centred * scale * weight + bias, with the last two viewed in `shape`.
Tensor affine(const Tensor& centred, const Tensor& scale, const Tensor& weight, const Tensor& bias,
              IntArrayRef shape) {
  const auto shaped = [&](const Tensor& x) { return x.to(centred.dtype()).reshape(shape); };
  const Tensor result = centred * (weight.defined() ? scale * shaped(weight) : scale);
  return bias.defined() ? result.add_(shaped(bias)) : result;
}

/// The dtype in which statistics are returned.
DType statistics_dtype(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  return (weight.defined() ? weight : (bias.defined() ? bias : input)).dtype();
}

/// Moves a running statistic towards the mean, over dimension 0, of `observed`.
void track(const Tensor& running, const Tensor& observed, double momentum) {
  if (running.defined()) {
    const Tensor old = running.detach();
    const Tensor now = observed.detach().mean(0).view({-1});
    old.copy_(add(old.to(now.dtype()) * (1 - momentum), now, momentum));
  }
}

/// Batch norm, or instance norm if each example has statistics of its own. Also returns the mean
/// and the reciprocal deviation that it measured, if it did.
std::tuple<Tensor, Tensor, Tensor> by_channel(std::string_view op, bool per_example,
                                              const Tensor& input, const Tensor& running_mean,
                                              const Tensor& running_var, const Tensor& weight,
                                              const Tensor& bias, bool measure, double momentum,
                                              double eps) {
  const Widened wide = widening(op, input);
  const int64_t channels = channel_count(op, input);
  check_parameters(op, input, channels,
                   {{"running mean", running_mean},
                    {"running variance", running_var},
                    {"weight", weight},
                    {"bias", bias}});
  if (running_mean.defined() != running_var.defined() || (!measure && !running_mean.defined())) {
    fail("{}: expected both a running mean and a running variance{}", op,
         measure ? ", or neither" : ", as the input's own are not used");
  }
  const Tensor x = wide(input);
  const Dims shape = Dims(x.dim(), 1).with(1, channels);
  if (!measure) {
    const Tensor centred = x - wide(running_mean.detach()).reshape(shape);
    const Tensor scale = rsqrt(wide(running_var.detach()).reshape(shape) + eps);
    return {wide.narrowed(affine(centred, scale, weight, bias, shape)), {}, {}};
  }
  Dims dims = dims_from(2, x.dim());
  if (!per_example) {
    dims.insert(0, 0);
  }
  const int64_t count = product(x.sizes().slice(2)) * (per_example ? 1 : x.size(0));
  if (count == 1) {
    fail("{}: expected more than 1 value per channel when training, not the shape {}", op,
         x.sizes());
  }
  const Moments moments(x, dims);
  const Tensor scale = moments.scale(eps);
  const Tensor result = wide.narrowed(affine(moments.centred, scale, weight, bias, shape));
  if (x.numel() != 0 && running_mean.defined()) {
    track(running_mean, moments.mean, momentum);
    track(running_var, moments.variance.detach() * (static_cast<double>(count) / (count - 1)),
          momentum);
  }
  return {result, moments.mean.detach(), scale.detach()};
}

std::tuple<Tensor, Tensor, Tensor> by_layer(const Tensor& input, IntArrayRef shape,
                                            const Tensor& weight, const Tensor& bias, double eps) {
  const Widened wide = widening("layer_norm", input);
  const Dims dims = trailing_dims("layer_norm", input, shape);
  check_parameters("layer_norm", input, shape, {{"weight", weight}, {"bias", bias}});
  const Moments moments(wide(input), dims);
  const Tensor scale = rsqrt(moments.variance + eps);
  const Tensor plain = moments.centred * scale;
  const Tensor result = weight.defined() ? plain * wide(weight) : plain;
  return {wide.narrowed(bias.defined() ? result.add_(wide(bias)) : result), moments.mean, scale};
}

std::tuple<Tensor, Tensor, Tensor> by_group(const Tensor& input, int64_t groups,
                                            const Tensor& weight, const Tensor& bias, double eps) {
  const Widened wide = widening("group_norm", input);
  const int64_t channels = channel_count("group_norm", input);
  if (groups < 1 || channels % groups != 0) {
    fail("group_norm: cannot divide the channels of the shape {} into {} groups", input.sizes(),
         groups);
  }
  check_parameters("group_norm", input, channels, {{"weight", weight}, {"bias", bias}});
  const Dims shape = {input.size(0), groups, channels / groups, product(input.sizes().slice(2))};
  const Moments moments(wide(input).reshape(shape), {2, 3});
  const Tensor scale = moments.scale(eps);
  Tensor result = affine(moments.centred, scale, weight, bias, shape.with(0, 1).with(3, 1));
  return {wide.narrowed(in_shape(std::move(result), input.sizes())), moments.mean, scale};
}

}  // namespace

/// Normalises each channel of [n, c, ...]. While training it uses the batch's statistics, and
/// moves the running ones towards them in place, with the unbiased variance.
/// @op functional accuracy=normwise
/// @sample [4,3,5] - - [3] [3] training=true
/// @sample [2,3,2,2] [3] [3]:positive [3] -
Tensor batch_norm(const Tensor& input, const Tensor& running_mean /*= {}*/,
                  const Tensor& running_var /*= {}*/, const Tensor& weight /*= {}*/,
                  const Tensor& bias /*= {}*/, bool training /*= false*/, double momentum /*= 0.1*/,
                  double eps /*= 1e-5*/) {
  if (input.dim() == 1 && input.numel() == 0) {
    return batch_norm(input.view({0, 0}), running_mean, running_var, weight, bias, training,
                      momentum, eps)
        .flatten();
  }
  return std::get<0>(by_channel("batch_norm", false, input, running_mean, running_var, weight, bias,
                                training, momentum, eps));
}

/// batch_norm, with the batch's mean and reciprocal deviation, which are empty unless training.
/// @op
std::tuple<Tensor, Tensor, Tensor> native_batch_norm(
    const Tensor& input, const Tensor& weight /*= {}*/, const Tensor& bias /*= {}*/,
    const Tensor& running_mean /*= {}*/, const Tensor& running_var /*= {}*/,
    bool training /*= false*/, double momentum /*= 0.1*/, double eps /*= 1e-5*/) {
  const auto [result, centre, scale] = by_channel(
      "batch_norm", false, input, running_mean, running_var, weight, bias, training, momentum, eps);
  const DType dtype = statistics_dtype(input, weight, bias);
  const auto listed = [&](const Tensor& x) {
    return training ? x.flatten().to(dtype) : empty({0}, input.options().dtype(dtype));
  };
  return {result, listed(centre), listed(scale)};
}

/// Normalises each channel of each example of [n, c, ...]. The running statistics follow the mean
/// of the examples' own.
/// @op functional accuracy=normwise
/// @sample [2,3,7] - - [3] [3]
Tensor instance_norm(const Tensor& input, const Tensor& running_mean /*= {}*/,
                     const Tensor& running_var /*= {}*/, const Tensor& weight /*= {}*/,
                     const Tensor& bias /*= {}*/, bool use_input_stats /*= true*/,
                     double momentum /*= 0.1*/, double eps /*= 1e-5*/) {
  return std::get<0>(by_channel("instance_norm", true, input, running_mean, running_var, weight,
                                bias, use_input_stats, momentum, eps));
}

/// Normalises over the last dimensions, whose sizes are `normalized_shape`.
/// @op accuracy=normwise autocast=float32
/// @sample [3,8] [8] [8] normalized_shape=(8)
/// @sample [2,3,4] - - normalized_shape=(3,4)
Tensor layer_norm(const Tensor& input, IntArrayRef normalized_shape, const Tensor& weight /*= {}*/,
                  const Tensor& bias /*= {}*/, double eps /*= 1e-5*/, Out out) {
  return deliver("layer_norm", std::get<0>(by_layer(input, normalized_shape, weight, bias, eps)),
                 out);
}

/// layer_norm, with the means and the reciprocal deviations.
/// @op
std::tuple<Tensor, Tensor, Tensor> native_layer_norm(const Tensor& input,
                                                     IntArrayRef normalized_shape,
                                                     const Tensor& weight /*= {}*/,
                                                     const Tensor& bias /*= {}*/,
                                                     double eps /*= 1e-5*/) {
  const auto [result, centre, scale] = by_layer(input, normalized_shape, weight, bias, eps);
  const DType dtype = statistics_dtype(input, weight, bias);
  return {result, centre.detach().to(dtype), scale.detach().to(dtype)};
}

/// Normalises each group of channels of each example of [n, c, ...].
/// @op accuracy=normwise autocast=float32
/// @sample [2,6,5] [6] [6] num_groups=2
Tensor group_norm(const Tensor& input, int64_t num_groups, const Tensor& weight /*= {}*/,
                  const Tensor& bias /*= {}*/, double eps /*= 1e-5*/, Out out) {
  return deliver("group_norm", std::get<0>(by_group(input, num_groups, weight, bias, eps)), out);
}

/// group_norm, with the means and the reciprocal deviations as [n, group]. `n`, `c` and `hxw`
/// restate the input's examples, channels and elements per channel.
/// @op
std::tuple<Tensor, Tensor, Tensor> native_group_norm(
    const Tensor& input, const Tensor& weight /*= {}*/, const Tensor& bias /*= {}*/,
    std::optional<int64_t> n /*= {}*/, std::optional<int64_t> c /*= {}*/,
    std::optional<int64_t> hxw /*= {}*/, int64_t group /*= 1*/, double eps /*= 1e-5*/) {
  const auto [result, centre, scale] = by_group(input, group, weight, bias, eps);
  const Dims own = {input.size(0), input.size(1), product(input.sizes().slice(2))};
  const Dims stated = {n.value_or(own[0]), c.value_or(own[1]), hxw.value_or(own[2])};
  if (IntArrayRef(stated) != own) {
    fail("native_group_norm: the sizes {} do not describe the shape {}", stated, input.sizes());
  }
  const DType dtype = statistics_dtype(input, weight, bias);
  return {result, centre.view({own[0], group}).to(dtype), scale.view({own[0], group}).to(dtype)};
}

/// Divides by the root mean square over the last dimensions, whose sizes are `normalized_shape`.
/// `eps` defaults to the epsilon of float32, or of float64 for that dtype.
/// @op accuracy=normwise autocast=float32
/// @sample [3,8] [8] normalized_shape=(8) eps=0.001
Tensor rms_norm(const Tensor& input, IntArrayRef normalized_shape, const Tensor& weight /*= {}*/,
                std::optional<double> eps /*= {}*/, Out out) {
  const Widened wide = widening("rms_norm", input);
  const Dims dims = trailing_dims("rms_norm", input, normalized_shape);
  check_parameters("rms_norm", input, normalized_shape, {{"weight", weight}});
  const Tensor x = wide(input);
  const double epsilon = x.dtype() == kFloat64 ? std::numeric_limits<double>::epsilon()
                                               : std::numeric_limits<float>::epsilon();
  const Tensor plain = x * rsqrt((x * x).mean(dims, true) + eps.value_or(epsilon));
  return deliver("rms_norm", wide.narrowed(weight.defined() ? plain * wide(weight) : plain), out);
}

/// x / (k + alpha * m)^beta, where m is the mean square over `size` neighbouring channels.
/// @op functional accuracy=normwise
/// @sample [2,5,3] size=3 alpha=0.5
Tensor local_response_norm(const Tensor& input, int64_t size, double alpha /*= 1e-4*/,
                           double beta /*= 0.75*/, double k /*= 1*/) {
  if (input.dim() < 3 || size < 1) {
    fail("local_response_norm: expected 3 or more dimensions and a positive size, not {} and {}",
         input.sizes(), size);
  }
  if (input.numel() == 0) {
    return input;
  }
  const Tensor x = Widened(input.dtype())(input);
  const Tensor squares = constant_pad_nd((x * x).flatten(2), {0, 0, size / 2, (size - 1) / 2});
  const Tensor nearby = avg_pool2d(squares, {size, 1}, 1).reshape(x.sizes());
  return (x / pow(nearby * alpha + k, beta)).to(real_dtype({input}));
}

}  // namespace tenon
