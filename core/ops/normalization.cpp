// Normalisation layers. Weights and statistics may be float32 beside a 16-bit input.
#include <limits>

#include "ops/fused_norms.hpp"

namespace tenon {
namespace {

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

/// The operands of a norm over the last dimensions, whose sizes are `shape`, as the ops take them:
/// with those dimensions made one, and in one dtype.
struct Lines {
  Lines(std::string_view op, const Tensor& input, IntArrayRef shape, const Tensor& given_weight,
        const Tensor& given_bias) {
    require_floating(op, input.dtype());
    const int64_t first = input.dim() - std::ssize(shape);
    if (shape.empty() || first < 0 || input.sizes().slice(first) != shape) {
      fail("{}: the shape {} does not end in the normalized shape {}", op, input.sizes(), shape);
    }
    check_parameters(op, input, shape, {{"weight", given_weight}, {"bias", given_bias}});
    const auto differs = [&](const Tensor& t) { return t.defined() && t.dtype() != input.dtype(); };
    const DType dtype =
        differs(given_weight) || differs(given_bias) ? widened(input.dtype()) : input.dtype();
    const auto flat = [&](const Tensor& t) {
      return t.defined() ? (shape.size() == 1 ? t : t.flatten(-std::ssize(shape))).to(dtype) : t;
    };
    x = flat(input);
    weight = flat(given_weight);
    bias = flat(given_bias);
  }

