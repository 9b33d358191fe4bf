// Norms, attention and the likelihood loss.
#include <cmath>

#include "formulas/formulas.hpp"

namespace tenon::bridge {
namespace {

Tensor in_dtype(T x, DType dtype) { return x.defined() ? x.to(dtype) : x; }

/// The gradients of a norm's input, weight and bias, as far as they are wanted.
Results of_norm(Results found, T input, T weight, T bias, Wanted wanted) {
  const auto like = [&](size_t i, T operand) {
    return wanted[i] && operand.defined()
               ? in_shape(std::move(found[i]), operand.sizes()).to(operand.dtype())
               : Tensor();
  };
  return {like(0, input), like(1, weight), like(2, bias)};
}

Tensor score_mask(T mask, T query, T key) {
  return mask.defined() ? mask.expand(Dims(query.sizes()).with(3, key.size(2))) : mask;
}

double score_scale(Maybe<double> scale, T query) {
  return scale.value_or(1 / std::sqrt(static_cast<double>(query.size(3))));
}

/// The targets along the dimension of the classes, with 0 for an ignored one, and their weights.
struct Picks {
  Picks(T self, T target, T class_weights, int64_t ignored) : dim(self.dim() == 1 ? 0 : 1) {
    const Tensor labels = (self.dim() == 1 ? target.reshape({}) : target).to(kInt64).unsqueeze(dim);
    counts = ne(labels, ignored);
    index = where(counts, labels, 0);
    weights = counts.to(widened(self.dtype()));
    if (class_weights.defined()) {
      weights = where(counts, class_weights.take(index), weights);
    }
  }

  int64_t dim;
  Tensor counts;
  Tensor index;
  Tensor weights;
};

}  // namespace

Results layer_norm_backward(T grad, T input, Ints shape, T mean, T rstd, T weight, T bias,
                            Wanted wanted) {
  const Dims lines = {product(input.sizes().slice(0, input.dim() - shape.size())), product(shape)};
  const DType wide = widened(input.dtype());
  const DType dtype = weight.defined() && weight.dtype() != input.dtype() ? wide : input.dtype();
  const auto statistic = [&](T x) { return x.reshape({lines[0], 1}).to(wide); };
  return of_norm(
      call_for_all(numbered<TENON_OP_LAYER_NORM_BACKWARD>(),
                   {grad.reshape(lines).to(dtype), input.reshape(lines).to(dtype),
                    weight.defined() ? weight.flatten() : weight, statistic(mean), statistic(rstd)},
                   {}),
      input, weight, bias, wanted);
}

Results batch_norm_backward(T grad, T input, T weight, T running_mean, T running_var, T mean,
                            T rstd, bool training, double eps, Wanted wanted) {
  const DType wide = widened(input.dtype());
  const Tensor scale = in_dtype(weight, wide);
  Results found;
  if (training) {
    // rstd has eps in it already.
    found = call_for_all(numbered<TENON_OP_BATCH_NORM_BACKWARD>(),
                         {grad, input, scale, mean.to(wide), pow(rstd.to(wide), -2)}, {0.0});
  } else {
    const Dims channels = Dims(input.dim(), 1).with(1, input.size(1));
    const Tensor inverse = rsqrt(running_var.to(wide) + eps);
    found[0] = grad * (scale.defined() ? inverse * scale : inverse).view(channels);
    if (wanted[1]) {
      found[1] = channel_sums((input - running_mean.to(wide).view(channels)) * grad) * inverse;
    }
    found[2] = wanted[2] ? channel_sums(grad, wide) : Tensor();
  }
  // ATen does not pass the bias, which is like the weight.
  const Tensor parameter = weight.defined() ? weight : empty({input.size(1)}, input.options());
  return of_norm(std::move(found), input, parameter, parameter, wanted);
}

Results weight_norm_backward(T grad, T direction, T length, T norms, int64_t dim) {
  Dims others = first_dims(direction.dim());
  others.erase(wrap_dim("weight_norm", dim, direction.dim()));
  const Tensor unit = direction / norms;
  const Tensor along = others.empty() ? grad * unit : sum(grad * unit, others, true);
  return {((grad - unit * along) * (length / norms)).to(direction.dtype()),
          along.to(length.dtype())};
}

Results attention(T query, T key, T value, double dropout_p, bool causal, T mask,
                  Maybe<double> scale) {
  if (dropout_p != 0) {
    throw Declined{"Tenon's attention op has no dropout"};
  }
  Results found = call_for_all(numbered<TENON_OP_ATTENTION>(),
                               {query, key, value, score_mask(mask, query, key)},
                               {score_scale(scale, query), causal});
  found[1] = in_shape(std::move(found[1]), query.sizes().slice(0, 3));
  return found;
}

Results attention_backward(T grad, T query, T key, T value, T out, T lse, double /*dropout_p*/,
                           bool causal, T mask, Maybe<double> scale) {
  return call_for_all(
      numbered<TENON_OP_ATTENTION_BACKWARD>(),
      {grad, query, key, value, score_mask(mask, query, key), out, lse.unsqueeze(3)},
      {score_scale(scale, query), causal});
}

Results nll_loss_forward(T self, T target, T weight, Reduction reduction, int64_t ignored) {
  Tensor loss = nll_loss(self, target, weight, reduction, ignored);
  return {std::move(loss), sum(Picks(self, target, weight, ignored).weights).to(self.dtype())};
}

Tensor nll_loss_backward(T grad, T self, T target, T weight, Reduction reduction, int64_t ignored,
                         T total_weight) {
  const Picks picks(self, target, weight, ignored);
  const Tensor each = reduction.name == "mean" ? grad / total_weight
                      : grad.dim() == 0        ? grad
                                               : grad.unsqueeze(picks.dim);
  return summed_at(self.sizes(), picks.dim, picks.index,
                   where(picks.counts, -each * picks.weights, 0).to(self.dtype()));
}

}  // namespace tenon::bridge
