#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <iosfwd>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <tenon/device.hpp>
#include <tenon/dtype.hpp>
#include <tenon/scalar.hpp>
#include <tenon/shape.hpp>
#include <tuple>
#include <utility>
#include <vector>

namespace tenon {

class Generator;
class Operand;
class Tensor;
class TensorList;

namespace indexing {
class TensorIndex;
}

namespace autograd {
class GradFn;
}

/// What registering a hook returns. Dropping it leaves the hook in place.
struct HookHandle {
  std::function<void()> remove;
};

namespace detail {

/// The part of a tensor that inline code reads.
struct TensorHeader {
  std::atomic<uint32_t> references;
  DType dtype;
  uint8_t rank;
  bool contiguous;
  bool inference;
  int64_t numel;
  int64_t sizes[kMaxRank];
  int64_t strides[kMaxRank];
};

void destroy(TensorHeader* tensor) noexcept;
[[noreturn]] void throw_undefined();

}  // namespace detail

enum class MemoryFormat : uint8_t { Contiguous, Preserve, ChannelsLast, ChannelsLast3d };

/// How a tensor stores its elements. `Sparse` is COO.
enum class Layout : uint8_t { Strided, Sparse, SparseCsr };
inline constexpr Layout kStrided = Layout::Strided;
inline constexpr Layout kSparse = Layout::Sparse;
inline constexpr Layout kSparseCsr = Layout::SparseCsr;

/// Whether a quantized tensor has one scale and zero point, or one for each index of a dimension.
enum class QScheme : uint8_t { PerTensorAffine, PerChannelAffine };
inline constexpr QScheme kPerTensorAffine = QScheme::PerTensorAffine;
inline constexpr QScheme kPerChannelAffine = QScheme::PerChannelAffine;

/// Where a new tensor goes, and as what. Whatever is left out takes the function's default.
class TensorOptions {
 public:
  TensorOptions() = default;
  TensorOptions(DType dtype) : dtype_(dtype) {}
  TensorOptions(Device device) : device_(device) {}

  [[nodiscard]] TensorOptions dtype(DType dtype) const { return {dtype, device_, requires_grad_}; }
  [[nodiscard]] TensorOptions device(Device device) const {
    return {dtype_, device, requires_grad_};
  }
  [[nodiscard]] TensorOptions requires_grad(bool on) const { return {dtype_, device_, on}; }

  std::optional<DType> dtype_opt() const { return dtype_; }
  std::optional<Device> device_opt() const { return device_; }
  bool requires_grad() const { return requires_grad_; }

 private:
  TensorOptions(std::optional<DType> dtype, std::optional<Device> device, bool requires_grad)
      : dtype_(dtype), device_(device), requires_grad_(requires_grad) {}

  std::optional<DType> dtype_;
  std::optional<Device> device_;
  bool requires_grad_ = false;
};

inline TensorOptions dtype(DType dtype) { return dtype; }
inline TensorOptions device(Device device) { return device; }
inline TensorOptions requires_grad(bool on = true) { return TensorOptions().requires_grad(on); }

/// A handle to a strided array on a device. Copies of a handle are the same tensor, and `const`
/// is about the handle, not the elements. Any number of threads may read a tensor at once; one that
/// is being changed needs the program's own lock.
class Tensor {
 public:
  /// No tensor: an absent optional argument, or a gradient that was never computed.
  Tensor() : header_(nullptr) {}
  Tensor(const Tensor& other) : header_(other.header_) {
    if (header_ != nullptr) {
      header_->references.fetch_add(1, std::memory_order_relaxed);
    }
  }
  Tensor(Tensor&& other) noexcept : header_(std::exchange(other.header_, nullptr)) {}
  Tensor& operator=(Tensor other) & noexcept {
    std::swap(header_, other.header_);
    return *this;
  }
  ~Tensor() {
    // The last owner has nobody to race with, and skips the locked instruction.
    if (header_ != nullptr && (header_->references.load(std::memory_order_acquire) == 1 ||
                               header_->references.fetch_sub(1, std::memory_order_acq_rel) == 1)) {
      detail::destroy(header_);
    }
  }

