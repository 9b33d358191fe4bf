// Differences of neighbours, and integrals by the trapezoid rule.
#include "ops/formula.hpp"
#include "ops/lists.hpp"

namespace tenon {
namespace {

/// x without its last element along `dim`, and without its first.
std::pair<Tensor, Tensor> neighbours(const Tensor& x, int64_t dim) {
  const int64_t pairs = std::max<int64_t>(x.size(dim) - 1, 0);
  return {x.narrow(dim, 0, pairs), x.narrow(dim, x.size(dim) - pairs, pairs)};
}

/// The trapezoids under y, summed or, if `running`, accumulated. Without `x` their width is `dx`.
Tensor integral(std::string_view op, const Tensor& y, const Tensor& x, std::optional<Scalar> dx,
                int64_t dim, bool running) {
  refuse_bool(op, y.dtype());
  if (x.defined() && dx) {
    fail("{}: give x or dx, not both", op);
  }
  // Counted from the end, it holds for an x that broadcasts too.
  const int64_t along = existing_dim(op, y, dim) - y.dim();
  const Widened wide(x.defined() ? real_dtype({y, x}) : real_dtype({y}));
  const auto [left, right] = neighbours(wide(y), along);
  Tensor areas = (left + right) * 0.5;
  if (x.defined()) {
    if (x.dim() == 1 && x.numel() != y.size(along)) {
      fail("{}: x has {} points, and y has {}", op, x.numel(), y.size(along));
    }
    Dims shape = x.dim() == 1 ? Dims(-along, 1).with(0, x.numel()) : Dims(x.sizes());
    while (std::ssize(shape) < -along) {
      shape.insert(0, 1);
    }
    areas = areas * diff(wide(x).reshape(shape), 1, along);
  } else if (dx) {
    areas = areas * *dx;
  }
  return wide.narrowed(running ? cumsum(areas, along) : sum(areas, along));
}

}  // namespace

/// Each element less the one before it along `dim`, n times over, after `prepend` and `append` are
/// joined on. For bool, whether the two differ.
/// @op method out accuracy=normwise
/// @sample [3,6] - - n=2
/// @sample [3,4] [1,4] [2,4] dim=0
Tensor diff(const Tensor& self, int64_t n /*= 1*/, int64_t dim /*= -1*/,
            const Tensor& prepend /*= {}*/, const Tensor& append /*= {}*/) {
  dim = existing_dim("diff", self, dim);
  if (n < 0) {
    fail("diff: n is {}; expected 0 or more", n);
  }
  if (n == 0) {
    return self.clone();
  }
  std::vector<Tensor> parts = {prepend, self, append};
  std::erase_if(parts, [](const Tensor& part) { return !part.defined(); });
  Tensor x = parts.size() == 1 ? self : cat(parts, dim);
  for (int64_t rounds = std::clamp<int64_t>(x.size(dim), 1, n); rounds > 0; --rounds) {
    const auto [before, after] = neighbours(x, dim);
    x = x.dtype() == kBool ? after ^ before : after - before;
  }
  return x;
}

/// The integral along `dim` of y, which is sampled at the points `x`, or every `dx`, by default 1.
/// @op alias=trapz accuracy=normwise
/// @sample [3,6] - dx=0.5
/// @sample [5,3] [5] dim=0
Tensor trapezoid(const Tensor& y, const Tensor& x /*= {}*/, std::optional<Scalar> dx /*= {}*/,
                 int64_t dim /*= -1*/) {
  return integral("trapezoid", y, x, dx, dim, false);
}

/// As trapezoid, up to each point but the first.
/// @op accuracy=normwise
/// @sample [3,6] [3,6]
Tensor cumulative_trapezoid(const Tensor& y, const Tensor& x /*= {}*/,
                            std::optional<Scalar> dx /*= {}*/, int64_t dim /*= -1*/) {
  return integral("cumulative_trapezoid", y, x, dx, dim, true);
}

}  // namespace tenon