  Tensor x;
  Tensor weight;
  Tensor bias;
};

/// A norm's result in its input's shape and dtype.
Tensor shaped_like(Tensor result, const Tensor& input) {
  return in_shape(std::move(result), input.sizes()).to(input.dtype());
}

int64_t channel_count(std::string_view op, const Tensor& input) {
  if (input.dim() < 2) {
    fail("{}: expected an input of the shape [n, c, ...], not {}", op, input.sizes());
  }
  return input.size(1);
}

/// The dtype in which statistics are returned.
DType statistics_dtype(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  return (weight.defined() ? weight : (bias.defined() ? bias : input)).dtype();
}

/// Moves a running statistic towards `factor` times what was observed, or its mean over examples.
void track(const Tensor& running, const Tensor& observed, double momentum, double factor) {
  if (levels_of({running, observed}).size() != batch_of(running).size()) {
    fail(
        "vmap: a norm cannot move running statistics that are not batched towards a batched "
        "input's. Map over them too, call eval(), or do not track them.");
  }
  const Tensor old = running.detach();
  const Tensor now =
      observed.sizes() == old.sizes() ? observed : observed.view({-1, old.numel()}).mean(0);
  add_out(old, old.to(now.dtype()) * (1 - momentum), now, momentum * factor);
}

/// Batch norm, or instance norm if each example has statistics of its own. Also returns the mean
/// and the variance that it measured, if it did.
Results by_channel(std::string_view op, bool per_example, const Tensor& input,
                   const Tensor& running_mean, const Tensor& running_var, const Tensor& weight,
                   const Tensor& bias, bool measure, double momentum, double eps) {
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
  const auto parameter = [&](const Tensor& list) {
    if (!list.defined()) {
      return list;
    }
    return measure && per_example ? wide(list).repeat({input.size(0)}) : wide(list);
  };
  if (!measure) {
    // Training may move the statistics on before backward reads them.
    const bool saved = is_on(kAutogradLayer) &&
                       (input.requires_grad() || (weight.defined() && weight.requires_grad()));
    const auto fixed = [&](const Tensor& list) {
      return saved ? wide(list.detach()).clone() : wide(list.detach());
    };
    return call(
        batch_norm_inference_op,
        {input, parameter(weight), parameter(bias), fixed(running_mean), fixed(running_var)},
        {eps});
  }
  const int64_t plane = product(input.sizes().slice(2));
  const int64_t count = plane * (per_example ? 1 : input.size(0));
  if (count == 1) {
    fail<ValueError>("{}: expected more than 1 value per channel when training, not the shape {}",
                     op, input.sizes());
  }
  const Tensor x = per_example ? input.reshape({1, input.size(0) * channels, plane}) : input;
  Results found = call_for_all(batch_norm_op, {x, parameter(weight), parameter(bias)}, {eps});
  if (x.numel() != 0 && running_mean.defined()) {
    track(running_mean, found[1], momentum, 1);
    track(running_var, found[2], momentum, static_cast<double>(count) / (count - 1));
  }
  found[0] = shaped_like(std::move(found[0]), input);
  return found;
}

Results by_layer(const Tensor& input, IntArrayRef shape, const Tensor& weight, const Tensor& bias,
                 double eps) {
  const Lines lines("layer_norm", input, shape, weight, bias);
  Results found = call_for_all(layer_norm_op, {lines.x, lines.weight, lines.bias}, {eps});
  found[0] = shaped_like(std::move(found[0]), input);
  return found;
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
  const auto spread = [&](const Tensor& list) {
    return wide(list).reshape(shape.with(0, 1).with(3, 1));
  };
  Tensor result = moments.centred * (weight.defined() ? scale * spread(weight) : scale);
  if (bias.defined()) {
    result = room_for(std::move(result), {bias}).add_(spread(bias));
  }
  return {wide.narrowed(in_shape(std::move(result), input.sizes())), moments.mean, scale};
}

/// An operand as autocast hands it to the float32 class, for a function that cannot declare one.
Tensor as_float32_class(const Tensor& x) {
  return is_on(kAutocastLayer) && x.defined() ? x.to(widened(x.dtype())) : x;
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
  if (training ? eps <= 0 : eps < 0) {
    fail<ValueError>("batch_norm: eps is {}; expected more than 0, or 0 when not training", eps);
  }
  if (input.dim() == 1 && input.numel() == 0) {
    return batch_norm(input.view({0, 0}), running_mean, running_var, weight, bias, training,
                      momentum, eps)
        .flatten();
  }
  return by_channel("batch_norm", false, input, running_mean, running_var, weight, bias, training,
                    momentum, eps)[0];
}

/// batch_norm, with the batch's mean and reciprocal deviation, which are empty unless training.
/// @op
std::tuple<Tensor, Tensor, Tensor> native_batch_norm(
    const Tensor& input, const Tensor& weight /*= {}*/, const Tensor& bias /*= {}*/,
    const Tensor& running_mean /*= {}*/, const Tensor& running_var /*= {}*/,
    bool training /*= false*/, double momentum /*= 0.1*/, double eps /*= 1e-5*/) {
  const Results found = by_channel("batch_norm", false, input, running_mean, running_var, weight,
                                   bias, training, momentum, eps);
  const DType dtype = statistics_dtype(input, weight, bias);
  if (!training) {
    const TensorOptions options = input.options().dtype(dtype);
    return {found[0], empty({0}, options), empty({0}, options)};
  }
  return {found[0], found[1].to(dtype), rsqrt(found[2] + eps).to(dtype)};
}

/// Normalises each channel of each example of [n, c, ...]. The running statistics follow the mean
/// of the examples' own.
/// @op functional per_sample accuracy=normwise
/// @sample [2,3,7] - - [3] [3]
Tensor instance_norm(const Tensor& input, const Tensor& running_mean /*= {}*/,
                     const Tensor& running_var /*= {}*/, const Tensor& weight /*= {}*/,
                     const Tensor& bias /*= {}*/, bool use_input_stats /*= true*/,
                     double momentum /*= 0.1*/, double eps /*= 1e-5*/, Out out) {
  const Results found = by_channel("instance_norm", true, input, running_mean, running_var, weight,
                                   bias, use_input_stats, momentum, eps);
  return deliver("instance_norm", found[0], out);
}

/// Normalises over the last dimensions, whose sizes are `normalized_shape`.
/// @op accuracy=normwise autocast=float32
/// @sample [3,8] [8] [8] normalized_shape=(8)
/// @sample [2,3,4] - - normalized_shape=(3,4)
Tensor layer_norm(const Tensor& input, IntArrayRef normalized_shape, const Tensor& weight /*= {}*/,
                  const Tensor& bias /*= {}*/, double eps /*= 1e-5*/, Out out) {
  return deliver("layer_norm", by_layer(input, normalized_shape, weight, bias, eps)[0], out);
}

/// layer_norm, with the means and the reciprocal deviations.
/// @op
std::tuple<Tensor, Tensor, Tensor> native_layer_norm(const Tensor& input,
                                                     IntArrayRef normalized_shape,
                                                     const Tensor& weight /*= {}*/,
                                                     const Tensor& bias /*= {}*/,
                                                     double eps /*= 1e-5*/) {
  const Tensor x = as_float32_class(input);
  const Tensor scale = as_float32_class(weight);
  const Tensor shift = as_float32_class(bias);
  const Results found = by_layer(x, normalized_shape, scale, shift, eps);
  const DType dtype = statistics_dtype(x, scale, shift);
  Dims shape = input.sizes();
  std::fill(shape.end() - std::ssize(normalized_shape), shape.end(), 1);
  return {found[0], found[1].view(shape).to(dtype), found[2].view(shape).to(dtype)};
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
  const Lines lines("rms_norm", input, normalized_shape, weight, {});
  const double epsilon = input.dtype() == kFloat64 ? std::numeric_limits<double>::epsilon()
                                                   : std::numeric_limits<float>::epsilon();
  Results found = call_for_all(rms_norm_op, {lines.x, lines.weight}, {eps.value_or(epsilon)});
  return deliver("rms_norm", shaped_like(std::move(found[0]), input), out);
}

/// x / (k + alpha * m)^beta, where m is the mean square over `size` neighbouring channels.
/// @op functional accuracy=normwise
/// @sample [2,5,3] size=3 alpha=0.5
Tensor local_response_norm(const Tensor& input, int64_t size, double alpha /*= 1e-4*/,
                           double beta /*= 0.75*/, double k /*= 1*/) {
  if (input.dim() < 3 || size < 1) {
    fail<ValueError>(
        "local_response_norm: expected 3 or more dimensions and a positive size, not {} and {}",
        input.sizes(), size);
  }
  if (input.numel() == 0) {
    return input;
  }
  const Tensor x = Widened(input.dtype())(input);
  const Tensor squares = constant_pad_nd((x * x).flatten(2), {0, 0, size / 2, (size - 1) / 2});
  const Tensor nearby = avg_pool2d(squares, {size, 1}, 1).reshape(x.sizes());
  return (x / pow(nearby * alpha + k, beta)).to(real_dtype({as_float32_class(input)}));
}

}  // namespace tenon
