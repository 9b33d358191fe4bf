// Losses that ask for a margin between right and wrong answers.
#include "ops/layers.hpp"

namespace tenon {
namespace {

/// max(x, 0). Unlike relu, it passes the gradient on at 0.
Tensor hinge(const Tensor& x) { return where(x < 0, 0, x); }

/// The scores of one example or of several, as [examples, classes].
Tensor score_rows(std::string_view op, const Tensor& input, const Tensor& target) {
  if (target.dtype() != kInt64) {
    fail<TypeError>("{}: the target's classes are {}; expected int64", op, target.dtype());
  }
  if (input.dim() > 2 || with_a_dim(input).size(-1) == 0) {
    fail("{}: expected scores of the shape [classes] or [n, classes], not {}", op, input.sizes());
  }
  return input.dim() == 2 ? input : input.reshape({1, -1});
}

}  // namespace

/// max(0, margin - target * (input1 - input2)), for targets of 1 or -1.
/// @op functional accuracy=normwise autocast=float32
/// @sample [6]:positive [6]:negative [6]:nonzero
Tensor margin_ranking_loss(const Tensor& input1, const Tensor& input2, const Tensor& target,
                           double margin /*= 0*/, std::string_view reduction /*= "mean"*/,
                           Out out) {
  if (input1.dim() != input2.dim() || input1.dim() != target.dim()) {
    fail("margin_ranking_loss: the shapes {}, {} and {} differ in their number of dimensions",
         input1.sizes(), input2.sizes(), target.sizes());
  }
  const Widened wide({input1, input2, target});
  const Tensor loss = hinge(wide(target) * (wide(input2) - wide(input1)) + margin);
  return reduced_loss("margin_ranking_loss", loss, reduction, wide, out);
}

/// The input where the target is 1, and max(0, margin - input) where it is -1.
/// @op functional accuracy=normwise autocast=float32
/// @sample [3,4]:unit [3,4]:index(2) margin=2.0
Tensor hinge_embedding_loss(const Tensor& input, const Tensor& target, double margin /*= 1*/,
                            std::string_view reduction /*= "mean"*/, Out out) {
  const Widened wide = widening("hinge_embedding_loss", input);
  const Tensor x = wide(input);
  const Tensor loss = where(target != 1, hinge(margin - x), 0) + where(target != -1, x, 0);
  return reduced_loss("hinge_embedding_loss", loss, reduction, wide, out);
}

/// log(1 + exp(-target * input)), for targets of 1 or -1.
/// @op functional accuracy=normwise autocast=float32
/// @sample [3,4] [3,4]:unit
Tensor soft_margin_loss(const Tensor& input, const Tensor& target,
                        std::string_view reduction /*= "mean"*/, Out out) {
  const Widened wide = widening("soft_margin_loss", input);
  return reduced_loss("soft_margin_loss", -logsigmoid(wide(input) * wide(target)), reduction, wide,
                      out);
}

/// For the cosine between two rows: 1 - cosine where the target is 1, and max(0, cosine - margin)
/// where it is -1.
/// @op functional accuracy=normwise autocast=float32
/// @sample [4,5]:nonzero [4,5]:nonzero [4]:index(2) reduction=none
Tensor cosine_embedding_loss(const Tensor& input1, const Tensor& input2, const Tensor& target,
                             double margin /*= 0*/, std::string_view reduction /*= "mean"*/,
                             Out out) {
  if (target.dim() > 1 || input1.dim() != target.dim() + 1 || input2.dim() != input1.dim()) {
    fail(
        "cosine_embedding_loss: expected the shapes [n, d], [n, d] and [n], or those without n, "
        "not {}, {} and {}",
        input1.sizes(), input2.sizes(), target.sizes());
  }
  const Widened wide({input1, input2});
  const Tensor a = wide(input1);
  const Tensor b = wide(input2);
  const Tensor cosine =
      (a * b).sum(-1) / sqrt(((a * a).sum(-1) + 1e-12) * ((b * b).sum(-1) + 1e-12));
  const Tensor loss =
      where(target == 1, 1 - cosine, where(target == -1, hinge(cosine - margin), 0));
  return reduced_loss("cosine_embedding_loss", loss, reduction, wide, out);
}

/// max(0, margin + positive - negative), for an anchor's distances from a positive and a negative
/// example. The distance `between` those two replaces `negative` where it is less.
/// @op internal functional accuracy=normwise autocast=float32
/// @sample [5]:positive [5]:negative -
Tensor triplet_distance_loss(const Tensor& positive, const Tensor& negative,
                             const Tensor& between /*= {}*/, double margin /*= 1*/,
                             std::string_view reduction /*= "mean"*/, Out out) {
  if (!(margin > 0)) {
    fail<ValueError>("triplet_margin_loss: the margin is {}; expected more than 0", margin);
  }
  const Widened wide({positive, negative});
  const Tensor nearest = wide(between.defined() ? minimum(negative, between) : negative);
  return reduced_loss("triplet_margin_loss", hinge(margin + wide(positive) - nearest), reduction,
                      wide, out);
}

/// triplet_distance_loss of pairwise distances. `swap` counts the one between the two examples.
/// @op functional accuracy=normwise autocast=float32
/// @sample [3,4] [3,4] [3,4] margin=20.0 swap=true
Tensor triplet_margin_loss(const Tensor& anchor, const Tensor& positive, const Tensor& negative,
                           double margin /*= 1*/, double p /*= 2*/, double eps /*= 1e-6*/,
                           bool swap /*= false*/, std::string_view reduction /*= "mean"*/,
                           Out out) {
  if (anchor.dim() != positive.dim() || anchor.dim() != negative.dim()) {
    fail("triplet_margin_loss: the shapes {}, {} and {} differ in their number of dimensions",
         anchor.sizes(), positive.sizes(), negative.sizes());
  }
  const Widened wide({anchor, positive, negative});
  const auto apart = [&](const Tensor& a, const Tensor& b) {
    return pairwise_distance(wide(a), wide(b), p, eps);
  };
  const Tensor loss =
      triplet_distance_loss(apart(anchor, positive), apart(anchor, negative),
                            swap ? apart(positive, negative) : Tensor(), margin, "none");
  return reduced_loss("triplet_margin_loss", loss, reduction, wide, out);
}

/// The sum of max(0, margin - input[target] + input[i])^p over the other classes i, times the
/// target's weight, over the number of classes.
/// @op functional accuracy=normwise autocast=float32
/// @sample [3,4]:unit [3]:index(4) [4]:positive p=2 margin=0.7
Tensor multi_margin_loss(const Tensor& input, const Tensor& target, int64_t p /*= 1*/,
                         double margin /*= 1*/, const Tensor& weight /*= {}*/,
                         std::string_view reduction /*= "mean"*/, Out out) {
  constexpr std::string_view kName = "multi_margin_loss";
  const Widened wide = widening(kName, input);
  const Tensor x = wide(score_rows(kName, input, target));
  if (p != 1 && p != 2) {
    fail<ValueError>("{}: p is {}; expected 1 or 2", kName, p);
  }
  if (target.dim() > 1 || target.numel() != x.size(0) ||
      (weight.defined() && with_a_dim(weight).sizes() != x.sizes().slice(1))) {
    fail<ValueError>(
        "{}: scores of the shape {} need a target for each example, not {}, and a weight for "
        "each class or none",
        kName, input.sizes(), target.sizes());
  }
  const Tensor right = target.reshape({x.size(0), 1});
  const Tensor excess =
      where(positions_along(x, 1) == right, 0, relu(margin - x.gather(1, right) + x));
  Tensor loss = (p == 1 ? excess : excess * excess).mean(1);
  if (weight.defined()) {
    loss = loss * wide(with_a_dim(weight)).index_select(0, target.flatten());
  }
  return reduced_loss(kName, loss.view(target.sizes()), reduction, wide, out);
}

/// The sum of max(0, 1 - input[j] + input[i]) over the target's classes j and the others i, over
/// the number of classes. A row of the target lists its classes up to the first negative entry.
/// @op functional accuracy=normwise autocast=float32
/// @sample [3,4] [3,4]:index(2) reduction=none
Tensor multilabel_margin_loss(const Tensor& input, const Tensor& target,
                              std::string_view reduction /*= "mean"*/, Out out) {
  constexpr std::string_view kName = "multilabel_margin_loss";
  const Widened wide = widening(kName, input);
  const Tensor x = wide(score_rows(kName, input, target));
  if (with_a_dim(target).sizes() != with_a_dim(input).sizes()) {
    fail("{}: the input has the shape {}, and the target {}", kName, input.sizes(), target.sizes());
  }
  const Tensor labels = target.reshape(x.sizes());
  const Tensor listed = (labels < 0).cumsum(1) == 0;
  const Tensor classes = where(listed, labels, 0);
  const Tensor is_other = (summed_at(x.sizes(), 1, classes, listed.to(kInt64)) == 0).unsqueeze(1);
  const Tensor needed = 1 - x.gather(1, classes);
  const auto part = [&](int64_t start, int64_t length) {
    const Tensor excess = relu(needed.narrow(1, start, length).unsqueeze(2) + x.unsqueeze(1));
    return where(is_other, excess, 0).sum(2);
  };
  const Tensor loss = where(listed, in_chunks(x.size(1), x.numel(), x.numel(), 1, part), 0).mean(1);
  return reduced_loss(kName, input.dim() == 2 ? loss : loss.view({}), reduction, wide, out);
}

}  // namespace tenon
