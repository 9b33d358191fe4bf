// Running sums, products and extremes.
#include "ops/scan.hpp"

#include "ops/define.hpp"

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

/// Where each running extreme came from.
Tensor sources(const Point& at) {
  const Tensor& x = at.in(0);
  const Tensor sets_it = (x == at.result()) | isnan(x);
  return scan(where(sets_it, positions_along(x, at.integer(0)), 0), at.integer(0),
              TENON_COMBINE_MAX);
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
  return summed_at(v.sizes(), dim, sources(at), v);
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
  return v.gather(dim, sources(at));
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

}  // namespace tenon
