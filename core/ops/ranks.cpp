// Elements chosen by their rank in a sorted line. NaN is greatest, and equal values keep their
// order.
#include <cmath>

#include "ops/formula.hpp"
#include "ops/value_check.hpp"

namespace tenon {
namespace {

/// The lines of a tensor along one dimension, sorted.
class SortedLines {
 public:
  SortedLines(std::string_view op, const Tensor& self, int64_t dim)
      : self_(self), dim_(wrap_dim(op, dim, self.dim())) {
    if (with_a_dim(self).size(dim_) == 0) {
      fail<IndexError>("{}: dimension {} of the shape {} is empty", op, dim_, self.sizes());
    }
    std::tie(values_, indices_) = sort(with_a_dim(self.detach()), dim_);
  }

  int64_t dim() const { return dim_; }
  int64_t length() const { return values_.size(dim_); }
  const Tensor& values() const { return values_; }
  /// For each line, how many of its elements are not NaN.
  Tensor numbers() const { return sum(~isnan(values_), dim_, true); }

  /// Each line's element of the given rank, and its position before sorting.
  std::tuple<Tensor, Tensor> at(const Tensor& rank, bool keepdim) const {
    Dims shape = Dims(values_.sizes()).with(dim_, 1);
    Tensor index = indices_.gather(dim_, rank.expand(shape));
    Tensor value = with_a_dim(self_).gather(dim_, index);
    if (!keepdim || self_.dim() == 0) {
      shape.erase(dim_);
    }
    return {in_shape(std::move(value), shape), in_shape(std::move(index), shape)};
  }

