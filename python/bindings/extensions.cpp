// A plugin's options, and its own ops. tenon/ops.py binds their arguments by name.
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include <tenon/backend_options.hpp>
#include <tenon/vendor_op.hpp>

#include "bindings.hpp"
#include "dispatch/declared_op.hpp"
#include "held.hpp"

namespace tenon::python {
namespace {

using Tensors = std::vector<Tensor>;

auto operands_of(std::span<const detail::TensorParameter> parameters) {
  std::vector<std::tuple<std::string_view, bool>> all;
  for (const detail::TensorParameter& parameter : parameters) {
    all.emplace_back(parameter.name, parameter.optional);
  }
  return all;
}

auto attributes_of(const VendorOp& self) {
  const detail::DeclaredOp& op = detail::DeclaredOp::of(self);
  std::vector<std::tuple<std::string_view, std::string_view, std::optional<VendorOp::Attribute>>>
      all;
  all.reserve(op.attrs.size());
  for (size_t i = 0; i < op.attrs.size(); ++i) {
    all.emplace_back(op.attrs[i].name, op.attrs[i].type, op.defaults[i]);
  }
  return all;
}

void register_backward(const VendorOp& self, std::optional<nb::callable> function) {
  if (!function) {
    self.register_backward({});
    return;
  }
  self.register_backward(
      [backward = held(std::move(*function))](const VendorOp::Call& call, const Tensors& grads) {
        const nb::gil_scoped_acquire gil;
        return nb::cast<Tensors>((*backward)(call.inputs, call.attributes, call.outputs, grads));
      });
}

void register_vmap(const VendorOp& self, std::optional<nb::callable> function) {
  if (!function) {
    self.register_vmap({});
    return;
  }
  self.register_vmap([rule = held(std::move(*function))](const VendorOp::BatchedCall& call) {
    const nb::gil_scoped_acquire gil;
    return nb::cast<Tensors>((*rule)(call.inputs, call.attributes, call.in_dims));
  });
}

const Bindings bindings([](nb::module_& module) {
  module.def("_backend_options", backend_options);
  module.def("_set_backend_option", set_backend_option);
  module.def("_vendor_ops", vendor_ops);
  nb::class_<VendorOp>(module, "_VendorOp")
      .def("name", &VendorOp::name)
      .def("signature", &VendorOp::signature)
      // A plugin's text may be any bytes.
      .def("doc",
           [](const VendorOp& self) {
             const std::string text(self.doc());
             return nb::bytes(text.c_str());
           })
      .def("inputs",
           [](const VendorOp& self) { return operands_of(detail::DeclaredOp::of(self).inputs); })
      .def("outputs",
           [](const VendorOp& self) { return operands_of(detail::DeclaredOp::of(self).outputs); })
      .def("attributes", attributes_of)
      .def("call", &VendorOp::call, nb::call_guard<nb::gil_scoped_release>())
      .def("register_backward", register_backward, nb::arg().none())
      .def("register_vmap", register_vmap, nb::arg().none());
});

}  // namespace
}  // namespace tenon::python
