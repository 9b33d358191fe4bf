// Conformance judges only the dtypes that plugins have. These composites give it cases for the
// others: each converts there and back.
#include "ops/define.hpp"

namespace tenon {
namespace {

/// Conformance tries every dtype, and drops those that the oracle refuses.
Tensor float32_input(const Call& call) {
  if (!call.in(0).is_floating_point()) {
    fail<TypeError>("{} does not take {}", call.op.name, call.in(0).dtype());
  }
  return call.in(0).detach().to(kFloat32);
}

const Op float8_round_trip_op({
    .signature = "float8_round_trip(x; format: text) -> out",
    .doc = "x.to(float8_e4m3fn) or x.to(float8_e5m2), converted back.",
    .family = Family::elementwise,
    .decompose = [](const Call& call) -> Results {
      const DType dtype = call.attrs[0].text() == "e5m2" ? kFloat8_e5m2 : kFloat8_e4m3fn;
      return float32_input(call).to(dtype).to(call.in(0).dtype());
    },
    .samples = "* format=e4m3fn\n* format=e5m2",
});

const Op quantize_per_tensor_round_trip_op({
    .signature = "quantize_per_tensor_round_trip(x; scale: float, zero_point: int) -> out",
    .doc = "quantize_per_tensor to quint8, then dequantize.",
    .family = Family::elementwise,
    .decompose = [](const Call& call) -> Results {
      const auto scale = call.attrs[0].scalar().to<double>();
      return dequantize(quantize_per_tensor(float32_input(call), scale, call.integer(1), kQUInt8))
          .to(call.in(0).dtype());
    },
    .samples = "* scale=0.0123 zero_point=100\n* scale=0.5 zero_point=0",
});

const Op quantize_per_channel_round_trip_op({
    .signature = "quantize_per_channel_round_trip(x; axis: int) -> out",
    .doc = "quantize_per_channel to qint8, with the scale (i + 1) / 128 and the zero point i % 7 "
           "in channel i, then dequantize.",
    .decompose = [](const Call& call) -> Results {
      const int64_t axis = call.integer(0);
      const Tensor channels = arange(call.in(0).size(axis), host_device());
      return dequantize(quantize_per_channel(float32_input(call), (channels + 1) / 128,
                                             channels.remainder(7), axis, kQInt8))
          .to(call.in(0).dtype());
    },
    .samples = "[5,7] axis=0\n[2,9,3] axis=1\n[3,33] axis=-1",
});

}  // namespace
}  // namespace tenon