  bool defined() const { return header_ != nullptr; }
  bool is_same(const Tensor& other) const { return header_ == other.header_; }

  int64_t dim() const { return header().rank; }
  int64_t numel() const { return header().numel; }
  IntArrayRef sizes() const { return {header().sizes, header().rank}; }
  /// In elements. They may be negative.
  IntArrayRef strides() const { return {header().strides, header().rank}; }
  int64_t size(int64_t dim) const;
  int64_t stride(int64_t dim) const;
  int64_t storage_offset() const;
  bool is_contiguous() const { return header().contiguous; }
  bool is_contiguous(MemoryFormat format) const;
  /// A sparse tensor has sizes, but no strides or elements of its own: see docs/sparse.md.
  Layout layout() const;
  /// Whether it is a COO tensor. As in libtorch, a CSR one does not count.
  bool is_sparse() const { return layout() == kSparse; }
  bool is_sparse_csr() const { return layout() == kSparseCsr; }

  DType dtype() const { return header().dtype; }
  DType scalar_type() const { return dtype(); }
  int64_t element_size() const { return tenon::element_size(dtype()); }
  bool is_floating_point() const { return tenon::is_floating_point(dtype()); }
  bool is_complex() const { return tenon::is_complex(dtype()); }
  bool is_quantized() const { return tenon::is_quantized(dtype()); }
  /// Throws unless it is quantized.
  QScheme qscheme() const;
  Device device() const;
  TensorOptions options() const { return TensorOptions(dtype()).device(device()); }
  /// Whether it was made in inference mode, or is a view of a tensor that was.
  bool is_inference() const { return header().inference; }

  /// The value of a tensor of one element. Waits for the current stream.
  Scalar item() const;
  template <class T>
  T item() const {
    return item().to<T>();
  }
  /// The elements in row-major order, converted to T. Waits for the current stream.
  template <class T>
  std::vector<T> to_vector() const {
    // std::vector<bool> has no bytes to copy into.
    using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;
    std::vector<Stored> values(layout() == kStrided ? static_cast<size_t>(numel()) : 0);
    read(dtype_of<T>(), values.data());
    if constexpr (std::is_same_v<T, bool>) {
      return {values.begin(), values.end()};
    } else {
      return values;
    }
  }
  /// The address of the first element, on a device whose memory the host can address.
  void* data_ptr() const;
  template <class T>
  T* data_ptr() const {
    expect_dtype(dtype_of<T>());
    return static_cast<T*>(data_ptr());
  }

  /// The same as select(0, index).
  Tensor operator[](int64_t index) const;
  /// x[...] and x[...] = value: see <tenon/indexing.hpp>.
  Tensor index(std::initializer_list<indexing::TensorIndex> indices) const;
  const Tensor& index_put_(std::initializer_list<indexing::TensorIndex> indices,
                           const Tensor& value) const;
  const Tensor& index_put_(std::initializer_list<indexing::TensorIndex> indices,
                           Scalar value) const;
  /// Without this, `{}` would be a DType.
  Tensor view(std::initializer_list<int64_t> size) const { return view(IntArrayRef(size)); }

