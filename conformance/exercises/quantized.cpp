// No plugin has float8 or quantized dtypes, so each of these converts there and back.
#include "exercises/define.hpp"

namespace tenon::conformance {
namespace {

Tensor float32_input(const Call& call) { return call.in(0).detach().to(kFloat32); }

const Exercise kQuantizedExercises[] = {
    {Op({
        .signature = "float8_round_trip(x; format: text) -> out",
        .doc = "x.to(float8_e4m3fn) or x.to(float8_e5m2), converted back.",
        .family = detail::Family::elementwise,
        .dtypes = detail::dtypes::floating,
        .decompose = [](const Call& call) -> Results {
          const DType dtype = call.attrs[0].text() == "e5m2" ? kFloat8_e5m2 : kFloat8_e4m3fn;
          return float32_input(call).to(dtype).to(call.in(0).dtype());
        },
        .samples = "* format=e4m3fn\n* format=e5m2",
    })},
    {Op({
        .signature = "quantize_per_tensor_round_trip(x; scale: float, zero_point: int) -> out",
        .doc = "quantize_per_tensor to quint8, then dequantize.",
        .family = detail::Family::elementwise,
        .dtypes = detail::dtypes::floating,
        .decompose = [](const Call& call) -> Results {
          const auto scale = call.attrs[0].scalar().to<double>();
          return dequantize(
                     quantize_per_tensor(float32_input(call), scale, call.integer(1), kQUInt8))
              .to(call.in(0).dtype());
        },
        .samples = "* scale=0.0123 zero_point=100\n* scale=0.5 zero_point=0",
    })},
    {Op({
        .signature = "quantize_per_channel_round_trip(x; axis: int) -> out",
        .doc = "quantize_per_channel to qint8, with the scale (i + 1) / 128 and the zero point "
               "i % 7 in channel i, then dequantize.",
        .dtypes = detail::dtypes::floating,
        .decompose = [](const Call& call) -> Results {
          const int64_t axis = call.integer(0);
          const Tensor channels = arange(call.in(0).size(axis), host_device());
          return dequantize(quantize_per_channel(float32_input(call), (channels + 1) / 128,
                                                 channels.remainder(7), axis, kQInt8))
              .to(call.in(0).dtype());
        },
        .samples = "[5,7] axis=0\n[2,9,3] axis=1\n[3,33] axis=-1",
    })},
};

}  // namespace

std::span<const Exercise> quantized_exercises() { return kQuantizedExercises; }

}  // namespace tenon::conformance
