// Running sums, products and extremes.
#include "ops/scan.hpp"

#include <cmath>

#include "ops/formula.hpp"

namespace tenon {
namespace {

Tensor scan(const Tensor& x, int64_t dim, int64_t combiner, Out out = {});

/// x moved `distance` places on along `dim`, with `value` in the places that this opens.
Tensor shifted(const Tensor& x, int64_t dim, int64_t distance, Scalar value) {
  Tensor result = full_like(x, value);
  const int64_t kept = x.size(dim) - distance;
  if (kept > 0) {
    result.narrow(dim, distance, kept).copy_(x.narrow(dim, 0, kept));
  }
  return result;
}

/// Solves y[i] = factor[i] * y[i - 1] + term[i] along `dim`, by doubling.
Tensor recurrence(Tensor factor, Tensor term, int64_t dim) {
  for (int64_t distance = 1; distance < term.size(dim); distance *= 2) {
    term = term + factor * shifted(term, dim, distance, 0);
    factor = factor * shifted(factor, dim, distance, 0);
  }
  return term;
}

/// Where each running extreme of x last came from.
Tensor sources(const Tensor& x, const Tensor& extremes, int64_t dim) {
  const Tensor sets_it = (x == extremes) | isnan(x);
  return scan(where(sets_it, positions_along(x, dim), 0), dim, TENON_COMBINE_MAX);
}

Tensor scan_vjp(const Point& at, const Tensor& v) {
  const int64_t dim = at.integer(0);
  if (at.integer(1) == TENON_COMBINE_SUM) {
    return reversed(scan(reversed(v, dim), dim, TENON_COMBINE_SUM), dim);
  }
  if (at.integer(1) == TENON_COMBINE_PROD) {
    const Widened wide(v.dtype());
    const Tensor x = wide(at.in(0));
    const Tensor onward =
        recurrence(shifted(reversed(x, dim), dim, 1, 0), reversed(wide(v), dim), dim);
    return products_before(x, dim) * reversed(onward, dim);
  }
  return summed_at(v.sizes(), dim, sources(at.in(0), at.result(), dim), v);
}

Tensor scan_jvp(const Point& at, const Tensor& v) {
  const int64_t dim = at.integer(0);
  if (at.integer(1) == TENON_COMBINE_SUM) {
    return scan(v, dim, TENON_COMBINE_SUM);
  }
  if (at.integer(1) == TENON_COMBINE_PROD) {
    const Tensor x = Widened(v.dtype())(at.in(0));
    return recurrence(x, v * products_before(x, dim), dim);
  }
  return v.gather(dim, sources(at.in(0), at.result(), dim));
}

const Op scan_op({
    .signature = "scan(x; dim: int, combiner: combiner) -> out",
    .id = 34,
    .doc = "Element i of each line along `dim` combines elements 0 to i, as in reduce. The output "
           "has x's shape.",
    .family = Family::along_dim,
    .accuracy = Accuracy::accumulated,
    .shape =
        [](const Call& call, Inferred& result) {
          checked_dim(call);
          check_combiner(call, result.dtype, TENON_COMBINE_MIN);
          result.shapes[0] = call.in(0).sizes();
        },
    .derivatives = {{{reads::in0 | reads::result, scan_vjp, scan_jvp}}},
    .reads_at_most = reads_of_combiner,
    .samples = "[3,9] dim=1 combiner=sum\n"
               "[5,2,3] dim=0 combiner=sum\n"
               "[2,5] dim=1 combiner=prod\n"
               "[2,7,3] dim=1 combiner=max\n"
               "[3,8] dim=1 combiner=min",
});

Tensor scan(const Tensor& x, int64_t dim, int64_t combiner, Out out) {
  return call(scan_op, {x}, {dim, combiner}, out);
}

Tensor cumulative(std::string_view op, const Tensor& self, int64_t dim, std::optional<DType> dtype,
                  int64_t combiner, Out out) {
  dim = wrap_dim(op, dim, self.dim());
  const Tensor x = self.to(accumulation_dtype(self, out && !dtype ? out.tensor->dtype() : dtype));
  return self.dim() == 0 ? deliver(op, x.clone(), out) : scan(x, dim, combiner, out);
}

std::tuple<Tensor, Tensor> running_extreme(std::string_view op, const Tensor& self, int64_t dim,
                                           int64_t combiner) {
  dim = wrap_dim(op, dim, self.dim());
  if (self.dim() == 0) {
    return {self.clone(), zeros_like(self, kInt64)};
  }
  const Tensor extremes = scan(self, dim, combiner);
  return {extremes, sources(self, extremes, dim)};
}

}  // namespace

Reads detail::reads_of_combiner(const Call& call) {
  if (call.integer(1) == TENON_COMBINE_SUM) {
    return reads::nothing;
  }
  return call.integer(1) == TENON_COMBINE_PROD ? reads::in0 : reads::in0 | reads::result;
}

Tensor detail::products_before(const Tensor& x, int64_t dim) {
  return scan(shifted(x, dim, 1, 1), dim, TENON_COMBINE_PROD);
}

/// The running sum. Integers and bool give int64.
/// @op method in_place out accuracy=accumulated autocast=float32
/// @sample [3,6] dim=-1
/// @sample [] dim=0
Tensor cumsum(const Tensor& self, int64_t dim, std::optional<DType> dtype /*= {}*/, Out out) {
  return cumulative("cumsum", self, dim, dtype, TENON_COMBINE_SUM, out);
}

/// The running product. Integers and bool give int64.
/// @op method in_place out accuracy=accumulated autocast=float32
/// @sample [4,3] dim=0
Tensor cumprod(const Tensor& self, int64_t dim, std::optional<DType> dtype /*= {}*/, Out out) {
  return cumulative("cumprod", self, dim, dtype, TENON_COMBINE_PROD, out);
}

/// The running greatest value, and the last position that had it.
/// @op method out returns=values,indices
/// @sample [3,7] dim=1
std::tuple<Tensor, Tensor> cummax(const Tensor& self, int64_t dim) {
  return running_extreme("cummax", self, dim, TENON_COMBINE_MAX);
}

/// The running least value, and the last position that had it.
/// @op method out returns=values,indices
/// @sample [6,3] dim=0
std::tuple<Tensor, Tensor> cummin(const Tensor& self, int64_t dim) {
  return running_extreme("cummin", self, dim, TENON_COMBINE_MIN);
}

/// log(cumsum(exp(self))), without overflow or underflow.
/// @op method out accuracy=normwise
/// @sample [3,7] dim=1
Tensor logcumsumexp(const Tensor& self, int64_t dim) {
  require_floating("logcumsumexp", self.dtype());
  dim = wrap_dim("logcumsumexp", dim, self.dim());
  const Widened wide(self.dtype());
  Tensor total = wide(self).clone();
  // No one shift suits every prefix, so each round doubles the length that is summed.
  for (int64_t distance = 1; distance < with_a_dim(self).size(dim); distance *= 2) {
    const Tensor earlier = shifted(total, dim, distance, -INFINITY);
    // Two infinities would make the gradient NaN.
    const Tensor adds_nothing = isneginf(earlier);
    total = where(adds_nothing, total, logaddexp(total, where(adds_nothing, 0, earlier)));
  }
  return wide.narrowed(total);
}

}  // namespace tenon
