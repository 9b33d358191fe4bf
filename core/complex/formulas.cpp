#include "complex/formulas.hpp"

#include <cmath>

namespace tenon::detail::on_complex {
namespace {

/// Copies, as kernels are fastest on operands without gaps.
std::pair<Tensor, Tensor> parts_of(const Tensor& z) { return {real(z).clone(), imag(z).clone()}; }

/// a * b, and 0 where a is 0 even if b has overflowed.
Tensor times_unless_zero(const Tensor& a, const Tensor& b) { return where(a == 0, a, a * b); }

/// log |a + ib|, without overflow, and without cancellation near 1.
Tensor log_magnitude(const Tensor& a, const Tensor& b) {
  const Tensor longer = maximum(abs(a), abs(b));
  const Tensor shorter = minimum(abs(a), abs(b));
  const Tensor ratio = where(longer == shorter, 1, shorter / longer);
  return where((longer > 0.5) & (longer < 2),
               log1p((longer - 1) * (longer + 1) + shorter * shorter) * 0.5,
               log(longer) + log1p(ratio * ratio) * 0.5);
}

std::pair<Tensor, Tensor> tanh_parts(const Tensor& a, const Tensor& b) {
  // sinh and cosh overflow long before their quotient does.
  const Tensor t = tanh(a);
  const Tensor c = cos(b);
  const Tensor damped = c / square(cosh(a));
  const Tensor divisor = t * t + c * damped;
  return {t / divisor, sin(b) * damped / divisor};
}

}  // namespace

Tensor product(const Tensor& z, const Tensor& w) {
  if (!z.is_complex() || !w.is_complex()) {
    const Tensor& factor = z.is_complex() ? w : z;
    return joined(as_carrier(z.is_complex() ? z : w) * factor.unsqueeze(-1));
  }
  const auto [a, b] = parts_of(z);
  const auto [c, d] = parts_of(w);
  return complex((a * c).sub_(b * d), (a * d).add_(b * c));
}

/// Smith's method, which squares nothing.
Tensor quotient(const Tensor& z, const Tensor& w) {
  if (!w.is_complex()) {
    return joined(as_carrier(z) / w.unsqueeze(-1));
  }
  const auto [a, b] = parts_of(z.to(w.dtype()));
  const auto [c, d] = parts_of(w);
  const Tensor swaps = abs(c) < abs(d);
  const Tensor longer = where(swaps, d, c);
  const Tensor shorter = where(swaps, c, d);
  const Tensor ratio = where(shorter == 0, 0, shorter / longer);
  const Tensor divisor = longer + shorter * ratio;
  const Tensor a_scaled = times_unless_zero(ratio, a);
  const Tensor b_scaled = times_unless_zero(ratio, b);
  return complex(where(swaps, a_scaled + b, a + b_scaled) / divisor,
                 where(swaps, b_scaled - a, b - a_scaled) / divisor);
}

Tensor power(const Tensor& z, const Tensor& w) {
  return where(w == 0, 1, where((z == 0) & (real(w) > 0), 0, exp(w * log(z))));
}

Tensor whole_power(const Tensor& z, int64_t n) {
  if (n <= 1) {
    return n < 0 ? 1 / whole_power(z, -n) : (n == 0 ? ones_like(z) : z.clone());
  }
  const Tensor half = n < 4 ? z : whole_power(z, n / 2);
  return n % 2 == 0 ? half * half : half * half * z;
}

Tensor sqrt_of(const Tensor& z) {
  const auto [a, b] = parts_of(z);
  // A half, times a power of 4 that keeps the sum from overflowing or underflowing.
  const Tensor is_large = (abs(a) > 1) | (abs(b) > 1);
  const Tensor scale = where(is_large, a.new_full({}, 0x1p-3), 0x1p59);
  const Tensor unscale = where(is_large, a.new_full({}, 2), 0x1p-30);
  // One part of the root is a sum that cannot cancel, and the other follows from it.
  const Tensor longer = sqrt(abs(a) * scale + hypot(a * scale, b * scale)) * unscale;
  const Tensor shorter = where((longer == 0) | isinf(b), abs(b), abs(b) / longer * 0.5);
  return complex(where(a < 0, shorter, longer), copysign(where(a < 0, longer, shorter), b));
}

Tensor exp_of(const Tensor& z) {
  const auto [a, b] = parts_of(z);
  const Tensor size = exp(a);
  return complex(cos(b) * size, times_unless_zero(sin(b), size));
}

Tensor expm1_of(const Tensor& z) {
  const auto [a, b] = parts_of(z);
  return complex(expm1(a) * cos(b) - 2 * square(sin(b * 0.5)), times_unless_zero(sin(b), exp(a)));
}

Tensor log_of(const Tensor& z) {
  const auto [a, b] = parts_of(z);
  return complex(log_magnitude(a, b), atan2(b, a));
}

Tensor log1p_of(const Tensor& z) {
  const auto [a, b] = parts_of(z);
  const Tensor is_small = (abs(a) < 0.5) & (abs(b) < 0.5);
  return complex(where(is_small, log1p(a * (2 + a) + b * b) * 0.5, log_magnitude(1 + a, b)),
                 atan2(b, 1 + a));
}

Tensor sin_of(const Tensor& z) {
  const auto [a, b] = parts_of(z);
  return complex(times_unless_zero(sin(a), cosh(b)), cos(a) * sinh(b));
}

Tensor cos_of(const Tensor& z) {
  const auto [a, b] = parts_of(z);
  return complex(cos(a) * cosh(b), times_unless_zero(-sin(a), sinh(b)));
}

Tensor tan_of(const Tensor& z) {
  const auto [a, b] = parts_of(z);
  const auto [im, re] = tanh_parts(b, a);
  return complex(re, im);
}

Tensor sinh_of(const Tensor& z) {
  const auto [a, b] = parts_of(z);
  return complex(sinh(a) * cos(b), times_unless_zero(sin(b), cosh(a)));
}

Tensor cosh_of(const Tensor& z) {
  const auto [a, b] = parts_of(z);
  return complex(cosh(a) * cos(b), times_unless_zero(sin(b), sinh(a)));
}

Tensor tanh_of(const Tensor& z) {
  const auto [a, b] = parts_of(z);
  const auto [re, im] = tanh_parts(a, b);
  return complex(re, im);
}

Tensor sigmoid_of(const Tensor& z) {
  const Tensor is_left = real(z) < 0;
  const Tensor small = exp(where(is_left, z, -z));
  return where(is_left, small, 1) / (1 + small);
}

/// One real product: a's pairs are rows of 2k, and each row of b is followed by itself times i.
Tensor matrix_product(const Tensor& a, const Tensor& b) {
  const Tensor turned = complex(-imag(b), real(b));
  const Tensor rows = stack({as_carrier(b).flatten(-2), as_carrier(turned).flatten(-2)}, -2);
  const Tensor result = matmul(as_carrier(a).flatten(-2), rows.flatten(-3, -2));
  return joined(result.unflatten(-1, {b.size(-1), 2}));
}

Tensor sum_along(const Tensor& z, int64_t dim) {
  // Kernels are slow on rows of one pair, so a long line is first summed in rows of many.
  constexpr int64_t kRow = 32;
  const int64_t rows = z.size(dim) / kRow;
  Tensor pairs = as_carrier(z);
  if (rows >= 4 && z.stride(dim) == 1 && all_exposed(pairs).sizes().size() < kMaxRank) {
    const Tensor folded = pairs.narrow(dim, 0, rows * kRow).unflatten(dim, {rows, kRow}).sum(dim);
    pairs = cat({folded, pairs.slice(dim, rows * kRow)}, dim);
  }
  return joined(pairs.sum(dim, true));
}

Tensor product_along(const Tensor& z, int64_t dim) {
  if (z.size(dim) == 0) {
    return z.new_ones(Dims(z.sizes()).with(dim, 1));
  }
  Tensor rest = z.clone();
  for (int64_t size = z.size(dim); size > 1; size -= size / 2) {
    rest.narrow(dim, 0, size / 2).mul_(rest.narrow(dim, size - size / 2, size / 2));
  }
  return rest.narrow(dim, 0, 1).clone(MemoryFormat::Contiguous);
}

Tensor running_sum(const Tensor& z, int64_t dim) { return joined(as_carrier(z).cumsum(dim)); }

Tensor running_product(const Tensor& z, int64_t dim) {
  Tensor result = z.clone(MemoryFormat::Contiguous);
  const int64_t size = z.size(dim);
  for (int64_t done = 1; done < size; done *= 2) {
    result.narrow(dim, done, size - done).mul_(result.narrow(dim, 0, size - done));
  }
  return result;
}

}  // namespace tenon::detail::on_complex
