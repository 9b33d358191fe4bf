// Connectionist temporal classification (Graves and others, 2006). The forward recursion is written
// with ops, one step of time after another, and autograd makes the backward one.
#include <cmath>

#include "ops/layers.hpp"
#include "ops/value_check.hpp"

namespace tenon {
namespace {

constexpr std::string_view kName = "ctc_loss";
/// Stands for log(0), whose differences, and so whose gradients, would be NaN.
constexpr double kImpossible = -1e30;

/// One length from 0 to `most` for each of `batch` examples, still on its own device.
Tensor checked_lengths(std::string_view name, const Tensor& lengths, int64_t batch, int64_t most) {
  if (lengths.is_floating_point() || lengths.dim() > 1 || lengths.numel() != batch) {
    fail("{}: expected {} integers as {}, not {} {}", kName, batch, name, lengths.dtype(),
         lengths.sizes());
  }
  const Tensor list = lengths.to(kInt64).reshape({batch});
  check_values((list >= 0) & (list <= most),
               fmt::format("{}: {} must lie between 0 and {}", kName, name, most));
  return list;
}

/// [batch, width]: each example's labels, and then blanks. More than `steps` cannot be emitted, so
/// that bounds the width where the lengths cannot be read without a wait.
Tensor label_rows(const Tensor& targets, const Tensor& lengths, int64_t blank, int64_t steps) {
  const bool is_readable = lengths.device() == host_device() && lengths.numel() > 0;
  const int64_t width =
      std::min(steps, is_readable ? amax(all_exposed(lengths)).item<int64_t>() : targets.size(-1));
  if (targets.dim() == 1) {
    check_values(lengths.sum() == targets.numel(),
                 "ctc_loss: target_lengths must add up to the length of the concatenated targets");
  }
  const Tensor counts = sent_to(lengths, targets.device()).unsqueeze(1);
  const Tensor places = arange(width, targets.device());
  const Tensor is_label = places < counts;
  const Tensor rows = targets.dim() == 2
                          ? targets.narrow(1, 0, width)
                          : take(targets, where(is_label, cumsum(counts, 0) - counts + places, 0));
  return where(is_label, rows, blank);
}

/// Each state's value from `by` states earlier.
Tensor earlier(const Tensor& x, int64_t by, Scalar filler) {
  return constant_pad_nd(x, {by, 0}, filler).narrow(1, 0, x.size(1));
}

/// For each example, the log of the probability of all paths that spell its labels.
Tensor log_likelihoods(const Tensor& log_probs, const Tensor& labels, const Tensor& input_lengths,
                       const Tensor& target_lengths, int64_t blank) {
  // A path's states are the labels, with a blank before, between and after them.
  const Tensor pairs = stack({full_like(labels, blank), labels}, 2);
  const Tensor states = constant_pad_nd(pairs.flatten(1), {0, 1}, blank);
  const Tensor may_skip = states != earlier(states, 2, blank);
  const Dims shape = {log_probs.size(0), states.size(0), states.size(1)};
  const Tensor picked = log_probs.gather(2, states.expand(shape));
  const Tensor is_running =
      arange(shape[0], states.device()).view({shape[0], 1, 1}) < input_lengths.unsqueeze(1);
  const std::vector<Tensor> emitted = where(picked < kImpossible, kImpossible, picked).unbind(0);

  const auto stayed_or_stepped = [](const Tensor& alpha) {
    return logaddexp(alpha, earlier(alpha, 1, kImpossible));
  };
  Tensor alpha = earlier(full(states.sizes(), kImpossible, log_probs.options()), 1, 0);
  for (int64_t t = 0; t < shape[0]; ++t) {
    const Tensor skipped = where(may_skip, earlier(alpha, 2, kImpossible), kImpossible);
    alpha = where(is_running[t], logaddexp(stayed_or_stepped(alpha), skipped) + emitted[t], alpha);
  }
  // A path ends in the last label, or in the blank after it.
  const Tensor fits = target_lengths <= labels.size(1);
  const Tensor last = where(fits, target_lengths * 2, 0).unsqueeze(1);
  return where(fits, stayed_or_stepped(alpha).gather(1, last).squeeze(1), kImpossible);
}

}  // namespace

/// The negated log-probability that `log_probs` [time, n, classes] spell each target, once repeats
/// and blanks are dropped. `targets` are [n, length], or concatenated. "mean" first divides each
/// loss by its target's length. A target that cannot be spelt has an infinite loss, or none with
/// `zero_infinity`, and a gradient of 0. The gradient is the true one by `log_probs`.
/// @op functional accuracy=normwise autocast=float32
/// @sample [6,3,4]:negative [3,2]:index(3) [3]:index(7) [3]:index(3) blank=3 zero_infinity=true
Tensor ctc_loss(const Tensor& log_probs, const Tensor& targets, const Tensor& input_lengths,
                const Tensor& target_lengths, int64_t blank /*= 0*/,
                std::string_view reduction /*= "mean"*/, bool zero_infinity /*= false*/, Out out) {
  const Widened wide = widening(kName, log_probs);
  const bool batched = log_probs.dim() == 3;
  if (!batched && log_probs.dim() != 2) {
    fail("{}: expected log_probs of the shape [time, n, classes] or [time, classes], not {}", kName,
         log_probs.sizes());
  }
  const Tensor x = wide(batched ? log_probs : log_probs.unsqueeze(1));
  const int64_t batch = x.size(1);
  if (blank < 0 || blank >= x.size(2)) {
    fail("{}: blank is {}, and there are {} classes", kName, blank, x.size(2));
  }
  const Tensor given = batched || targets.dim() != 1 ? targets : targets.unsqueeze(0);
  if (given.dim() != 1 && (given.dim() != 2 || given.size(0) != batch)) {
    fail("{}: expected targets of the shape [{}, length], or concatenated, not {}", kName, batch,
         targets.sizes());
  }
  const Tensor steps = checked_lengths("input_lengths", input_lengths, batch, x.size(0));
  const Tensor lengths = checked_lengths("target_lengths", target_lengths, batch, given.size(-1));
  const Tensor labels =
      label_rows(sent_to(given.to(kInt64), x.device()), lengths, blank, x.size(0));
  const Tensor counts = sent_to(lengths, x.device());
  const Tensor likelihood = log_likelihoods(x, labels, sent_to(steps, x.device()), counts, blank);
  Tensor loss = where(likelihood < kImpossible / 2, zero_infinity ? 0 : INFINITY, -likelihood);
  if (reduction == "mean") {
    loss = loss / maximum(counts, 1);
  }
  return reduced_loss(kName, batched ? loss : loss.view({}), reduction, wide, out);
}

}  // namespace tenon
