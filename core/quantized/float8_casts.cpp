#include "quantized/float8_casts.hpp"

#include <cmath>
#include <numbers>

#include "runtime/float8.hpp"

namespace tenon::detail {
namespace {

/// No arithmetic finds the sign of a NaN, so the bits are read wherever the device allows that.
Tensor has_sign_bit(const Tensor& values) {
  return impl(values).device->has_shaped_buffers() ? signbit(values) : values.view(kInt32) < 0;
}

std::vector<float> all_float8_values(DType dtype) {
  std::vector<float> values(UINT8_MAX + 1);
  for (size_t bits = 0; bits < values.size(); ++bits) {
    values[bits] = static_cast<float>(float8_format(dtype).decode(bits));
  }
  return values;
}

}  // namespace

Tensor float8_encoded(const Tensor& values, DType dtype) {
  const Float8Format format = float8_format(dtype);
  const int least = format.least_exponent;
  Tensor magnitude = abs(values);
  magnitude = where(magnitude < format.limit, magnitude, format.limit);
  // The exponent, counted from the least. Just below a power of two it may be one too great, which
  // changes nothing: such a magnitude rounds to that power either way.
  constexpr double kSlack = 0.01;
  const Tensor exponent = maximum(magnitude, std::ldexp(1.0, least))
                              .log_()
                              .mul_(std::numbers::log2e)
                              .add_(kSlack - least)
                              .to(kInt32);
  // A shift gives the exact power of two that pow may not.
  constexpr int kTop = 30;
  const Tensor significand = magnitude.mul_(bitwise_right_shift(1 << kTop, exponent).to(kFloat32))
                                 .mul_(std::ldexp(1.0, format.fraction_bits - least - kTop))
                                 .round_()
                                 .to(kUInt8);
  // The leading bit, and a carry out of the fraction, add themselves to the exponent's field.
  Tensor bytes = exponent.to(kUInt8).mul_(1 << format.fraction_bits).add_(significand);
  bytes = where(values.eq(values), bytes, Float8Format::kNan);
  return bytes.add_(has_sign_bit(values).to(kUInt8).mul_(Float8Format::kSign));
}

Tensor float8_decoded(const Tensor& bytes, DType dtype) {
  static const auto& tables =
      *new std::array{all_float8_values(kFloat8_e4m3fn), all_float8_values(kFloat8_e5m2)};
  const Tensor table = tensor(tables[dtype == kFloat8_e5m2], bytes.options().dtype(kFloat32));
  const Tensor index = bytes.to(kInt64, false, false, MemoryFormat::Contiguous);
  return table.gather(0, index.view({index.numel()})).view(bytes.sizes());
}

}  // namespace tenon::detail
