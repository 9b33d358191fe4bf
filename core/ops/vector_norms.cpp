// Norms and distances. None overflows or underflows in its powers.
#include <cmath>
#include <numbers>

#include "ops/forms.hpp"
#include "ops/layers.hpp"

namespace tenon {
namespace {

/// What to divide x by so that its p-th powers stay in range: about its dominant magnitude.
Tensor scale_of(const Tensor& x, double p, IntArrayRef dim) {
  const Tensor size = abs(x.detach());
  const Tensor dominant = p > 0 ? amax(size, dim, true) : amin(size, dim, true);
  const Tensor scale = where((dominant > 0) & (dominant < INFINITY), dominant, 1);
  // Dividing by a power of two rounds nothing.
  return p == 2 ? minimum(pow(2, floor(log(scale) / std::numbers::ln2)), scale) : scale;
}

/// Of float32, float64 or complex. Where it has a corner at 0, its gradient there is 0.
Tensor p_norm(const Tensor& x, double p, IntArrayRef dim, bool keepdim) {
  if (x.is_complex()) {
    return p_norm(abs(x), p, dim, keepdim);
  }
  if (std::isinf(p)) {
    return p > 0 ? amax(abs(x), dim, keepdim) : amin(abs(x), dim, keepdim);
  }
  if (p == 0) {
    return sum(where(isnan(x), 1, abs(sign(x))), dim, keepdim);
  }
  if (p == 1 || x.numel() == 0) {
    return sum(abs(x), dim, keepdim);
  }
  const Tensor scale = scale_of(x, p, dim);
  Tensor root;
  if (p == 2) {
    root = root_flat_at_zero(sum(square(x / scale), dim, keepdim));
  } else {
    const Tensor ratio = abs(x) / scale;
    const Tensor zero = ratio == 0;
    const Tensor powers = where(zero, p > 0 ? 0 : INFINITY, pow(where(zero, 1, ratio), p));
    const Tensor total = sum(powers, dim, keepdim);
    root = where(total == 0, p > 0 ? 0 : INFINITY, pow(where(total == 0, 1, total), 1 / p));
  }
  return root * scale.reshape(root.sizes());
}

/// The dtype in which a norm is taken.
Widened norm_dtype(std::string_view op, const Tensor& x, std::optional<DType> dtype) {
  require_continuous(op, x.dtype());
  if (dtype && promote_types(x.dtype(), *dtype) != *dtype) {
    fail<TypeError>("{}: the dtype {} cannot hold the input, which is {}", op, *dtype, x.dtype());
  }
  return Widened(dtype.value_or(x.dtype()));
}

/// A matrix norm's two dimensions.
Dims matrix_dims(const Tensor& x, IntArrayRef dim) {
  if (x.dim() < 2 || (dim.empty() ? x.dim() : std::ssize(dim)) != 2) {
    fail("a matrix norm needs two dimensions, not {} of the shape {}", dim, x.sizes());
  }
  dim_mask("matrix_norm", dim, x.dim());
  return dim.empty() ? Dims{0, 1}
                     : Dims{wrap_dim("matrix_norm", dim[0], x.dim()),
                            wrap_dim("matrix_norm", dim[1], x.dim())};
}

/// Whether the order is "nuc" and not "fro".
bool is_nuclear(std::string_view op, std::string_view order) {
  if (order != "fro" && order != "nuc") {
    fail(R"({}: the order is "{}"; expected "fro", "nuc" or a number)", op, order);
  }
  return order == "nuc";
}

/// The singular values of the matrices in `dims`, along the first of those. The second has size 1.
Tensor singular_values_in(const Tensor& x, IntArrayRef dims) {
  return linalg_svdvals(x.movedim(dims, {-2, -1})).unsqueeze(-1).movedim({-2, -1}, dims);
}

void check_distance_order(std::string_view op, double p) {
  if (!(p >= 0)) {
    fail("{}: p is {}; expected 0 or more", op, p);
  }
}

}  // namespace

/// sum(|self|^ord)^(1 / ord) over `dim`, or over all dimensions. An `ord` of 0 counts the elements
/// that are not zero, and an infinite one gives the greatest or least magnitude.
/// @op functional out accuracy=normwise autocast=float32
/// @sample [4,5]
/// @sample [3,4,5]:nonzero ord=3 dim=(0,2) keepdim=true
/// @sample [3,4]:nonzero ord=1 dim=(1)
Tensor linalg_vector_norm(const Tensor& self, Scalar ord /*= 2*/, IntArrayRef dim /*= {}*/,
                          bool keepdim /*= false*/, std::optional<DType> dtype /*= {}*/, Out out) {
  const Widened wide = norm_dtype("vector_norm", self, dtype);
  dim_mask("vector_norm", dim, self.dim());
  const auto p = ord.to<double>();
  const auto is_empty = [&](int64_t d) { return self.size(d) == 0; };
  if (self.numel() == 0 && (p < 0 || p == INFINITY) &&
      (dim.empty() || std::ranges::any_of(dim, is_empty))) {
    fail("vector_norm: the shape {} has no elements to take the {}-norm of", self.sizes(), p);
  }
  const Tensor x = wide(kept_from(out, self));
  return deliver("vector_norm", p_norm(x, p, dim, keepdim).to(real_of(wide.dtype())), out);
}

/// linalg_vector_norm, by default of order 2.
/// @op method out
Tensor norm(const Tensor& self, std::optional<Scalar> p /*= {}*/, IntArrayRef dim /*= {}*/,
            bool keepdim /*= false*/, std::optional<DType> dtype /*= {}*/) {
  return linalg_vector_norm(dtype ? self.to(*dtype) : self, p.value_or(2), dim, keepdim);
}

/// For "fro", the norm of order 2. For "nuc", linalg_matrix_norm.
/// @op method out
Tensor norm(const Tensor& self, std::string_view p, IntArrayRef dim /*= {}*/,
            bool keepdim /*= false*/, std::optional<DType> dtype /*= {}*/) {
  return is_nuclear("norm", p) ? linalg_matrix_norm(self, p, dim, keepdim, dtype)
                               : norm(self, 2, dim, keepdim, dtype);
}

/// For `ord` 1 or -1, the greatest or least sum of a column's magnitudes; for an infinity, a row's;
/// and for 2 or -2, the greatest or least singular value.
/// @op functional out accuracy=accumulated autocast=float32
/// @sample [2,3,4]:nonzero ord=1 dim=(1,2)
Tensor linalg_matrix_norm(const Tensor& self, Scalar ord, IntArrayRef dim, bool keepdim /*= false*/,
                          std::optional<DType> dtype /*= {}*/, Out out) {
  const Widened wide = norm_dtype("matrix_norm", self, dtype);
  const Dims dims = matrix_dims(self, dim);
  const auto p = ord.to<double>();
  if (std::abs(p) != 1 && std::abs(p) != 2 && !std::isinf(p)) {
    fail("matrix_norm: the order is {}; expected 1, 2 or infinity, with either sign", p);
  }
  const Tensor x = wide(kept_from(out, self));
  const Tensor sizes = std::abs(p) == 2 ? singular_values_in(x, dims)
                                        : sum(abs(x), dims[std::isinf(p) ? 1 : 0], true);
  const Tensor result = p < 0                ? amin(sizes, dims, keepdim)
                        : sizes.numel() == 0 ? sum(sizes, dims, keepdim)
                                             : amax(sizes, dims, keepdim);
  return deliver("matrix_norm", result.to(real_of(wide.dtype())), out);
}

/// For "fro", the root of the sum of the squares. For "nuc", the sum of the singular values.
/// @op functional out accuracy=normwise autocast=float32
/// @sample [2,3,4] ord=fro dim=(2,0)
Tensor linalg_matrix_norm(const Tensor& self, std::string_view ord, IntArrayRef dim,
                          bool keepdim /*= false*/, std::optional<DType> dtype /*= {}*/, Out out) {
  const Dims dims = matrix_dims(self, dim);
  if (!is_nuclear("matrix_norm", ord)) {
    return linalg_vector_norm(self, 2, dims, keepdim, dtype, out);
  }
  const Widened wide = norm_dtype("matrix_norm", self, dtype);
  const Tensor total = sum(singular_values_in(wide(self), dims), dims, keepdim);
  return deliver("matrix_norm", wide.narrowed(total), out);
}

/// The p-norm of self - other.
/// @op method accuracy=normwise autocast=float32
/// @sample [3,4]:positive [4]:negative
Tensor dist(const Tensor& self, const Tensor& other, Scalar p /*= 2*/, Out out) {
  const Widened wide({self, other});
  require_continuous("dist", wide.dtype());
  const Tensor distance = linalg_vector_norm(wide(self) - wide(other), p);
  return deliver("dist", distance.to(real_of(wide.dtype())), out);
}

/// Scales down each slice along `dim` whose p-norm is above `maxnorm`, to that norm.
/// @op method in_place out accuracy=normwise autocast=float32
/// @sample [3,4,2] p=2 dim=1 maxnorm=1.5
Tensor renorm(const Tensor& self, Scalar p, int64_t dim, Scalar maxnorm, Out out) {
  require_floating("renorm", self.dtype());
  if (self.dim() < 2 || !(p.to<double>() > 0) || !(maxnorm.to<double>() >= 0)) {
    fail("renorm: expected two dimensions or more, p > 0 and maxnorm >= 0, not {}, {} and {}",
         self.sizes(), p.to<double>(), maxnorm.to<double>());
  }
  Dims others = first_dims(self.dim());
  others.erase(wrap_dim("renorm", dim, self.dim()));
  const Widened wide(self.dtype());
  const Tensor x = wide(kept_from(out, self));
  const Tensor norms = p_norm(x, p.to<double>(), others, true);
  const Tensor factors = where(norms > maxnorm, maxnorm / (norms + 1e-7), 1);
  return deliver("renorm", wide.narrowed(x * factors), out);
}

/// The p-norm of the difference of each row of x1 and each row of x2. Every `compute_mode` takes
/// the differences themselves, which do not cancel as a matrix product would.
/// @op accuracy=normwise autocast=float32
/// @sample [2,3,4] [5,4]
Tensor cdist(const Tensor& x1, const Tensor& x2, double p /*= 2*/,
             std::string_view compute_mode /*= "use_mm_for_euclid_dist_if_necessary"*/, Out out) {
  if (x1.dim() < 2 || x2.dim() < 2 || x1.size(-1) != x2.size(-1)) {
    fail("cdist: the shapes {} and {} are not matrices with rows of one length", x1.sizes(),
         x2.sizes());
  }
  if (compute_mode != "use_mm_for_euclid_dist_if_necessary" &&
      compute_mode != "use_mm_for_euclid_dist" && compute_mode != "donot_use_mm_for_euclid_dist") {
    fail("cdist has no compute_mode '{}'", compute_mode);
  }
  check_distance_order("cdist", p);
  const Widened wide({x1, x2});
  require_floating("cdist", wide.dtype());
  const Tensor rows = wide(x1).unsqueeze(-2);
  const Tensor columns = wide(x2).unsqueeze(-3);
  const int64_t differences = product(broadcast_shapes("cdist", rows.sizes(), columns.sizes()));
  if (differences == 0) {
    return deliver("cdist", wide.narrowed(sum(rows - columns, -1)), out);
  }
  const int64_t count = x1.size(-2);
  const auto part = [&](int64_t start, int64_t length) {
    return p_norm(rows.narrow(-3, start, length) - columns, p, -1, false);
  };
  const Tensor result =
      in_chunks(count, differences / count, std::max(x1.numel(), x2.numel()), -2, part);
  return deliver("cdist", wide.narrowed(result), out);
}

/// The p-norm of the difference of each row and each later one.
/// @op accuracy=normwise autocast=float32
/// @sample [5,3]
Tensor pdist(const Tensor& self, double p /*= 2*/, Out out) {
  if (self.dim() != 2) {
    fail("pdist: the shape {} is not a matrix", self.sizes());
  }
  check_distance_order("pdist", p);
  const int64_t count = self.size(0);
  const Tensor pairs = triu_indices(count, count, 1, self.device());
  const Tensor all = cdist(self, self, p).flatten();
  return deliver("pdist", all.index_select(0, pairs[0] * count + pairs[1]), out);
}

}  // namespace tenon
