// Truth values: logical operations, and tests of what a number is.
#include <cmath>

#include "ops/formula.hpp"

namespace tenon {

/// @op method in_place out family=elementwise
/// @sample *:small *:small
Tensor logical_and(const Tensor& self, const Tensor& other, Out out) {
  return bitwise_and(self.to(kBool), other.to(kBool), out);
}

/// @op method in_place out family=elementwise
/// @sample *:small *:small
Tensor logical_or(const Tensor& self, const Tensor& other, Out out) {
  return bitwise_or(self.to(kBool), other.to(kBool), out);
}

/// @op method in_place out family=elementwise
/// @sample *:small *:small
Tensor logical_xor(const Tensor& self, const Tensor& other, Out out) {
  return bitwise_xor(self.to(kBool), other.to(kBool), out);
}

/// @op method in_place out family=elementwise
/// @sample *:small
Tensor logical_not(const Tensor& self, Out out) { return eq(self, false, out); }

/// @op method out family=elementwise
/// @sample *
Tensor isposinf(const Tensor& self) {
  refuse_complex("isposinf", self.dtype());
  return self.is_floating_point() ? self == INFINITY : zeros_like(self, kBool);
}

/// @op method out family=elementwise
/// @sample *
Tensor isneginf(const Tensor& self) {
  refuse_complex("isneginf", self.dtype());
  return self.is_floating_point() ? self == -INFINITY : zeros_like(self, kBool);
}

/// @op method family=elementwise
/// @sample *
Tensor isinf(const Tensor& self) {
  if (self.is_complex()) {
    return isinf(real(self)) | isinf(imag(self));
  }
  return self.is_floating_point() ? abs(self.detach()) == INFINITY : zeros_like(self, kBool);
}

/// @op method family=elementwise
/// @sample *
Tensor isfinite(const Tensor& self) {
  if (self.is_complex()) {
    return isfinite(real(self)) & isfinite(imag(self));
  }
  return self.is_floating_point() ? abs(self.detach()) < INFINITY : ones_like(self, kBool);
}

/// Whether the imaginary part is zero.
/// @op method
Tensor isreal(const Tensor& self) {
  return self.is_complex() ? imag(self) == 0 : ones_like(self, kBool);
}

/// Whether the sign is minus, as it is for -0. False for any NaN.
/// @op method out family=elementwise
/// @sample *
Tensor signbit(const Tensor& self) {
  const Tensor x = self.detach();
  return x.is_floating_point() ? where(x == 0, 1 / x, x) < 0 : x < 0;
}

/// Whether |self - other| <= atol + rtol * |other|. An infinity is close only to itself.
/// @op method family=elementwise
/// @sample *:small *:small rtol=0.25 atol=0.5
Tensor isclose(const Tensor& self, const Tensor& other, double rtol /*= 1e-5*/,
               double atol /*= 1e-8*/, bool equal_nan /*= false*/) {
  if (!(rtol >= 0 && atol >= 0)) {
    fail("isclose: the tolerances are {} and {}; expected 0 or more", rtol, atol);
  }
  const auto [a, b] =
      both_as("isclose", widened(real_dtype({self, other})), self.detach(), other.detach());
  Tensor close = self == other;
  if (equal_nan) {
    close = close | (isnan(a) & isnan(b));
  }
  if (rtol == 0 && atol == 0) {
    return close;
  }
  const Tensor distance = abs(a - b);
  return close | ((distance <= atol + rtol * abs(b)) & (distance < INFINITY));
}

/// Whether isclose holds everywhere. Waits for the current stream.
/// @op method
bool allclose(const Tensor& self, const Tensor& other, double rtol /*= 1e-5*/,
              double atol /*= 1e-8*/, bool equal_nan /*= false*/) {
  const WithoutLayers unrecorded;
  return all(isclose(self, other, rtol, atol, equal_nan)).item<bool>();
}

}  // namespace tenon
