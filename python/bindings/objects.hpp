// Between Python's objects and Tenon's values. Everything here needs the GIL. The bindings keep to
// Python's limited API, so that one build serves every version from 3.12.
#pragma once

#include <Python.h>

#include <exception>
#include <optional>
#include <string>
#include <tenon/tensor.hpp>

namespace tenon::python {

struct TensorObject {
  PyObject header;
  Tensor tensor;  ///< always defined
};

/// `tenon._C.TensorBase`, from which `tenon.Tensor` derives.
PyTypeObject* tensor_base_type();
bool is_tensor(PyObject* object);
inline const Tensor& tensor_in(PyObject* object) {
  return reinterpret_cast<TensorObject*>(object)->tensor;
}

/// Each returns a new reference, or throws.
PyObject* to_python(Tensor tensor);
PyObject* to_python(Scalar number);
PyObject* to_python(DType dtype);
PyObject* to_python(Device device);
PyObject* to_python(MemoryFormat format);
/// A `tenon.Size`.
PyObject* size_to_python(IntArrayRef sizes);

/// Each gives nothing for an object of another type, and throws for a bad one of the right type.
/// A number is Python's or NumPy's, and never a tensor.
std::optional<Scalar> number_from(PyObject* object);
std::optional<DType> dtype_from(PyObject* object);
/// A number is an index among the devices of the default device's plugin.
std::optional<Device> device_from(PyObject* object);
std::optional<MemoryFormat> memory_format_from(PyObject* object);
const Generator* generator_from(PyObject* object);
bool is_layout(PyObject* object);

/// The `tp_descr_get` of a callable that binds as Python's functions do.
PyObject* bind_method(PyObject* self, PyObject* instance, PyObject* type);

/// For a message: "list", or "numpy.ndarray".
std::string type_name(PyObject* object);

/// Sets Python's error to the exception that PyTorch would raise.
void raise_in_python(const std::exception_ptr& exception) noexcept;
/// Throws Python's pending error if `result` is null.
PyObject* checked(PyObject* result);

/// Lets other threads run for a scope, if `releases`.
class WithoutGil {
 public:
  explicit WithoutGil(bool releases) : state_(releases ? PyEval_SaveThread() : nullptr) {}
  ~WithoutGil() {
    if (state_ != nullptr) {
      PyEval_RestoreThread(state_);
    }
  }
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

 private:
  PyThreadState* state_;
};

/// Work on fewer elements keeps the GIL: to win it back from another thread takes milliseconds.
inline constexpr int64_t kLongWork = 1 << 14;
/// Whether work on this tensor may take long, or wait for its device.
bool is_long_work(const Tensor& tensor);

}  // namespace tenon::python
