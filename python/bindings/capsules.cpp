// DLPack's capsules. The rest of the protocol is in tenon/_dlpack.py.
#include <tenon/plugin.h>

#include <tenon/dlpack.hpp>
#include <tenon/error.hpp>

#include "bindings.hpp"
#include "tensor/tensor_impl.hpp"

namespace tenon::python {
namespace {

template <class Managed>
constexpr bool kIsLegacy = std::is_same_v<Managed, DLManagedTensor>;
template <class Managed>
constexpr const char* kFreshName = kIsLegacy<Managed> ? "dltensor" : "dltensor_versioned";
template <class Managed>
constexpr const char* kUsedName = kIsLegacy<Managed> ? "used_dltensor" : "used_dltensor_versioned";

/// Null unless it is such a capsule, and no consumer has taken its tensor.
template <class Managed>
Managed* contents(PyObject* capsule) {
  return PyCapsule_IsValid(capsule, kFreshName<Managed>) != 0
             ? static_cast<Managed*>(PyCapsule_GetPointer(capsule, kFreshName<Managed>))
             : nullptr;
}

template <class Managed>
nb::object make_capsule(Managed* managed) {
  PyObject* capsule = PyCapsule_New(managed, kFreshName<Managed>, [](PyObject* dead) {
    if (auto* unused = contents<Managed>(dead)) {
      const nb::error_scope pending_error_is_kept;
      unused->deleter(unused);
    }
  });
  if (capsule == nullptr) {
    managed->deleter(managed);
  }
  return nb::steal(checked(capsule));
}

nb::object to_capsule(const Tensor& tensor, bool versioned, bool is_copy) {
  try {
    if (!versioned) {
      return make_capsule(to_dlpack_legacy(tensor));
    }
    DLManagedTensorVersioned* managed = to_dlpack(tensor);
    managed->flags |= is_copy ? DLPACK_FLAG_BITMASK_IS_COPIED : 0;
    return make_capsule(managed);
  } catch (const Error& error) {
    throw nb::buffer_error(error.what());
  }
}

template <class Managed>
Tensor take_from(PyObject* capsule) {
  // If this throws, the capsule still owns the memory.
  Tensor tensor = from_dlpack(contents<Managed>(capsule));
  PyCapsule_SetName(capsule, kUsedName<Managed>);
  return tensor;
}

Tensor from_capsule(nb::handle capsule) {
  if (contents<DLManagedTensorVersioned>(capsule.ptr()) != nullptr) {
    return take_from<DLManagedTensorVersioned>(capsule.ptr());
  }
  if (contents<DLManagedTensor>(capsule.ptr()) != nullptr) {
    return take_from<DLManagedTensor>(capsule.ptr());
  }
  if (PyCapsule_CheckExact(capsule.ptr())) {
    detail::fail("from_dlpack: this capsule is not DLPack's, or has been used: each works once");
  }
  nb::raise_type_error("from_dlpack: expected an object with __dlpack__, or a capsule, not %s",
                       type_name(capsule.ptr()).c_str());
}

const Bindings bindings([](nb::module_& module) {
  module.attr("_DLPACK_VERSION") = nb::make_tuple(DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION);
  module.def("_to_capsule", to_capsule);
  module.def("_from_capsule", from_capsule, "capsule"_a.none());
  module.def("_dlpack_device", [](Device device) {
    const DLDevice place = device.state().dl_device;
    return nb::make_tuple(static_cast<int>(place.device_type), place.device_id);
  });
});

}  // namespace
}  // namespace tenon::python
