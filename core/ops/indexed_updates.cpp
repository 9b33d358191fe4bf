// Reading and updating whole slices, or single elements, that an index or a mask names.
#include <limits>

#include "ops/integer_range.hpp"
#include "ops/positions.hpp"
#include "ops/value_check.hpp"

namespace tenon {
namespace {

/// The operands of a scatter that puts slice i of `given` at index[i] along a dimension.
struct Slices {
  Slices(std::string_view op, const Tensor& self, int64_t along, const Tensor& positions,
         const Tensor& given)
      : base(with_a_dim(self)), dim(wrap_dim(op, along, self.dim())), source(with_a_dim(given)) {
    if (positions.dim() > 1 || Dims(base.sizes()).with(dim, positions.numel()) != source.sizes()) {
      fail(
          "{}: an index of the shape {} and a source of the shape {} do not fit dimension {} of "
          "the shape {}",
          op, positions.sizes(), given.sizes(), dim, self.sizes());
    }
    index = spread_along(as_positions(op, positions), source.sizes(), dim);
  }

  Tensor base;
  int64_t dim;
  Tensor source;
  Tensor index;
};

Tensor with_slices(std::string_view op, const Tensor& self, int64_t dim, const Tensor& index,
                   const Tensor& source, int64_t combiner, Out out) {
  const Slices slices(op, self, dim, index, source);
  if (out) {
    check_range(as_positions(op, index), slices.base.sizes()[slices.dim]);
  }
  const bool direct = self.dim() != 0;
  Tensor result = scattered(slices.base, slices.dim, slices.index, slices.source,
                            combiner_for(self.dtype(), combiner), direct ? out : Out());
  return direct ? result : deliver(op, in_shape(std::move(result), {}), out);
}

/// The value that leaves any other as it is.
Scalar identity_of(int64_t combiner, const Tensor& like) {
  const DType dtype = like.dtype();
  if (combiner == TENON_COMBINE_SUM || combiner == TENON_COMBINE_PROD) {
    return combiner == TENON_COMBINE_PROD;
  }
  const bool lowest = combiner == TENON_COMBINE_MAX;
  if (is_floating_point(dtype)) {
    return (lowest ? -1 : 1) * std::numeric_limits<double>::infinity();
  }
  if (dtype == kBool || dtype == kUInt8) {
    return lowest ? 0 : UINT8_MAX;
  }
  const int64_t greatest = greatest_integer(dtype, like.device());
  return lowest ? ~greatest : greatest;
}

void expect_mask(std::string_view op, const Tensor& mask) {
  if (mask.dtype() != kBool) {
    fail<TypeError>("{}: the mask must be bool, not {}", op, mask.dtype());
  }
}

}  // namespace

int64_t detail::combiner_for(DType dtype, int64_t combiner) {
  if (dtype != kBool || combiner > TENON_COMBINE_PROD) {
    return combiner;
  }
  return combiner == TENON_COMBINE_SUM ? TENON_COMBINE_MAX : TENON_COMBINE_MIN;
}

Tensor detail::scatter_reduced(std::string_view op, const Tensor& base, int64_t dim,
                               const Tensor& index, const Tensor& source, std::string_view reduce,
                               bool include_self) {
  // In the order of TENON_COMBINE_*.
  constexpr std::array<std::string_view, 4> kNames = {"sum", "prod", "amax", "amin"};
  const bool is_mean = reduce == "mean";
  const int64_t named = std::ranges::find(kNames, is_mean ? "sum" : reduce) - kNames.begin();
  if (named == std::ssize(kNames)) {
    fail("{}: reduce is \"{}\"; expected sum, prod, mean, amax or amin", op, reduce);
  }
  if (source.dtype() != base.dtype() || (is_mean && base.dtype() == kBool)) {
    fail<TypeError>("{}: cannot take the {} of {} and {}", op, reduce, base.dtype(),
                    source.dtype());
  }
  const int64_t combiner = combiner_for(base.dtype(), named);
  const Widened wide(base.dtype());
  const Tensor start =
      include_self ? wide(base) : scatter(wide(base), dim, index, identity_of(combiner, base));
  const Tensor total = scattered(start, dim, index, wide(source), combiner);
  if (!is_mean) {
    return wide.narrowed(total);
  }
  const Tensor named_times = summed_at(base.sizes(), dim, index, ones_like(index));
  const Tensor count = include_self ? named_times + 1 : maximum(named_times, 1);
  return wide.narrowed(base.is_floating_point() ? total / count : floor_divide(total, count));
}

/// `self` with alpha times slice i of `source` added at index[i] along `dim`.
/// @op method in_place out accuracy=accumulated
/// @sample [3,4,2] [6]:index(4) [3,6,2] dim=1 alpha=2
Tensor index_add(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source,
                 Scalar alpha /*= 1*/, Out out) {
  if (equals(alpha, 1) || source.dtype() != self.dtype()) {
    return with_slices("index_add", self, dim, index, source, TENON_COMBINE_SUM, out);
  }
  const Widened wide(self.dtype());
  const Tensor scaled =
      wide(source) * full({}, alpha, source.options().dtype(widened(self.dtype())));
  if (!is_half(self.dtype())) {
    return index_add(self, dim, index, scaled, 1, out);
  }
  return deliver("index_add", wide.narrowed(index_add(wide(self), dim, index, scaled)), out);
}

/// `self` with slice i of `source` at index[i] along `dim`. Of equal indices the last wins.
/// @op method in_place out
/// @sample [5,3] [2]:index(5) [2,3] dim=0
Tensor index_copy(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source,
                  Out out) {
  return with_slices("index_copy", self, dim, index, source, TENON_COMBINE_REPLACE, out);
}

/// `self` with `value` in the slices along `dim` that `index` names. Negative ones wrap.
/// @op method in_place
/// @sample [3,5] [3]:index(5) [] dim=1
Tensor index_fill(const Tensor& self, int64_t dim, const Tensor& index, const Operand& value,
                  Out out) {
  if (value->dim() != 0) {
    fail("index_fill: the value must have no dimensions, not the shape {}", value->sizes());
  }
  dim = wrap_dim("index_fill", dim, self.dim());
  Dims shape = with_a_dim(self).sizes();
  const Tensor positions = wrapped(as_positions("index_fill", index), shape[dim]);
  const Tensor source = as_tensor(*value, self).expand(shape.with(dim, index.numel()));
  return with_slices("index_fill", self, dim, positions, source, TENON_COMBINE_REPLACE, out);
}

/// `self` with slice i of `source` combined into it at index[i] along `dim`, as in scatter_reduce.
/// @op method in_place out accuracy=accumulated
/// @sample [3,4] [6]:index(4) [3,6] dim=1 reduce=amin
/// @sample [4,3] [5]:index(4) [5,3] dim=0 reduce=mean include_self=false
Tensor index_reduce(const Tensor& self, int64_t dim, const Tensor& index, const Tensor& source,
                    std::string_view reduce, bool include_self /*= true*/) {
  const Slices slices("index_reduce", self, dim, index, source);
  return in_shape(scatter_reduced("index_reduce", slices.base, slices.dim, slices.index,
                                  slices.source, reduce, include_self),
                  self.sizes());
}

/// The elements at these row-major positions, in the index's shape. Negative ones wrap.
/// @op method out
/// @sample [3,4] [2,3]:index(12)
Tensor take(const Tensor& self, const Tensor& index) {
  const Tensor positions = wrapped(as_positions("take", index), self.numel());
  return in_shape(gather(self.flatten(), 0, positions.flatten()), index.sizes());
}

/// gather, with the other dimensions broadcast. Without `dim`, both are flattened.
/// @op method out
/// @sample [3,4] [1,6]:index(4) dim=1
/// @sample [3,4] [2,2]:index(12)
Tensor take_along_dim(const Tensor& self, const Tensor& indices,
                      std::optional<int64_t> dim /*= {}*/) {
  if (!dim) {
    return take(self, indices.flatten());
  }
  if (self.dim() != indices.dim()) {
    fail("take_along_dim: the shapes {} and {} differ in length", self.sizes(), indices.sizes());
  }
  const int64_t along = existing_dim("take_along_dim", self, *dim);
  const Dims shape =
      broadcast_shapes("take_along_dim", Dims(self.sizes()).with(along, 1), indices.sizes());
  const Tensor positions = wrapped(as_positions("take_along_dim", indices), self.sizes()[along]);
  return gather(self.expand(shape.with(along, -1)), along, positions.expand(shape));
}

/// `self` with `source` written, or added, at these row-major positions. Negative ones wrap.
/// @op method in_place accuracy=accumulated
/// @sample [3,4] [2,3]:index(12) [6] accumulate=true
/// @sample [3,4] [3]:index(12) [3]
Tensor put(const Tensor& self, const Tensor& index, const Tensor& source,
           bool accumulate /*= false*/) {
  if (index.numel() != source.numel()) {
    fail<IndexError>("put: an index of the shape {} cannot place a source of the shape {}",
                     index.sizes(), source.sizes());
  }
  const Tensor positions = wrapped(as_positions("put", index), self.numel()).flatten();
  return in_shape(with_slices("put", self.flatten(), 0, positions, source.flatten(),
                              accumulate ? TENON_COMBINE_SUM : TENON_COMBINE_REPLACE, {}),
                  self.sizes());
}

/// The elements where the mask is true, both broadcast. Waits for the current stream.
/// @op method out sized_by=mask
/// @sample [3,4] [4]:bool
Tensor masked_select(const Tensor& self, const Tensor& mask) {
  expect_mask("masked_select", mask);
  const Dims shape = broadcast_shapes("masked_select", self.sizes(), mask.sizes());
  return gather(self.expand(shape).flatten(), 0, nonzero_positions(mask.expand(shape)));
}

/// `self` with the elements of `source`, in turn, where the mask is true. Both are broadcast.
/// @op method in_place
/// @sample [3,4] [3,1]:bool [2,7]
Tensor masked_scatter(const Tensor& self, const Tensor& mask, const Tensor& source) {
  expect_mask("masked_scatter", mask);
  if (source.dtype() != self.dtype()) {
    fail<TypeError>("masked_scatter: cannot put {} among {}", source.dtype(), self.dtype());
  }
  const Dims shape = broadcast_shapes("masked_scatter", self.sizes(), mask.sizes());
  const Tensor so_far = cumsum(mask.expand(shape).flatten(), 0);
  check_values(so_far.slice(0, -1) <= source.numel(),
               "masked_scatter: the mask names more elements than the source has");
  const Tensor from_one = constant_pad_nd(source.flatten(), {1, 0});
  return where(mask, in_shape(gather(from_one, 0, so_far), shape), self);
}

}  // namespace tenon
