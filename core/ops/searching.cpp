// Finding values among others, and counting them into bins.
#include <bit>
#include <cmath>

#include "ops/formula.hpp"

namespace tenon {
namespace {

/// All values bisect their line at once. Both have one dtype, and agree but for the last dimension.
Tensor insertion_points(const Tensor& lines, const Tensor& values, bool right) {
  const int64_t length = lines.size(-1);
  Tensor low = zeros(values.sizes(), values.options().dtype(kInt64));
  Tensor high = low + length;
  for (auto steps = std::bit_width(static_cast<uint64_t>(length)); steps > 0; --steps) {
    const Tensor middle = (low + high).bitwise_right_shift(1);
    const Tensor probe = lines.gather(-1, minimum(middle, length - 1));
    const Tensor goes_left = right ? probe > values : probe >= values;
    low = where(goes_left, low, minimum(middle + 1, high));
    high = where(goes_left, middle, high);
  }
  return low;
}

/// How many of `bins`, each below `count`, name each bin.
Tensor occurrences(const Tensor& bins, int64_t count) {
  return summed_at({count}, 0, bins, ones({}, bins.options()).expand_as(bins));
}

}  // namespace

/// Where each value would go in the last dimension of a sorted sequence: before its equals, or
/// after them if `right` or `side` says so. `sorter` is the argsort of an unsorted sequence.
/// @op out
/// @sample [3,1] [3,5] -
/// @sample [9] [2,4] - right=true
Tensor searchsorted(const Tensor& sorted_sequence, const Operand& self, bool out_int32 /*= false*/,
                    bool right /*= false*/, std::optional<std::string_view> side /*= {}*/,
                    const Tensor& sorter /*= {}*/) {
  if (side && *side != "right" && (*side != "left" || right)) {
    fail("searchsorted: the side is '{}'; expected 'right', or 'left' without `right`", *side);
  }
  const IntArrayRef shape = sorted_sequence.sizes();
  const size_t batch = shape.size() - 1;
  if (shape.empty() || (batch > 0 && (self->sizes().size() != shape.size() ||
                                      self->sizes().slice(0, batch) != shape.slice(0, batch)))) {
    fail("searchsorted: cannot look for values of the shape {} in sequences of the shape {}",
         self->sizes(), shape);
  }
  if (sorter.defined() && sorter.sizes() != shape) {
    fail("searchsorted: the sorter has the shape {}, and the sequence {}", sorter.sizes(), shape);
  }
  const WithoutLayers unrecorded(kAutogradLayer);
  const Tensor lines = (sorter.defined() ? sorted_sequence.gather(-1, sorter) : sorted_sequence)
                           .to(result_type({sorted_sequence, self}));
  const Tensor values = as_tensor(*self, lines);
  Tensor points =
      insertion_points(lines, batch == 0 ? values.flatten() : values, right || side == "right");
  return in_shape(std::move(points), values.sizes()).to(out_int32 ? kInt32 : kInt64);
}

/// The bucket of each value, among ascending boundaries.
/// @op out
Tensor bucketize(const Operand& self, const Tensor& boundaries, bool out_int32 /*= false*/,
                 bool right /*= false*/) {
  if (boundaries.dim() != 1) {
    fail("bucketize: the boundaries have the shape {}; expected one dimension", boundaries.sizes());
  }
  return searchsorted(boundaries, self, out_int32, right);
}

/// Whether each element is among `test_elements`; with `invert`, whether it is not.
/// @op out
/// @sample [3,4]:small [5]:small
Tensor isin(const Operand& elements, const Operand& test_elements, bool assume_unique /*= false*/,
            bool invert /*= false*/) {
  std::ignore = assume_unique;
  const WithoutLayers unrecorded(kAutogradLayer);
  if (is_number(*test_elements)) {
    return invert ? elements != test_elements : elements == test_elements;
  }
  const Tensor pool = test_elements->flatten().to(result_type({elements, test_elements}));
  const Tensor values = as_tensor(*elements, pool);
  if (pool.numel() == 0) {
    return full_like(values, invert, kBool);
  }
  const Tensor sorted = std::get<0>(sort(pool));
  // NaN sorts last, and must not turn the search away from the numbers before it.
  const Tensor ordered = pool.is_floating_point() ? where(isnan(sorted), INFINITY, sorted) : sorted;
  const Tensor points = insertion_points(ordered, values.flatten(), false);
  const Tensor nearest = sorted.gather(0, minimum(points, pool.numel() - 1)).view(values.sizes());
  return invert ? nearest != values : nearest == values;
}

/// How often each integer from 0 up occurs, or the sum of its weights: float32 for float32 weights,
/// and otherwise float64. Waits for the current stream.
/// @op method sized_by=self
/// @sample [12]:index(5) -
Tensor bincount(const Tensor& self, const Tensor& weights /*= {}*/, int64_t minlength /*= 0*/) {
  if (!contains(dtypes::integer, self.dtype())) {
    fail<TypeError>("bincount does not take {}; it takes integers", self.dtype());
  }
  if (self.dim() != 1 || (weights.defined() && weights.sizes() != self.sizes())) {
    fail("bincount: the shape is {}; expected one dimension, and as many weights", self.sizes());
  }
  const Tensor bins = self.to(kInt64);
  if (minlength < 0 || (self.numel() > 0 && amin(bins).item<int64_t>() < 0)) {
    fail("bincount: neither the values nor minlength can be negative");
  }
  if (self.numel() == 0) {
    return zeros({minlength}, bins.options());
  }
  const auto last = amax(bins).item<int64_t>();
  if (last == INT64_MAX) {
    fail("bincount: the value {} needs too many bins", last);
  }
  const int64_t count = std::max(last + 1, minlength);
  if (!weights.defined()) {
    return occurrences(bins, count);
  }
  return summed_at({count}, 0, bins, weights.to(weights.dtype() == kFloat32 ? kFloat32 : kFloat64));
}

/// How many elements fall in each of `bins` equal parts of the range from `min` to `max`. If those
/// are equal, the range is that of the elements, and this waits for the current stream.
/// @op method out
/// @sample [4,9] bins=4 min=-2 max=2
Tensor histc(const Tensor& self, int64_t bins /*= 100*/, Scalar min /*= 0*/, Scalar max /*= 0*/) {
  require_floating("histc", self.dtype());
  const Tensor x = Widened(self.dtype())(self.detach()).flatten();
  auto low = min.to<double>();
  auto high = max.to<double>();
  if (low == high && x.numel() > 0) {
    low = amin(x).item<double>();
    high = amax(x).item<double>();
  }
  if (low == high) {
    low -= 1;
    high += 1;
  }
  if (bins < 1 || !(low < high) || !std::isfinite(low) || !std::isfinite(high)) {
    fail("histc: cannot make {} bins from {} to {}", bins, low, high);
  }
  const Tensor inside = (x >= low) & (x <= high);
  const Tensor bin = where(inside, (x - low) * bins / (high - low), 0).to(kInt64);
  return summed_at({bins}, 0, minimum(bin, bins - 1), inside.to(kInt64)).to(self.dtype());
}

}  // namespace tenon
