// Reductions. The op takes one dimension, and the functions build on it for several.
#include "dispatch/job.hpp"
#include "ops/forms.hpp"
#include "ops/scan.hpp"

namespace tenon {
namespace {

bool selects(int64_t combiner) {
  return combiner == TENON_COMBINE_MAX || combiner == TENON_COMBINE_MIN;
}

/// `v` times the derivative of each line's result by each of its elements, unless it is a sum.
Tensor weighted(const Point& at, const Tensor& v) {
  const int64_t dim = at.integer(0);
  const Tensor x = Widened(v.dtype())(at.in(0));
  if (at.integer(1) == TENON_COMBINE_PROD) {
    // Without a division, so that zeros need no care.
    return v * products_before(x, dim) * reversed(products_before(reversed(x, dim), dim), dim);
  }
  const Tensor chosen = (x == at.result()) | isnan(x);
  return where(chosen, v / chosen.sum(dim, true, x.dtype()), 0);
}

const Op reduce_op({
    .signature = "reduce(x; dim: int, combiner: combiner) -> out",
    .id = 33,
    .doc = "Combines each line along `dim`, in any order. The output has x's shape, with size 1 at "
           "`dim`. The combiner is SUM, PROD, MAX or MIN, and for bool only MAX or MIN. These two "
           "give NaN if any element is. A result of zero may have either sign.",
    .family = Family::along_dim,
    .accuracy = Accuracy::accumulated,
    .shape =
        [](const Call& call, Inferred& result) {
          const int64_t dim = checked_dim(call);
          check_combiner(call, result.dtype, TENON_COMBINE_MIN);
          if (selects(call.integer(1)) && call.in(0).sizes()[dim] == 0) {
            fail<IndexError>("{}: dimension {} of the shape {} is empty, and so has none",
                             kCombinerNames[call.integer(1)], dim, call.in(0).sizes());
          }
          result.shapes[0] = call.in(0).sizes();
          result.shapes[0][dim] = 1;
        },
    .when_empty =
        [](const Call& call) {
          fill_with(call.out(), call.integer(1) == TENON_COMBINE_PROD ? 1 : 0);
        },
    .derivatives = {{{
        .reads = reads::in0 | reads::result,
        .vjp =
            [](const Point& at, const Tensor& v) {
              return at.integer(1) == TENON_COMBINE_SUM ? v.expand(at.input_shape())
                                                        : weighted(at, v);
            },
        .jvp =
            [](const Point& at, const Tensor& v) {
              return sum(at.integer(1) == TENON_COMBINE_SUM ? v : weighted(at, v), at.integer(0),
                         true);
            },
    }}},
    .reads_at_most = reads_of_combiner,
    .samples = "[5,7] dim=1 combiner=sum\n"
               "[6,3,4] dim=0 combiner=sum\n"
               "[2,9,5] dim=1 combiner=max\n"
               "[3,11] dim=1 combiner=min\n"
               "[3,5] dim=1 combiner=prod\n"
               "[4,3] dim=0 combiner=prod\n"
               "[3,0] dim=1 combiner=sum\n"
               "[3,0] dim=1 combiner=prod",
});

/// The dimensions to reduce, as bits. No dimensions stands for all of them.
uint32_t reduced_dims(std::string_view op, const Tensor& x, IntArrayRef dims) {
  return (dims.empty() ? UINT32_MAX : dim_mask(op, dims, x.dim())) & ((1U << x.dim()) - 1);
}

bool has(uint32_t dims, int64_t dim) { return (dims >> dim & 1) != 0; }

/// A view of x in which neighbouring reduced dimensions are one, where the strides allow that.
/// Updates `dims`.
Tensor with_runs_merged(const Tensor& x, uint32_t& dims) {
  Dims shape;
  uint32_t merged_dims = 0;
  int64_t last_stride = 0;
  for (int64_t d = 0; d < x.dim(); ++d) {
    const int64_t size = x.sizes()[d];
    const bool continues = d > 0 && has(dims, d) && has(dims, d - 1);
    if (continues && (size == 1 || shape.back() == 1 || last_stride == x.strides()[d] * size)) {
      shape.back() *= size;
    } else {
      merged_dims |= has(dims, d) ? 1U << shape.size() : 0;
      shape.push_back(size);
    }
    last_stride = size == 1 ? last_stride : x.strides()[d];
  }
  dims = merged_dims;
  return shape == x.sizes() ? x : x.view(shape);
}

/// x with the reduced dimensions last, as one.
Tensor with_one_run(const Tensor& x, uint32_t dims) {
  Dims order = first_dims(x.dim());
  std::ranges::stable_partition(order, [&](int64_t dim) { return !has(dims, dim); });
  return x.permute(order).flatten(x.dim() - std::popcount(dims));
}

/// The result's elements in order, in some shape.
Tensor reduce_all_of(const Tensor& input, uint32_t dims, int64_t combiner) {
  if (std::has_single_bit(dims)) {
    return call(reduce_op, {input}, {std::countr_zero(dims), combiner});
  }
  if (dims == 0) {
    if (selects(combiner)) {
      refuse_complex(kCombinerNames[combiner], input.dtype());
    }
    return input.clone();
  }
  const bool whole = std::popcount(dims) == input.dim() && !input.is_contiguous();
  Tensor x = with_runs_merged(
      whole ? input.permute(memory_order(input.sizes(), input.strides())) : input, dims);
  if (!std::has_single_bit(dims) && selects(combiner) && x.requires_grad()) {
    // Ties share the gradient evenly only if they meet in one step.
    x = with_one_run(x, dims);
    dims = 1U << (x.dim() - 1);
  }
  if (!std::has_single_bit(dims) && !selects(combiner)) {
    x = x.to(widened(x.dtype()));
  }
  for (int64_t d = x.dim(); d-- > 0;) {
    if (has(dims, d)) {
      x = call(reduce_op, {x}, {d, combiner});
    }
  }
  return x.dtype() == input.dtype() ? std::move(x) : x.to(input.dtype());
}

Tensor reduce(std::string_view op, const Tensor& x, IntArrayRef dim, bool keepdim,
              int64_t combiner) {
  const uint32_t dims = reduced_dims(op, x, dim);
  Dims shape;
  for (int64_t d = 0; d < x.dim(); ++d) {
    if (keepdim || !has(dims, d)) {
      shape.push_back(has(dims, d) ? 1 : x.sizes()[d]);
    }
  }
  return in_shape(reduce_all_of(x, dims, combiner), shape);
}

/// A sum or a product, in the dtype that PyTorch would choose.
Tensor accumulate(std::string_view op, const Tensor& x, IntArrayRef dim, bool keepdim,
                  std::optional<DType> dtype, int64_t combiner, Out out) {
  const DType wanted = accumulation_dtype(x, out && !dtype ? out.tensor->dtype() : dtype);
  if (wanted == kBool) {
    return combiner == TENON_COMBINE_SUM ? any(x, dim, keepdim).to(kBool)
                                         : all(x, dim, keepdim).to(kBool);
  }
  return wanted == x.dtype() ? reduce(op, x, dim, keepdim, combiner)
                             : reduce(op, x.to(wanted), dim, keepdim, combiner);
}

Tensor logical(std::string_view op, const Tensor& x, IntArrayRef dim, bool keepdim, bool every) {
  const Tensor truth = x.to(kBool);
  // MAX and MIN refuse an empty line, where these have an answer.
  const Tensor result =
      x.numel() == 0
          ? reduce(op, x.to(kInt64), dim, keepdim, every ? TENON_COMBINE_PROD : TENON_COMBINE_SUM)
          : reduce(op, truth, dim, keepdim, every ? TENON_COMBINE_MIN : TENON_COMBINE_MAX);
  return result.to(x.dtype() == kUInt8 ? kUInt8 : kBool);
}

}  // namespace

void detail::check_combiner(const Call& call, DType dtype, int64_t last_allowed) {
  const int64_t combiner = call.integer(1);
  if (combiner < 0 || combiner > last_allowed) {
    fail("{} has no combiner {}", call.op.name, combiner);
  }
  if (dtype == kBool && combiner <= TENON_COMBINE_PROD) {
    fail<TypeError>("{} has no {} of bool", call.op.name, kCombinerNames[combiner]);
  }
}

/// The sum over `dim`, or over all dimensions. Integers and bool give int64.
/// @op method out accuracy=accumulated autocast=float32 sparse
/// @sample [4,5]
/// @sample [3,4,2,5] dim=(0,2,3)
/// @sample [3,4] dim=(-1) keepdim=true
/// @sample []
/// @sample [0,3] dim=(0)
Tensor sum(const Tensor& self, IntArrayRef dim /*= {}*/, bool keepdim /*= false*/,
           std::optional<DType> dtype /*= {}*/, Out out) {
  if (any_sparse(self)) [[unlikely]] {
    return sparse_summed(self, dim, keepdim, dtype, out);
  }
  return deliver("sum", accumulate("sum", self, dim, keepdim, dtype, TENON_COMBINE_SUM, out), out);
}

/// @op method sparse
Tensor sum(const Tensor& self, DType dtype) { return sum(self, {}, false, dtype); }

/// The product over `dim`, or over all dimensions. Integers and bool give int64.
/// @op method out accuracy=accumulated autocast=float32
/// @sample [2,3]
/// @sample [3,4] dim=(0)
Tensor prod(const Tensor& self, IntArrayRef dim /*= {}*/, bool keepdim /*= false*/,
            std::optional<DType> dtype /*= {}*/, Out out) {
  const Tensor x = kept_from(out, self);
  return deliver("prod", accumulate("prod", x, dim, keepdim, dtype, TENON_COMBINE_PROD, out), out);
}

/// @op method out accuracy=accumulated
/// @sample [4,5]
/// @sample [3,4,5] dim=(0,2) keepdim=true
Tensor mean(const Tensor& self, IntArrayRef dim /*= {}*/, bool keepdim /*= false*/,
            std::optional<DType> dtype /*= {}*/) {
  const Widened wide(dtype.value_or(self.dtype()));
  if (!is_continuous(wide.dtype())) {
    fail<TypeError>("mean does not take {}; pass a floating-point dtype", wide.dtype());
  }
  const Tensor total = reduce("mean", wide(self), dim, keepdim, TENON_COMBINE_SUM);
  return wide.narrowed(total / (self.numel() / std::max<int64_t>(total.numel(), 1)));
}

/// The greatest value over `dim`, or over all dimensions. Ties share the gradient evenly.
/// @op method out
/// @sample [3,4,5] dim=(0,2)
Tensor amax(const Tensor& self, IntArrayRef dim /*= {}*/, bool keepdim /*= false*/) {
  return reduce("amax", self, dim, keepdim, TENON_COMBINE_MAX);
}

/// @op method out
/// @sample [3,4,5] dim=(1) keepdim=true
Tensor amin(const Tensor& self, IntArrayRef dim /*= {}*/, bool keepdim /*= false*/) {
  return reduce("amin", self, dim, keepdim, TENON_COMBINE_MIN);
}

/// @op method out
Tensor max(const Tensor& self) { return amax(self); }

/// @op method out
Tensor min(const Tensor& self) { return amin(self); }

/// Whether any element is not zero.
/// @op method out
/// @sample [3,4]:small dim=(1)
/// @sample [2,0] dim=(1)
Tensor any(const Tensor& self, IntArrayRef dim /*= {}*/, bool keepdim /*= false*/) {
  return logical("any", self, dim, keepdim, false);
}

/// Whether no element is zero.
/// @op method out
/// @sample [3,4]:small dim=(1)
/// @sample [2,0]
Tensor all(const Tensor& self, IntArrayRef dim /*= {}*/, bool keepdim /*= false*/) {
  return logical("all", self, dim, keepdim, true);
}

/// Sums over the dimensions in which `size` would be broadcast to the tensor's shape.
/// @op method_only accuracy=accumulated
/// @sample [2,3,4] size=(3,1)
Tensor sum_to_size(const Tensor& self, IntArrayRef size) {
  if (broadcast_shapes("sum_to_size", size, self.sizes()) != self.sizes()) {
    fail("sum_to_size: {} does not broadcast to {}", size, self.sizes());
  }
  const int64_t added = self.dim() - std::ssize(size);
  uint32_t dims = 0;
  for (int64_t d = 0; d < self.dim(); ++d) {
    dims |= self.sizes()[d] != (d < added ? 1 : size[d - added]) ? 1U << d : 0;
  }
  if (dims == 0) {
    return self.view(size);
  }
  const Tensor x = self.to(accumulation_dtype(self, {}));
  return in_shape(reduce_all_of(x, dims, TENON_COMBINE_SUM), size);
}

}  // namespace tenon
