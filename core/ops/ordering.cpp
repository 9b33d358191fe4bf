// Sorting, and the positions of extremes. NaN is the greatest value, and -0 equals 0.
#include "ops/define.hpp"

namespace tenon {
namespace {

const Op argmax_op({
    .signature = "argmax(x; dim: int) -> out: int64",
    .id = 36,
    .doc = "The position of the first greatest element of each line along `dim`. NaN is greatest. "
           "The output has x's shape, with size 1 at `dim`.",
    .family = Family::along_dim,
    .shape =
        [](const Call& call, Inferred& result) {
          const int64_t dim = checked_dim(call);
          if (call.in(0).sizes()[dim] == 0) {
            fail<IndexError>("argmax: dimension {} of the shape {} is empty", dim,
                             call.in(0).sizes());
          }
          result.shapes[0] = Dims(call.in(0).sizes()).with(dim, 1);
        },
    .samples = "[4,9] dim=1\n[7,2,3] dim=0\n[3,20]:small dim=1",
});

const Op sort_op({
    .signature = "sort(x; dim: int, descending: bool) -> values, indices: int64",
    .id = 38,
    .doc = "Sorts each line along `dim`, and gives the position that each value came from. Equal "
           "values keep their order in both directions. NaN is greatest, and -0 equals 0.",
    .family = Family::along_dim,
    .shape =
        [](const Call& call, Inferred& result) {
          checked_dim(call);
          result.shapes[0] = result.shapes[1] = call.in(0).sizes();
        },
    .derivatives = {{{
        .reads = reads::out1,
        .vjp = [](const Point& at,
                  const Tensor& v) { return summed_at(v.sizes(), at.integer(0), at.out(1), v); },
        .jvp = [](const Point& at, const Tensor& v) { return v.gather(at.integer(0), at.out(1)); },
    }}},
    .samples = "[3,9] dim=1 descending=false\n"
               "[6,2,3] dim=0 descending=true\n"
               "[2,40]:small dim=1 descending=true\n"
               "[2,40]:small dim=1 descending=false",
});

/// Values in the opposite order, with NaN still NaN.
Tensor mirrored(const Tensor& x) { return is_continuous(x.dtype()) ? -x.detach() : ~x; }

/// A reduction's result without its `dim`, unless that is to be kept.
Tensor reduced(Tensor kept, const Tensor& self, int64_t dim, bool keepdim) {
  Dims shape = kept.sizes();
  if (!keepdim || self.dim() == 0) {
    shape.erase(dim);
  }
  return in_shape(std::move(kept), shape);
}

std::tuple<Tensor, Tensor> extreme(std::string_view op, const Tensor& self, const Tensor& keys,
                                   int64_t dim, bool keepdim) {
  dim = wrap_dim(op, dim, self.dim());
  Tensor indices = call(argmax_op, {with_a_dim(keys)}, {dim});
  Tensor values = reduced(with_a_dim(self).gather(dim, indices), self, dim, keepdim);
  return {std::move(values), reduced(std::move(indices), self, dim, keepdim)};
}

}  // namespace

/// The position of the first greatest element along `dim`, or in the flattened tensor.
/// @op method out
/// @sample [3,5]
/// @sample [3,5] dim=0 keepdim=true
Tensor argmax(const Tensor& self, std::optional<int64_t> dim /*= {}*/, bool keepdim /*= false*/) {
  if (!dim) {
    return in_shape(call(argmax_op, {self.flatten()}, {0}), Dims(keepdim ? self.dim() : 0, 1));
  }
  const int64_t along = wrap_dim("argmax", *dim, self.dim());
  return reduced(call(argmax_op, {with_a_dim(self)}, {along}), self, along, keepdim);
}

/// @op method out
/// @sample [3,5] dim=1
Tensor argmin(const Tensor& self, std::optional<int64_t> dim /*= {}*/, bool keepdim /*= false*/) {
  return argmax(mirrored(self), dim, keepdim);
}

/// The greatest values along `dim`, and their positions.
/// @op method out returns=values,indices
/// @sample [3,5] dim=1
std::tuple<Tensor, Tensor> max(const Tensor& self, int64_t dim, bool keepdim /*= false*/) {
  return extreme("max", self, self, dim, keepdim);
}

/// @op method out returns=values,indices
/// @sample [3,5] dim=0 keepdim=true
std::tuple<Tensor, Tensor> min(const Tensor& self, int64_t dim, bool keepdim /*= false*/) {
  return extreme("min", self, mirrored(self), dim, keepdim);
}

/// The sorted values, and the positions that they came from. It is always stable.
/// @op method out returns=values,indices
std::tuple<Tensor, Tensor> sort(const Tensor& self, int64_t dim /*= -1*/,
                                bool descending /*= false*/, std::optional<bool> stable /*= {}*/) {
  std::ignore = stable;
  Results sorted =
      call_for_all(sort_op, {with_a_dim(self)}, {wrap_dim("sort", dim, self.dim()), descending});
  return {in_shape(std::move(sorted[0]), self.sizes()),
          in_shape(std::move(sorted[1]), self.sizes())};
}

/// @op method
Tensor argsort(const Tensor& self, int64_t dim /*= -1*/, bool descending /*= false*/,
               bool stable /*= false*/) {
  return std::get<1>(sort(self.detach(), dim, descending, stable));
}

/// The values, sorted along the first dimension.
/// @op method out
Tensor msort(const Tensor& self) { return std::get<0>(sort(self, 0)); }

}  // namespace tenon