 private:
  Tensor self_;
  int64_t dim_;
  Tensor values_;
  Tensor indices_;
};

Tensor lower_middle(const Tensor& count) { return relu(count - 1).bitwise_right_shift(1); }

/// The median of all elements. Those that equal it share its gradient evenly.
Tensor overall_median(std::string_view op, const Tensor& self, bool skips_nan) {
  if (self.numel() == 0) {
    if (!self.is_floating_point()) {
      fail("{}: the shape {} has no elements, and {} has no NaN", op, self.sizes(), self.dtype());
    }
    return sum(self) + NAN;
  }
  const Tensor line = self.detach().flatten();
  Tensor middle = std::get<0>(skips_nan ? nanmedian(line, 0) : median(line, 0));
  if (!self.requires_grad()) {
    return middle;
  }
  return amax(where((self == middle) | (isnan(self) & isnan(middle)), self, -INFINITY));
}

Tensor quantiles(std::string_view op, const Tensor& self, const Tensor& given_q,
                 std::optional<int64_t> dim, bool keepdim, std::string_view interpolation,
                 bool skips_nan) {
  require_floating(op, self.dtype());
  if (self.numel() == 0 || given_q.dim() > 1) {
    fail("{}: cannot take quantiles of the shape {} from the shape {}", op, given_q.sizes(),
         self.sizes());
  }
  const bool blends = interpolation == "linear" || interpolation == "midpoint";
  if (!blends && interpolation != "lower" && interpolation != "higher" &&
      interpolation != "nearest") {
    fail("{}: the interpolation is '{}'; expected linear, lower, higher, midpoint or nearest", op,
         interpolation);
  }
  const Widened wide(self.dtype());
  const int64_t along = dim ? wrap_dim(op, *dim, self.dim()) : 0;
  const Tensor lines = dim ? with_a_dim(self).movedim(along, -1) : self.flatten();
  const Tensor sorted = std::get<0>(sort(wide(lines)));
  const Tensor q = with_a_dim(as_tensor(given_q, sorted));
  check_values((q >= 0) & (q <= 1), fmt::format("{}: q must be from 0 to 1", op));

  const int64_t last = sorted.size(-1) - 1;
  const Tensor numbers = sum(~isnan(sorted), -1, true);
  const Tensor top = relu(numbers - 1);
  const Tensor rank = skips_nan ? q * top : where(numbers <= last, last, q * last);
  // A long line's last rank may have rounded up.
  const auto at = [&](const Tensor& whole) {
    return sorted.gather(-1, minimum(whole.to(kInt64), skips_nan ? top : full_like(top, last)));
  };
  Tensor result;
  if (blends) {
    const Tensor share = interpolation == "linear" ? frac(rank) : full_like(rank, 0.5);
    result = lerp(at(floor(rank)), at(ceil(rank)), share);
  } else if (interpolation == "nearest") {
    result = at(round(rank));
  } else {
    result = at(interpolation == "lower" ? floor(rank) : ceil(rank));
  }

  Dims shape = dim ? Dims(self.sizes()) : Dims(keepdim ? self.dim() : 0, 1);
  if (dim && self.dim() > 0) {
    shape[along] = 1;
    if (!keepdim) {
      shape.erase(along);
    }
  }
  if (given_q.dim() == 1) {
    shape.insert(0, q.numel());
  }
  return wide.narrowed(result).movedim(-1, 0).reshape(shape);
}

}  // namespace

/// The k greatest or least elements along `dim`, and their positions. They are always sorted.
/// @op method out returns=values,indices
/// @sample [3,9] k=4
/// @sample [6,2] k=2 dim=0 largest=false
std::tuple<Tensor, Tensor> topk(const Tensor& self, int64_t k, int64_t dim /*= -1*/,
                                bool largest /*= true*/, bool sorted /*= true*/) {
  std::ignore = sorted;
  dim = wrap_dim("topk", dim, self.dim());
  const Tensor x = with_a_dim(self);
  if (k < 0 || k > x.size(dim)) {
    fail("topk: cannot take {} elements along dimension {} of the shape {}", k, dim, self.sizes());
  }
  Tensor indices = self.dim() == 0 ? zeros_like(self, kInt64)
                                   : argsort(x, dim, largest).narrow(dim, 0, k).clone();
  return {self.gather(dim, indices), indices};
}

/// The k-th least element along `dim`, counting from 1, and its position.
/// @op method out returns=values,indices
/// @sample [3,7] k=3
std::tuple<Tensor, Tensor> kthvalue(const Tensor& self, int64_t k, int64_t dim /*= -1*/,
                                    bool keepdim /*= false*/) {
  const SortedLines lines("kthvalue", self, dim);
  if (k < 1 || k > lines.length()) {
    fail("kthvalue: k is {}; expected 1 to {}", k, lines.length());
  }
  return lines.at(full({}, k - 1, self.device()), keepdim);
}

/// The middle element, or the lower of the two. NaN if any element is.
/// @op method
/// @sample [3,4]
Tensor median(const Tensor& self) { return overall_median("median", self, false); }

/// The median along `dim`, and its position.
/// @op method out returns=values,indices
/// @sample [3,6] dim=1
std::tuple<Tensor, Tensor> median(const Tensor& self, int64_t dim, bool keepdim /*= false*/) {
  const SortedLines lines("median", self, dim);
  const Tensor numbers = lines.numbers();
  return lines.at(where(numbers < lines.length(), numbers, lower_middle(numbers)), keepdim);
}

/// The median of the elements that are not NaN.
/// @op method
/// @sample [3,4]
Tensor nanmedian(const Tensor& self) { return overall_median("nanmedian", self, true); }

/// @op method out returns=values,indices
/// @sample [5,3] dim=0 keepdim=true
std::tuple<Tensor, Tensor> nanmedian(const Tensor& self, int64_t dim, bool keepdim /*= false*/) {
  const SortedLines lines("nanmedian", self, dim);
  return lines.at(lower_middle(lines.numbers()), keepdim);
}

/// The least of the most frequent values along `dim`, and its last position.
/// @op method out returns=values,indices
/// @sample [3,9]
std::tuple<Tensor, Tensor> mode(const Tensor& self, int64_t dim /*= -1*/,
                                bool keepdim /*= false*/) {
  const SortedLines lines("mode", self, dim);
  const Tensor rank = positions_along(lines.values(), lines.dim());
  const Tensor starts_run = lines.values() != lines.values().gather(lines.dim(), relu(rank - 1));
  const Tensor run_start = std::get<0>(cummax(where(starts_run, rank, 0), lines.dim()));
  return lines.at(argmax(rank - run_start, lines.dim(), true), keepdim);
}

/// The values below which the fractions `q` of the elements lie, along `dim` or overall. If `q` has
/// a dimension, that comes first in the result. NaN if any element is.
/// @op method out accuracy=normwise
/// @sample [3,6] [2]:index(2) dim=1
Tensor quantile(const Tensor& self, const Operand& q, std::optional<int64_t> dim /*= {}*/,
                bool keepdim /*= false*/, std::string_view interpolation /*= "linear"*/) {
  return quantiles("quantile", self, *q, dim, keepdim, interpolation, false);
}

/// The quantiles of the elements that are not NaN.
/// @op method out accuracy=normwise
/// @sample [3,6] [2]:index(2) dim=1
Tensor nanquantile(const Tensor& self, const Operand& q, std::optional<int64_t> dim /*= {}*/,
                   bool keepdim /*= false*/, std::string_view interpolation /*= "linear"*/) {
  return quantiles("nanquantile", self, *q, dim, keepdim, interpolation, true);
}

}  // namespace tenon
