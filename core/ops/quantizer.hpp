// What the bytes of a quantized tensor stand for. Its storage keeps that, so views need nothing.
#pragma once

#include <optional>
#include <vector>

#include "ops/define.hpp"

namespace tenon::detail {

/// value = (level - zero point) * scale. There is one of each, or one for each index of `axis`.
struct Quantizer {
  std::vector<double> scales;
  std::vector<int64_t> zero_points;
  std::optional<int64_t> axis;

  bool operator==(const Quantizer&) const = default;
};

/// False for a tensor from empty() that nothing has been copied to.
inline bool has_quantizer(const Tensor& x) { return impl(x).storage->quantizer != nullptr; }

/// That of the channels which this view shows. Throws, naming `op`, if it has none.
Quantizer quantizer_of(std::string_view op, const Tensor& x);

/// Whether it shows each element of its storage once.
bool fills_its_storage(const Tensor& x);

/// Gives it to every tensor over x's storage. If it has an axis, x fills that storage.
void set_quantizer(const Tensor& x, Quantizer quantizer);

/// The nearest levels to float32 values, in the integer dtype that carries `dtype`.
Tensor nearest_levels(const Tensor& values, const Quantizer& quantizer, DType dtype);

/// What levels stand for, in float32.
Tensor values_of_levels(const Tensor& levels, const Quantizer& quantizer);

}  // namespace tenon::detail
