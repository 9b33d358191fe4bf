// Distances and angles between vectors.
#include "ops/forms.hpp"
#include "ops/layers.hpp"

namespace tenon {

/// Divides by the p-norm along `dim`, or by `eps` if that is greater.
/// @op functional out accuracy=normwise autocast=float32
/// @sample [3,5]:nonzero
/// @sample [4,2,3]:nonzero p=1.0 dim=(0)
Tensor normalize(const Tensor& input, double p /*= 2*/, IntArrayRef dim /*= 1*/,
                 double eps /*= 1e-12*/, Out out) {
  const Widened wide = widening("normalize", input);
  const Tensor x = wide(out ? kept_from(*out.tensor, input) : input);
  const Tensor length = linalg_vector_norm(x, p, dim, true);
  return deliver("normalize", wide.narrowed(x / where(length < eps, eps, length)), out);
}

/// The cosine of the angle between vectors along `dim`. A norm below `eps` counts as `eps`.
/// @op accuracy=normwise autocast=float32
/// @sample [3,5]:nonzero [3,5]:nonzero
/// @sample [2,1,4]:nonzero [3,4]:nonzero dim=-1
Tensor cosine_similarity(const Tensor& x1, const Tensor& x2, int64_t dim /*= 1*/,
                         double eps /*= 1e-8*/, Out out) {
  const Widened wide({x1, x2});
  const Dims shape = broadcast_shapes("cosine_similarity", x1.sizes(), x2.sizes());
  const auto direction = [&](const Tensor& given) {
    const Tensor x = wide(given).expand(shape);
    require_floating("cosine_similarity", x.dtype());
    const Tensor length = linalg_vector_norm(x, 2, dim, true);
    return x / with_gradient_of(maximum(length, eps), length);
  };
  return deliver("cosine_similarity", wide.narrowed((direction(x1) * direction(x2)).sum(dim)), out);
}

/// The p-norm of x1 - x2 + eps along the last dimension.
/// @op accuracy=normwise autocast=float32
/// @sample [3,5]:positive [3,5]:negative
Tensor pairwise_distance(const Tensor& x1, const Tensor& x2, double p /*= 2*/,
                         double eps /*= 1e-6*/, bool keepdim /*= false*/, Out out) {
  const Widened wide({x1, x2});
  const Tensor distance = linalg_vector_norm(wide(x1) - wide(x2) + eps, p, -1, keepdim);
  return deliver("pairwise_distance", distance.to(real_of(real_dtype({x1, x2}))), out);
}

}  // namespace tenon
