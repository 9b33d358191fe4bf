// What a quantized tensor has besides its ops. The schemes are in tenon/_quantized.py.
#include "bindings.hpp"

namespace tenon::python {
namespace {

const Bindings quantized_bindings([](nb::module_&) {
  def_property(
      "is_quantized", [](const Tensor& self) { return self.is_quantized(); },
      "Whether it is qint8 or quint8.");
  def_method(
      "qscheme",
      [](const Tensor& self) -> nb::object {
        const bool is_one = self.qscheme() == kPerTensorAffine;
        return nb::module_::import_("tenon._quantized")
            .attr(is_one ? "per_tensor_affine" : "per_channel_affine");
      },
      "Whether a quantized tensor has one scale, or one for each channel.");
});

}  // namespace
}  // namespace tenon::python
