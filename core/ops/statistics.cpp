// Reductions of several steps: moments, sums that skip NaN, and sums of exponentials.
#include <cmath>

#include "ops/formula.hpp"
#include "ops/value_check.hpp"

namespace tenon {
namespace {

/// x less its mean. The second step takes out the rounding of the first, so that equal values
/// give exact zeros.
Tensor centred(const Tensor& x, IntArrayRef dim) {
  const Tensor rough = x - mean(x.detach(), dim, true);
  return rough - mean(rough, dim, true);
}

/// In the widened dtype.
Tensor variance(std::string_view op, const Tensor& self, IntArrayRef dim,
                std::optional<bool> unbiased, bool keepdim, std::optional<double> correction) {
  require_continuous(op, self.dtype());
  dim_mask(op, dim, self.dim());
  if (unbiased && correction) {
    fail("{}: give `unbiased` or `correction`, not both", op);
  }
  const Tensor x = centred(Widened(self.dtype())(self), dim);
  const Tensor total =
      sum(x.is_complex() ? square(real(x)) + square(imag(x)) : square(x), dim, keepdim);
  const int64_t count = self.numel() / std::max<int64_t>(total.numel(), 1);
  const double lost = correction.value_or(unbiased.value_or(true) ? 1 : 0);
  return total / std::max(static_cast<double>(count) - lost, 0.0);
}

Tensor without_nan(const Tensor& x) { return is_continuous(x.dtype()) ? where(isnan(x), 0, x) : x; }

/// One of cov's weights in one dimension, or ones.
Tensor observation_weights(std::string_view name, const Tensor& given, const Tensor& x) {
  if (!given.defined()) {
    return ones({x.size(1)}, x.options().dtype(kInt64));
  }
  if (given.dim() > 1 || given.numel() != x.size(1)) {
    fail("cov: {} has the shape {}, for {} observations", name, given.sizes(), x.size(1));
  }
  check_values(given >= 0, "cov: a weight is negative");
  return given.to(widened(given.dtype())).reshape({x.size(1)});
}

}  // namespace

/// The variance over `dim`, or over all dimensions: the squared distances from the mean, divided by
/// their count less `correction`. That is 1 by default, and 0 if not `unbiased`.
/// @op method out accuracy=normwise
/// @sample [4,5]
/// @sample [3,4,5] dim=(0,2) keepdim=true correction=0
Tensor var(const Tensor& self, IntArrayRef dim /*= {}*/, std::optional<bool> unbiased /*= {}*/,
           bool keepdim /*= false*/, std::optional<double> correction /*= {}*/) {
  return variance("var", self, dim, unbiased, keepdim, correction).to(real_of(self.dtype()));
}

/// The square root of var. Its gradient is 0 where it is 0.
/// @op method out accuracy=normwise
/// @sample [3,6] dim=(1)
Tensor std(const Tensor& self, IntArrayRef dim /*= {}*/, std::optional<bool> unbiased /*= {}*/,
           bool keepdim /*= false*/, std::optional<double> correction /*= {}*/) {
  return root_flat_at_zero(variance("std", self, dim, unbiased, keepdim, correction))
      .to(real_of(self.dtype()));
}

/// @op
std::tuple<Tensor, Tensor> var_mean(const Tensor& self, IntArrayRef dim /*= {}*/,
                                    std::optional<bool> unbiased /*= {}*/, bool keepdim /*= false*/,
                                    std::optional<double> correction /*= {}*/) {
  return {var(self, dim, unbiased, keepdim, correction), mean(self, dim, keepdim)};
}

/// @op
std::tuple<Tensor, Tensor> std_mean(const Tensor& self, IntArrayRef dim /*= {}*/,
                                    std::optional<bool> unbiased /*= {}*/, bool keepdim /*= false*/,
                                    std::optional<double> correction /*= {}*/) {
  return {self.std(dim, unbiased, keepdim, correction), mean(self, dim, keepdim)};
}

/// log(sum(exp(self))) over `dim`, without overflow. Integers give the default float.
/// @op method out accuracy=normwise autocast=float32
/// @sample [3,4,5] dim=(0,2)
/// @sample [3,0] dim=(1) keepdim=true
Tensor logsumexp(const Tensor& self, IntArrayRef dim, bool keepdim /*= false*/, Out out) {
  refuse_complex("logsumexp", self.dtype());
  dim_mask("logsumexp", dim, self.dim());
  const Widened wide(real_dtype({self}));
  const Tensor x = wide(self);
  if (x.numel() == 0) {
    return deliver("logsumexp", wide.narrowed(log(sum(x, dim, keepdim))), out);
  }
  const Tensor greatest = amax(x.detach(), dim, true);
  const Tensor shift = where(isinf(greatest), 0, greatest);
  const Tensor rest = log(sum(exp(x - shift), dim, keepdim));
  return deliver("logsumexp", wide.narrowed(rest + shift.reshape(rest.sizes())), out);
}

/// The sum of the elements that are not NaN.
/// @op method out accuracy=accumulated
/// @sample [3,4] dim=(1)
Tensor nansum(const Tensor& self, IntArrayRef dim /*= {}*/, bool keepdim /*= false*/,
              std::optional<DType> dtype /*= {}*/) {
  return sum(without_nan(self), dim, keepdim, dtype);
}

/// The mean of the elements that are not NaN.
/// @op method out accuracy=accumulated
/// @sample [3,4] dim=(0) keepdim=true
Tensor nanmean(const Tensor& self, IntArrayRef dim /*= {}*/, bool keepdim /*= false*/,
               std::optional<DType> dtype /*= {}*/) {
  const Widened wide(dtype.value_or(self.dtype()));
  require_continuous("nanmean", wide.dtype());
  return wide.narrowed(nansum(wide(self), dim, keepdim) / sum(~isnan(self), dim, keepdim));
}

/// amin and amax.
/// @op method out returns=min,max
/// @sample [3,4] dim=(1)
std::tuple<Tensor, Tensor> aminmax(const Tensor& self, IntArrayRef dim /*= {}*/,
                                   bool keepdim /*= false*/) {
  return {amin(self, dim, keepdim), amax(self, dim, keepdim)};
}

/// @op method
/// @sample [3,7]:small dim=(1)
Tensor count_nonzero(const Tensor& self, IntArrayRef dim /*= {}*/) {
  return sum(self.to(kBool), dim);
}

/// The covariances of the rows, whose columns are observations. `fweights` says how often each was
/// seen, and `aweights` how much it counts.
/// @op method accuracy=normwise
/// @sample [3,7] - -
Tensor cov(const Tensor& self, int64_t correction /*= 1*/, const Tensor& fweights /*= {}*/,
           const Tensor& aweights /*= {}*/) {
  refuse_bool("cov", self.dtype());
  refuse_complex("cov", self.dtype());
  if (self.dim() > 2) {
    fail("cov: the shape {} has more than two dimensions", self.sizes());
  }
  if ((fweights.defined() && fweights.is_floating_point()) ||
      (aweights.defined() && !aweights.is_floating_point())) {
    fail<TypeError>("cov: fweights must be integers, and aweights floats");
  }
  const Widened wide(aweights.defined() ? promote_types(self.dtype(), aweights.dtype())
                                        : real_dtype({self}));
  const Tensor x = wide(self.dim() < 2 ? self.reshape({1, self.numel()}) : self);
  const Tensor importance = observation_weights("aweights", aweights, x);
  const Tensor weights = observation_weights("fweights", fweights, x) * importance;
  const Tensor total = sum(weights);
  if (fweights.defined() || aweights.defined()) {
    check_values(total != 0, "cov: the weights add up to zero");
  }
  const Tensor lost = aweights.defined() && correction != 0
                          ? correction * sum(weights * importance) / total
                          : full_like(total, correction);
  const auto centred = [&](const Tensor& y) { return y - sum(y * weights, 1, true) / total; };
  // The second pass removes the first mean's rounding, so that a constant row has no variance.
  const Tensor distances = centred(centred(x));
  // One observation leaves no freedom, though the difference may round to a little.
  const Tensor freedom =
      x.size(1) == 1 && !fweights.defined() && correction == 1 ? total * 0 : relu(total - lost);
  return wide.narrowed(squeeze(mm(distances, (distances * weights).t()) / freedom));
}

/// The correlation coefficients of the rows, whose columns are observations.
/// @op method accuracy=normwise
/// @sample [3,9]
Tensor corrcoef(const Tensor& self) {
  refuse_bool("corrcoef", self.dtype());
  refuse_complex("corrcoef", self.dtype());
  const Widened wide(real_dtype({self}));
  const Tensor covariances = cov(wide(self));
  if (covariances.dim() == 0) {
    return wide.narrowed(div(covariances, covariances));
  }
  const Tensor deviations = sqrt(covariances.diagonal());
  return wide.narrowed(clamp(covariances / deviations.unsqueeze(1) / deviations, -1, 1));
}

}  // namespace tenon
