// Losses over classes and probabilities. `reduction` is "mean", "sum" or "none".
#include <numbers>

#include "ops/cross_entropy.hpp"
#include "ops/layers.hpp"
#include "ops/value_check.hpp"

namespace tenon {
namespace {

void check_reduction(std::string_view op, std::string_view reduction) {
  if (reduction != "mean" && reduction != "sum" && reduction != "none") {
    fail<ValueError>(R"({}: the reduction is "{}"; expected "mean", "sum" or "none")", op,
                     reduction);
  }
}

int64_t class_dim(const Tensor& input) { return input.dim() < 2 ? 0 : 1; }

void check_classes(std::string_view op, const Tensor& input, const Tensor& weight) {
  if (input.dim() == 0) {
    fail("{}: expected an input with a dimension of classes, not the shape []", op);
  }
  if (weight.defined() && weight.sizes() != input.sizes().slice(class_dim(input), 1)) {
    fail("{}: expected a weight for each of {} classes, not the shape {}", op,
         input.size(class_dim(input)), weight.sizes());
  }
}

/// -x times its class's weight, summed over the classes.
Tensor negated_class_sum(const Tensor& x, const Tensor& weight) {
  const int64_t dim = class_dim(x);
  return -(weight.defined() ? x * along_dim(weight.to(x.dtype()), dim, x.dim()) : x).sum(dim);
}

/// Targets that name a class each, with the weights that they have in a loss.
class NamedClasses {
 public:
  NamedClasses(std::string_view op, const Tensor& input, const Tensor& target, const Tensor& weight,
               int64_t ignore_index)
      : op_(op), wide_(input.dtype()) {
    if (target.dtype() != kInt64) {
      fail<TypeError>("{}: the target's classes are {}; expected int64", op, target.dtype());
    }
    Dims expected = input.sizes();
    expected.erase(class_dim(input));
    if (target.sizes() != expected) {
      fail<ValueError>("{}: an input of the shape {} needs a target of the shape {}, not {}", op,
                       input.sizes(), expected, target.sizes());
    }
    ignored_ = target == ignore_index;
    if (weight.defined()) {
      const Tensor own = wide_(weight).index_select(0, where(ignored_, 0, target).flatten());
      weights_ = where(ignored_, 0, own.view(target.sizes()));
    }
  }

  const Tensor& ignored() const { return ignored_; }
  Tensor weighted(const Tensor& loss) const { return weights_.defined() ? loss * weights_ : loss; }

  /// Ends a loss that is weighted, and 0 where the target is ignored.
  Tensor reduced(const Tensor& loss, std::string_view reduction, const Widened& wide,
                 Out out) const {
    if (reduction != "mean") {
      return reduced_loss(op_, loss, reduction, wide, out);
    }
    const Tensor total = (weights_.defined() ? weights_ : (~ignored_).to(loss.dtype())).sum();
    return deliver(op_, wide.narrowed(loss.sum() / total), out);
  }