  bool requires_grad() const;
  /// Only a floating-point or complex leaf can be switched on, and only a leaf off.
  const Tensor& requires_grad_(bool on = true) const;
  /// Whether it is not the result of a recorded op.
  bool is_leaf() const;
  /// What backward has accumulated, for a leaf or after retain_grad(); otherwise undefined.
  Tensor grad() const;
  /// Replaces the accumulated gradient. An undefined tensor drops it.
  void set_grad(const Tensor& gradient) const;
  /// A parameter's gradient for each example, or undefined: see <tenon/per_sample_grads.hpp>.
  Tensor grad_sample() const;
  void set_grad_sample(const Tensor& gradients) const;
  void retain_grad() const;
  /// Gives every handle to this tensor the memory, dtype and device of `data`, unseen by autograd.
  /// It keeps its hooks and its grad(), which is the caller's to convert.
  void set_data(const Tensor& data) const;
  /// The node of the graph that made it. Null for a leaf.
  std::shared_ptr<autograd::GradFn> grad_fn() const;
  /// Calls `hook(gradient)` whenever a backward pass has this tensor's whole gradient. A hook that
  /// returns a defined tensor replaces the gradient with it, and none may change it in place.
  template <class Hook>
  HookHandle register_hook(Hook hook) const {
    if constexpr (std::is_void_v<std::invoke_result_t<Hook&, const Tensor&>>) {
      return add_hook([hook = std::move(hook)](const Tensor& gradient) mutable {
        hook(gradient);
        return Tensor();
      });
    } else {
      return add_hook(std::move(hook));
    }
  }
  void remove_hook(const HookHandle& handle) const { handle.remove(); }
  /// A tensor over the same memory that takes no part in autograd.
  Tensor detach() const;
  /// Adds the gradient of this tensor to the grad() of every leaf that it was computed from.
  /// `gradient` may be left out if this tensor has one element.
  void backward(const Tensor& gradient = {}, std::optional<bool> retain_graph = {},
                bool create_graph = false) const;

#include <tenon/tensor_methods.inc>

  /// Internal. Takes over one reference.
  explicit Tensor(detail::TensorHeader* header) : header_(header) {}
  /// Internal.
  detail::TensorHeader& header() const {
    if (header_ == nullptr) [[unlikely]] {
      detail::throw_undefined();
    }
    return *header_;
  }

 private:
  void read(DType dtype, void* target) const;
  void expect_dtype(DType dtype) const;
  HookHandle add_hook(std::function<Tensor(const Tensor&)> hook) const;

  detail::TensorHeader* header_;
};

std::ostream& operator<<(std::ostream& stream, const Tensor& tensor);

/// A parameter that takes a tensor or a number. In type promotion a number counts only by its
/// kind, so a float16 tensor times 2.5 is float16.
class Operand {
 public:
  Operand(const Tensor& tensor) : tensor_(&tensor) {}
  Operand(Scalar number);
  template <class T>
    requires std::is_arithmetic_v<T> || ComplexNumber<T>
  Operand(T number) : Operand(Scalar(number)) {}
  Operand(const Operand&) = delete;
  Operand& operator=(const Operand&) = delete;

  /// Internal. A number appears as a tensor that has no device.
  const Tensor& operator*() const { return *tensor_; }
  /// Internal.
  const Tensor* operator->() const { return tensor_; }

 private:
  Tensor number_;
  const Tensor* tensor_ = &number_;
};

/// A parameter that takes a braced list, a vector or a span of tensors.
class TensorList : public std::span<const Tensor> {
 public:
  using std::span<const Tensor>::span;
  TensorList(std::span<const Tensor> list) : span(list) {}
  TensorList(const std::initializer_list<Tensor>& list) : span(list.begin(), list.size()) {}
};

/// A tensor over host memory that the caller owns, on `cpu` unless `options` names another device
/// that can borrow it. `deleter` runs once, when the last tensor over it is gone.
Tensor from_blob(void* data, IntArrayRef sizes, const TensorOptions& options = {});
Tensor from_blob(void* data, IntArrayRef sizes, IntArrayRef strides,
                 std::function<void(void*)> deleter = {}, const TensorOptions& options = {});

namespace detail {
Tensor tensor_from(const void* values, DType dtype, int64_t count, const TensorOptions& options);
}

/// A one-dimensional copy of `values`. By default integers become int64, and floats the default
/// dtype. Complex numbers keep their precision.
template <class T>
Tensor tensor(std::initializer_list<T> values, const TensorOptions& options = {}) {
  return detail::tensor_from(values.begin(), dtype_of<T>(), std::ssize(values), options);
}
template <class T>
Tensor tensor(const std::vector<T>& values, const TensorOptions& options = {}) {
  return detail::tensor_from(values.data(), dtype_of<T>(), std::ssize(values), options);
}
/// A tensor of no dimensions.
Tensor tensor(Scalar value, const TensorOptions& options = {});

}  // namespace tenon
