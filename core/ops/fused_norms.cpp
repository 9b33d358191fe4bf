// Layer, RMS and batch norm as fused ops.
#include "ops/fused_norms.hpp"

#include "ops/window.hpp"

namespace tenon::detail {
namespace {

double eps_of(Attrs attrs) { return attrs[0].scalar().to<double>(); }

/// The shapes that go with an x.
struct Shapes {
  Shapes(const Call& call, Norm::Kind kind, IntArrayRef x) : statistics(x) {
    if (x.size() < (kind == Norm::batch ? 2U : 1U)) {
      fail("{}: x has too few dimensions: its shape is {}", call.op.name, x);
    }
    parameter = x.slice(kind == Norm::batch ? 1 : x.size() - 1, 1);
    statistics = kind == Norm::batch ? parameter : statistics.with(x.size() - 1, 1);
  }

  Dims parameter;
  Dims statistics;
};

template <Norm::Kind kKind>
void forward_shape(const Call& call, Inferred& result) {
  const Tensor& x = call.in(0);
  const Shapes shapes(call, kKind, x.sizes());
  for (size_t i = 1; i < call.inputs.size(); ++i) {
    expect_shape(call, i, shapes.parameter);
  }
  result.shapes = {x.sizes(), shapes.statistics, shapes.statistics};
  result.order = kKind == Norm::batch && is_channels_last(x) ? &x : nullptr;
}

template <Norm::Kind kKind>
void backward_shape(const Call& call, Inferred& result) {
  const Tensor& x = call.in(1);
  const Shapes shapes(call, kKind, x.sizes());
  expect_shape(call, 0, x.sizes());
  expect_shape(call, 2, shapes.parameter);
  for (size_t i = 3; i < call.inputs.size(); ++i) {
    expect_shape(call, i, shapes.statistics);
  }
  result.shapes = {x.sizes(), shapes.parameter, shapes.parameter};
  result.order = kKind == Norm::batch && is_channels_last(x) ? &x : nullptr;
}

const Op layer_norm_backward_op({
    .signature = "layer_norm_backward(grad, x, weight?, mean: wide, rstd: wide) -> grad_x, "
                 "grad_weight, grad_bias",
    .id = 90,
    .doc = "With h = (x - mean) * rstd and g = grad * weight: grad_x = rstd * (g - avg(g) - h * "
           "avg(g * h)), averaged over the last dimension. grad_weight is the sum of grad * h over "
           "all lines and grad_bias that of grad; both are written even without a weight.",
    .dtypes = dtypes::floating,
    .accuracy = Accuracy::normwise,
    .either_non_finite = true,
    .recorded = false,
    .shape = backward_shape<Norm::layer>,
    .decompose =
        [](const Call& call) {
          return Norm(Norm::layer, call.in(1), call.in(3), call.in(4))
              .gradients(call.in(0), call.in(2));
        },
    .samples = "[5,19] [5,19] [19] [5,1]:unit [5,1]:positive\n"
               "[2,3,64] [2,3,64] - [2,3,1]:unit [2,3,1]:positive\n"
               "[515] [515] [515] [1]:unit [1]:positive\n"
               "[3,23,7] [3,23,7] [7] [3,23,1]:unit [3,23,1]:positive",
});

const Op rms_norm_backward_op({
    .signature = "rms_norm_backward(grad, x, weight?, rstd: wide) -> grad_x, grad_weight",
    .id = 92,
    .doc = "As layer_norm_backward, with a mean of 0 and without the term avg(g).",
    .dtypes = dtypes::floating,
    .accuracy = Accuracy::normwise,
    .either_non_finite = true,
    .recorded = false,
    .shape = backward_shape<Norm::rms>,
    .decompose =
        [](const Call& call) {
          return Norm(Norm::rms, call.in(1), {}, call.in(3)).gradients(call.in(0), call.in(2));
        },
    .samples = "[5,19] [5,19] [19] [5,1]:positive\n"
               "[2,3,64] [2,3,64] - [2,3,1]:positive\n"
               "[515] [515] [515] [1]:positive\n"
               "[3,23,7] [3,23,7] [7] [3,23,1]:positive",
});

const Op batch_norm_backward_op({
    .signature = "batch_norm_backward(grad, x, weight?: wide, mean: wide, variance: wide; "
                 "eps: float) -> grad_x, grad_weight: wide, grad_bias: wide",
    .id = 94,
    .doc = "With rstd = 1 / sqrt(variance + eps) and h = (x - mean) * rstd: grad_bias is the sum "
           "of grad over the m elements of each channel, grad_weight that of grad * h, and grad_x "
           "= weight * rstd * (grad - grad_bias / m - h * grad_weight / m). All three are written "
           "even without a weight.",
    .dtypes = dtypes::floating,
    .accuracy = Accuracy::normwise,
    .either_non_finite = true,
    .recorded = false,
    .shape = backward_shape<Norm::batch>,
    .decompose =
        [](const Call& call) {
          return Norm(Norm::batch, call.in(1), call.in(3), rsqrt(call.in(4) + eps_of(call.attrs)))
              .gradients(call.in(0), call.in(2));
        },
    .samples = "[4,3,5,7] [4,3,5,7] [3] [3]:unit [3]:positive eps=0.125\n"
               "[9,19] [9,19] - [19]:unit [19]:positive eps=1e-5\n"
               "[2,17,3,2,3] [2,17,3,2,3] [17] [17]:unit [17]:positive eps=0.5\n"
               "[1,2,259] [1,2,259] [2] [2]:unit [2]:positive eps=0.125",
});

template <Norm::Kind kKind>
Norm measured(const Point& at) {
  return {kKind, at.in(0).to(widened(at.in(0).dtype())), eps_of(at.attrs())};
}

template <Norm::Kind kKind>
Results gradients(const Point& at, const Tensor& v) {
  // The saved statistics have no history, so a backward pass that is recorded measures x again.
  if (is_on(kAutogradLayer)) {
    return measured<kKind>(at).gradients(Widened(v.dtype())(v), at.in(1));
  }
  if (kKind == Norm::rms) {
    return call_for_all(rms_norm_backward_op, {v, at.in(0), at.in(1), at.out(1)}, {});
  }
  return call_for_all(kKind == Norm::layer ? layer_norm_backward_op : batch_norm_backward_op,
                      {v, at.in(0), at.in(1), at.out(1), at.out(2)},
                      kKind == Norm::layer ? Attrs() : at.attrs());
}

/// `own` with what the norms that measure their input share.
template <Norm::Kind kKind>
OpDefinition measuring(OpDefinition own) {
  constexpr Reads kReads = reads::in0 | reads::in1 | reads::out1 | reads::out2;
  own.dtypes = dtypes::floating;
  own.accuracy = Accuracy::normwise;
  own.either_non_finite = true;
  own.shape = forward_shape<kKind>;
  own.derivatives[0] = {kReads, share_of<gradients<kKind>, 0>,
                        [](const Point& at, const Tensor& v) {
                          const Norm norm = measured<kKind>(at);
                          return norm.weighted(norm.slope_times(Widened(v.dtype())(v)), at.in(1));
                        }};
  own.derivatives[1] = {
      kReads, share_of<gradients<kKind>, 1>,
      [](const Point& at, const Tensor& v) { return measured<kKind>(at).result(v, {}); }};
  if (kKind != Norm::rms) {
    own.derivatives[2] = {kReads, share_of<gradients<kKind>, 2>,
                          [](const Point& at, const Tensor& v) {
                            return kKind == Norm::batch ? along_dim(v, 1, at.in(0).dim()) : v;
                          }};
  }
  return own;
}

// With statistics that are given, batch norm is linear in each input but the variance.

/// What a change in input `kInput` is multiplied by on its way to the result. It broadcasts to x.
template <size_t kInput>
Tensor inference_slope(const Point& at) {
  const auto spread = [&](size_t i) {
    return along_dim(at.in(i), 1, std::ssize(at.result_shape()));
  };
  const Tensor rstd = rsqrt(spread(4) + eps_of(at.attrs()));
  if (kInput == 1) {
    return (at.in(0) - spread(3)) * rstd;
  }
  const Tensor scale = at.in(1).defined() ? rstd * spread(1) : rstd;
  if (kInput == 4) {
    return (at.in(0) - spread(3)) * (scale * rstd * rstd * -0.5);
  }
  return kInput == 3 ? -scale : scale;
}

Tensor channel_sums(const Tensor& terms) {
  Dims others = first_dims(terms.dim());
  others.erase(1);
  return Widened(terms.dtype())(terms).sum(others);
}

template <size_t kInput>
constexpr Derivative by_list(Reads needed) {
  return {needed,
          [](const Point& at, const Tensor& v) {
            return channel_sums(v * inference_slope<kInput>(at));
          },
          [](const Point& at, const Tensor& v) {
            return along_dim(v, 1, at.in(0).dim()) * inference_slope<kInput>(at);
          }};
}

}  // namespace

const Op layer_norm_op(measuring<Norm::layer>({
    .signature = "layer_norm(x, weight?, bias?; eps: float) -> out, mean: wide, rstd: wide",
    .id = 89,
    .doc = "(x - mean) * rstd * weight + bias for each line along the last dimension of x, whose "
           "length the weight and the bias have. rstd = 1 / sqrt(variance + eps), and the variance "
           "is the mean of (x - mean)^2: E[x^2] - E[x]^2 is not accurate enough. mean and rstd "
           "have x's shape with a last size of 1. In every norm and its backward op, an "
           "absent weight is 1, an absent bias 0, and a "
           "result that is not finite may be NaN or either infinity.",
    .autocast = AutocastClass::float32,
    .decompose = [](const Call& call) -> Results {
      const Norm norm(Norm::layer, call.in(0), eps_of(call.attrs));
      return {norm.result(call.in(1), call.in(2)), norm.mean, norm.rstd};
    },
    .samples = "[5,19] [19] [19] eps=0.125\n"
               "[2,3,64] - - eps=0.25\n"
               "[515] [515] - eps=0.125\n"
               "[3,23,7] - [7] eps=0.5\n"
               "[3,1] [1] [1] eps=0.125\n"
               "[3,33]:offset - - eps=0.125",
}));

const Op rms_norm_op(measuring<Norm::rms>({
    .signature = "rms_norm(x, weight?; eps: float) -> out, rstd: wide",
    .id = 91,
    .doc = "x * rstd * weight, where rstd = 1 / sqrt(avg(x^2) + eps) over the last dimension. "
           "Shapes are as in layer_norm.",
    .autocast = AutocastClass::float32,
    .decompose = [](const Call& call) -> Results {
      const Norm norm(Norm::rms, call.in(0), eps_of(call.attrs));
      return {norm.result(call.in(1), {}), norm.rstd};
    },
    .samples = "[5,19] [19] eps=0.125\n"
               "[2,3,64] - eps=1e-6\n"
               "[515] [515] eps=1e-5\n"
               "[3,23,7] [7] eps=0.5",
}));

const Op batch_norm_op(measuring<Norm::batch>({
    .signature = "batch_norm(x, weight?: wide, bias?: wide; eps: float) -> out, mean: wide, "
                 "variance: wide",
    .id = 93,
    .doc = "batch_norm_inference with the mean and the biased variance of each channel of x "
           "itself, which it also gives, as [c]. They are as accurate as layer_norm's. "
           "The host updates the running statistics.",
    .decompose = [](const Call& call) -> Results {
      const Norm norm(Norm::batch, call.in(0), eps_of(call.attrs));
      return {norm.result(call.in(1), call.in(2)), norm.mean.flatten(), norm.variance.flatten()};
    },
    .samples = "[4,3,5,7] [3] [3] eps=0.125\n"
               "[9,19] - - eps=0.25\n"
               "[2,17,3,2,3] [17] - eps=0.5\n"
               "[1,2,259] - [2] eps=0.125\n"
               "[3,2,11]:offset - - eps=0.125",
}));

const Op batch_norm_inference_op({
    .signature = "batch_norm_inference(x, weight?: wide, bias?: wide, mean: wide, variance: wide; "
                 "eps: float) -> out",
    .id = 95,
    .doc = "(x - mean) / sqrt(variance + eps) * weight + bias, for an x [n, c, ...] of two or more "
           "dimensions. The other inputs are [c].",
    .dtypes = dtypes::floating,
    .accuracy = Accuracy::normwise,
    .either_non_finite = true,
    .shape = forward_shape<Norm::batch>,
    .decompose = [](const Call& call) -> Results {
      const auto spread = [&](const Tensor& list) { return along_dim(list, 1, call.in(0).dim()); };
      const Tensor rstd = rsqrt(call.in(4) + eps_of(call.attrs));
      const Tensor result = (call.in(0) - spread(call.in(3)))
                                .mul_(spread(call.in(1).defined() ? rstd * call.in(1) : rstd));
      return call.in(2).defined() ? result.add_(spread(call.in(2))) : result;
    },
    .derivatives = {{
        {reads::in1 | reads::in4,
         [](const Point& at, const Tensor& v) { return v * inference_slope<0>(at); }},
        by_list<1>(reads::in0 | reads::in3 | reads::in4),
        {reads::nothing, [](const Point&, const Tensor& v) { return channel_sums(v); },
         [](const Point& at, const Tensor& v) { return along_dim(v, 1, at.in(0).dim()); }},
        by_list<3>(reads::in1 | reads::in4),
        by_list<4>(reads::in0 | reads::in1 | reads::in3 | reads::in4),
    }},
    .samples = "[4,3,5,7] [3] [3] [3] [3]:positive eps=0.125\n"
               "[9,19] - - [19] [19]:positive eps=1e-5\n"
               "[2,17,3,2,3] [17] - [17] [17]:positive eps=0.5\n"
               "[1,2,259] - [2] [2] [2]:positive eps=0.125",
});

}  // namespace tenon::detail