 private:
  std::string_view op_;
  Widened wide_;
  Tensor ignored_;
  Tensor weights_;
};

/// The loss for targets that name a class. `smoothing` is the share that all classes get evenly.
Tensor class_loss(std::string_view op, const Tensor& log_probabilities, const Tensor& target,
                  const Tensor& weight, std::string_view reduction, int64_t ignore_index,
                  double smoothing, const Widened& wide, Out out) {
  const int64_t dim = class_dim(log_probabilities);
  const NamedClasses named(op, log_probabilities, target, weight, ignore_index);
  const Tensor classes = where(named.ignored(), 0, target).unsqueeze(dim);
  Tensor loss = named.weighted(-wide(log_probabilities.gather(dim, classes).squeeze(dim)));
  if (smoothing != 0) {
    loss = add(loss * (1 - smoothing), negated_class_sum(log_probabilities, weight),
               smoothing / static_cast<double>(log_probabilities.size(dim)));
  }
  return named.reduced(where(named.ignored(), 0, loss), reduction, wide, out);
}

void check_same_shape(std::string_view op, const Tensor& input, const Tensor& target) {
  if (input.sizes() != target.sizes()) {
    fail<ValueError>("{}: the input has the shape {}, and the target {}", op, input.sizes(),
                     target.sizes());
  }
}

/// The loss times a weight that broadcasts to its shape, if there is one.
Tensor weighted(std::string_view op, const Tensor& loss, const Tensor& weight) {
  if (!weight.defined()) {
    return loss;
  }
  if (broadcast_shapes(op, loss.sizes(), weight.sizes()) != loss.sizes()) {
    fail("{}: a weight of the shape {} does not broadcast to {}", op, weight.sizes(), loss.sizes());
  }
  return loss * weight.to(loss.dtype());
}

}  // namespace

Tensor detail::reduced_loss(std::string_view op, const Tensor& loss, std::string_view reduction,
                            const Widened& wide, Out out) {
  check_reduction(op, reduction);
  const Tensor result =
      reduction == "none" ? loss : (reduction == "sum" ? loss.sum() : loss.mean());
  return deliver(op, is_floating_point(wide.dtype()) ? wide.narrowed(result) : result, out);
}

/// The negated log-probability of each target's class. Classes are dimension 1.
/// @op functional accuracy=normwise autocast=float32
/// @sample [5,4]:negative [5]:index(4) -
/// @sample [3,4,2]:negative [3,2]:index(4) [4]:positive reduction=none ignore_index=1
/// @sample [6,3]:negative [6]:index(3) [3]:positive reduction=sum
Tensor nll_loss(const Tensor& input, const Tensor& target, const Tensor& weight /*= {}*/,
                std::string_view reduction /*= "mean"*/, int64_t ignore_index /*= -100*/, Out out) {
  const Widened wide = widening("nll_loss", input);
  check_classes("nll_loss", input, weight);
  return class_loss("nll_loss", input, target, weight, reduction, ignore_index, 0, wide, out);
}

/// nll_loss of the log_softmax of `input`. The target names classes, or has the input's shape and
/// holds their probabilities. `label_smoothing` mixes it with the uniform distribution.
/// @op functional accuracy=normwise autocast=float32
/// @sample [5,4] [5]:index(4) -
/// @sample [5,4] [5]:index(4) [4]:positive ignore_index=2 label_smoothing=0.25 reduction=sum
/// @sample [3,4,2] [3,4,2]:positive [4]:positive label_smoothing=0.125
Tensor cross_entropy(const Tensor& input, const Tensor& target, const Tensor& weight /*= {}*/,
                     std::string_view reduction /*= "mean"*/, int64_t ignore_index /*= -100*/,
                     double label_smoothing /*= 0*/, Out out) {
  constexpr std::string_view kName = "cross_entropy";
  const Widened wide = widening(kName, input);
  check_classes(kName, input, weight);
  if (!(label_smoothing >= 0 && label_smoothing <= 1)) {
    fail("{}: label_smoothing is {}; expected 0 to 1", kName, label_smoothing);
  }
  if (input.dim() == 2 && target.dim() == 1 && label_smoothing == 0 && input.numel() != 0) {
    const NamedClasses named(kName, input, target, weight, ignore_index);
    const Tensor loss = call_for_all(cross_entropy_op, {input, target}, {ignore_index})[0];
    return named.reduced(named.weighted(loss), reduction, wide, out);
  }
  const int64_t dim = class_dim(input);
  const Tensor log_probabilities = log_softmax(wide(input), dim);
  if (target.sizes() != input.sizes()) {
    return class_loss(kName, log_probabilities, target, weight, reduction, ignore_index,
                      label_smoothing, wide, out);
  }
  if (!target.is_floating_point() || ignore_index >= 0) {
    fail(
        "{}: a target of the input's shape {} holds probabilities, so it must be floating-point "
        "and cannot have an ignore_index",
        kName, input.sizes());
  }
  const Widened both({input, target});
  Tensor shares = both(target);
  if (label_smoothing != 0) {
    shares =
        shares * (1 - label_smoothing) + label_smoothing / static_cast<double>(input.size(dim));
  }
  return reduced_loss(kName, negated_class_sum(log_probabilities * shares, weight), reduction, both,
                      out);
}

/// -(target * log(input) + (1 - target) * log(1 - input)), with each logarithm at least -100.
/// @op functional accuracy=normwise autocast=float32
/// @sample [3,4]:probability [3,4]:probability -
/// @sample [5]:probability [5]:probability [5]:positive reduction=none
Tensor binary_cross_entropy(const Tensor& input, const Tensor& target,
                            const Tensor& weight /*= {}*/, std::string_view reduction /*= "mean"*/,
                            Out out) {
  constexpr std::string_view kName = "binary_cross_entropy";
  const Widened wide = widening(kName, input);
  check_same_shape(kName, input, target);
  const Tensor x = wide(input);
  const Tensor y = wide(target);
  check_values((x >= 0) & (x <= 1) & (y >= 0) & (y <= 1),
               "binary_cross_entropy: the input and the target must lie between 0 and 1");
  // The gradient is (x - y) / (x * (1 - x)), with a floor under the divisor to keep it finite.
  constexpr double kFloor = 1e-12;
  const Tensor fixed = x.detach();
  const Tensor saturated = fixed * (1 - fixed) < kFloor;
  const Tensor inner = where(saturated, fixed, x);
  Tensor loss = (y - 1) * maximum(log1p(-inner), -100) - y * maximum(log(inner), -100);
  if (x.requires_grad()) {
    loss = loss + where(saturated, (x - fixed) * ((fixed - y.detach()) / kFloor), 0);
  }
  return reduced_loss(kName, weighted(kName, loss, weight), reduction, wide, out);
}

/// binary_cross_entropy of sigmoid(input), without overflow. `pos_weight` multiplies the term of
/// the positive class.
/// @op functional accuracy=normwise autocast=float32
/// @sample [3,4] [3,4]:unit - -
/// @sample [3,4] [3,4]:unit [3,1]:positive [4]:positive reduction=none
Tensor binary_cross_entropy_with_logits(const Tensor& input, const Tensor& target,
                                        const Tensor& weight /*= {}*/,
                                        std::string_view reduction /*= "mean"*/,
                                        const Tensor& pos_weight /*= {}*/, Out out) {
  constexpr std::string_view kName = "binary_cross_entropy_with_logits";
  require_floating(kName, input.dtype());
  check_same_shape(kName, input, target);
  const Widened wide({input, target});
  const Tensor x = wide(input);
  const Tensor y = wide(target);
  const Tensor loss = pos_weight.defined() ? (y - 1) * logsigmoid(-x) -
                                                 weighted(kName, y * logsigmoid(x), pos_weight)
                                           : (1 - y) * x - logsigmoid(x);
  return reduced_loss(kName, weighted(kName, loss, weight), reduction, wide, out);
}

/// The mean, over the last dimension, of binary_cross_entropy_with_logits.
/// @op functional accuracy=normwise autocast=float32
/// @sample [3,4] [3,4]:unit [4]:positive
Tensor multilabel_soft_margin_loss(const Tensor& input, const Tensor& target,
                                   const Tensor& weight /*= {}*/,
                                   std::string_view reduction /*= "mean"*/, Out out) {
  constexpr std::string_view kName = "multilabel_soft_margin_loss";
  const Widened wide = widening(kName, input);
  const Tensor x = wide(input);
  const Tensor y = wide(target);
  const Tensor loss = (y - 1) * logsigmoid(-x) - y * logsigmoid(x);
  return reduced_loss(kName, weighted(kName, loss, weight).mean(-1), reduction, wide, out);
}

/// target * (log(target) - input), for an input of log-probabilities. The reduction may also be
/// "batchmean": the sum over the size of dimension 0.
/// @op functional accuracy=normwise autocast=float32
/// @sample [3,4]:negative [3,4]:positive reduction=batchmean
/// @sample [3,4]:negative [3,4]:negative log_target=true
Tensor kl_div(const Tensor& input, const Tensor& target, std::string_view reduction /*= "mean"*/,
              bool log_target /*= false*/, Out out) {
  require_floating("kl_div", input.dtype());
  require_floating("kl_div", target.dtype());
  const Widened wide({input, target});
  const Tensor x = wide(input);
  const Tensor y = wide(target);
  const Tensor loss = log_target ? exp(y) * (y - x) : xlogy(y, y) - y * x;
  if (reduction == "batchmean") {
    return deliver("kl_div", wide.narrowed(loss.sum() / with_a_dim(input).size(0)), out);
  }
  return reduced_loss("kl_div", loss, reduction, wide, out);
}

/// The negated log-likelihood of counts under a Poisson rate, or under its logarithm. `full` adds
/// Stirling's approximation of log(target!).
/// @op functional accuracy=normwise autocast=float32
/// @sample [3,4]:unit [3,4]:positive
/// @sample [5]:positive [5]:unit log_input=false full=true reduction=none
Tensor poisson_nll_loss(const Tensor& input, const Tensor& target, bool log_input /*= true*/,
                        bool full /*= false*/, double eps /*= 1e-8*/,
                        std::string_view reduction /*= "mean"*/, Out out) {
  const Widened wide(real_dtype({input, target}));
  const Tensor x = wide(input);
  const Tensor y = wide(target);
  Tensor loss = log_input ? exp(x) - y * x : x - y * log(x + eps);
  if (full) {
    const Tensor small = y <= 1;
    const Tensor n = where(small, 1, y);
    loss = loss + where(small, 0, n * log(n) - n + 0.5 * log(n * (2 * std::numbers::pi)));
  }
  return reduced_loss("poisson_nll_loss", loss, reduction, wide, out);
}

/// The negated log-likelihood of the target under a normal distribution about the input. `var` is
/// a number, or has the input's shape, perhaps with size 1 in a dimension or without the last. It
/// counts as at least `eps`. `full` adds the constant term.
/// @op functional accuracy=normwise autocast=float32
/// @sample [3,4] [3,4] [3]:positive full=true
Tensor gaussian_nll_loss(const Tensor& input, const Tensor& target, const Operand& var,
                         bool full /*= false*/, double eps /*= 1e-6*/,
                         std::string_view reduction /*= "mean"*/, Out out) {
  constexpr std::string_view kName = "gaussian_nll_loss";
  const Widened wide(real_dtype({input, target, var}));
  const Tensor x = wide(input);
  Tensor spread = as_tensor(*var, x);
  if (x.dim() > 0 && spread.sizes() == x.sizes().slice(0, x.dim() - 1)) {
    spread = spread.unsqueeze(-1);
  }
  if ((spread.dim() != x.dim() && !is_number(*var)) ||
      broadcast_shapes(kName, spread.sizes(), x.sizes()) != x.sizes()) {
    fail<ValueError>("{}: a variance of the shape {} does not fit an input of the shape {}", kName,
                     var->sizes(), x.sizes());
  }
  check_values<ValueError>(~(spread < 0), "gaussian_nll_loss: a variance is negative");
  spread = with_gradient_of(maximum(spread, eps), spread);
  const Tensor error = x - wide(target);
  const Tensor doubled =
      log(full ? spread * (2 * std::numbers::pi) : spread) + error * error / spread;
  return reduced_loss(kName, doubled * 0.5, reduction, wide, out);
}

}  // namespace tenon
