// What a Tensor points at, and the ways to make one.
#pragma once

#include <tenon/plugin.h>

#include <tenon/tensor.hpp>

#include "runtime/device_state.hpp"
#include "runtime/storage.hpp"
#include "tensor/batch.hpp"
#include "tensor/dims.hpp"
#include "tensor/recorder.hpp"
#include "tensor/sparse_parts.hpp"
#include "tensor/thread_state.hpp"

namespace tenon::detail {

/// A node of the autograd graph, as far as a tensor has to know it.
struct GraphNode {
  std::atomic<uint32_t> references = 1;
  GraphNode* next_to_delete = nullptr;
  virtual ~GraphNode() = default;
};

/// Drops a reference. Frees a chain of any length without recursing along it.
void release(GraphNode* node) noexcept;

struct TensorImpl : TensorHeader {
  /// Ready to hand to a kernel. A tensor of no dimensions appears as one of size [1].
  TenonTensor descriptor;
  /// Both null for a number: see make_number.
  DeviceState* device;
  StorageRef storage;
  /// From the start of the storage, in elements.
  int64_t offset;
  /// The dimensions that vmap hides.
  BatchRef batch;
  SparseRef sparse;

  /// The dispatch layers that calls with this operand go through.
  LayerSet layers = 0;
  /// The recording during which this handle was made, or 0.
  uint32_t recording;
  /// For a view: the tensor, itself no view, whose memory it shows.
  Tensor base;
  /// Whether it is a view that was made while autograd was recording, and shares its base's
  /// history.
  bool tracks_base = false;
  /// Where its gradient goes: an output of the node that made it, or a leaf's accumulator.
  GraphNode* node = nullptr;
  uint32_t node_output = 0;
  /// A base counts changes of its `node`. A view holds the count that its own `node` is from.
  std::atomic<uint32_t> history = 0;

  IntArrayRef shape() const { return {sizes, rank}; }
  IntArrayRef steps() const { return {strides, rank}; }
};

inline TensorImpl& impl(const Tensor& tensor) { return static_cast<TensorImpl&>(tensor.header()); }

inline bool is_batched(const Tensor& tensor) { return impl(tensor).batch != nullptr; }
inline BatchDims batch_of(const Tensor& tensor) { return dims_of(impl(tensor).batch); }

inline bool is_strided(const Tensor& tensor) { return impl(tensor).sparse == nullptr; }
/// Either may be undefined.
inline bool any_sparse(const Tensor& a, const Tensor& b = {}) {
  return SparseCensus::any_exists() &&
         ((a.defined() && !is_strided(a)) || (b.defined() && !is_strided(b)));
}
/// Throws, naming `op`, if the tensor is sparse.
inline void refuse_sparse(std::string_view op, const Tensor& tensor) {
  if (!is_strided(tensor)) [[unlikely]] {
    throw_sparse(op);
  }
}
/// What autograd knows a tensor by: a sparse one's values, and any other itself.
inline const Tensor& history_holder(const Tensor& tensor) {
  return is_strided(tensor) ? tensor : impl(tensor).sparse->values;
}

/// Its own layers, and those that a change of its base in place has brought in.
inline LayerSet layers_of(const TensorImpl& tensor) {
  return tensor.tracks_base ? tensor.layers | impl(tensor.base).layers : tensor.layers;
}

/// Like wrap_dim, but a tensor of no dimensions takes none.
inline int64_t existing_dim(std::string_view op, const Tensor& tensor, int64_t dim) {
  if (tensor.dim() == 0) [[unlikely]] {
    fail<IndexError>("{}: a tensor of no dimensions has no dimension {}", op, dim);
  }
  return wrap_dim(op, dim, tensor.dim());
}

/// New tensors, with nothing in particular in them.
Tensor allocate(DeviceState& device, DType dtype, IntArrayRef sizes);
Tensor allocate(DeviceState& device, DType dtype, IntArrayRef sizes, IntArrayRef strides);
/// Without gaps, and with its dimensions in the order of `like`'s, which has the same rank. It is
/// batched as that is.
Tensor allocate_in_order_of(const Tensor& like, DeviceState& device, DType dtype,
                            IntArrayRef sizes);
inline Tensor allocate_like(const Tensor& like, DType dtype) {
  return allocate_in_order_of(like, *impl(like).device, dtype, like.sizes());
}

/// A tensor over `storage`. The caller has checked that the layout stays inside it.
Tensor make_tensor(StorageRef storage, DType dtype, IntArrayRef sizes, IntArrayRef strides,
                   int64_t offset);
/// The same over another tensor's storage, of its kind and batch, and unknown to autograd.
Tensor make_alias(const Tensor& of, IntArrayRef sizes, IntArrayRef strides, int64_t offset);
Tensor make_alias(const Tensor& of);
/// An alias that knows its base, so that autograd can follow writes through it.
Tensor make_view(const Tensor& of, IntArrayRef sizes, IntArrayRef strides, int64_t offset);

/// Gives `tensor` the storage and layout of `source`, for every handle to it.
void rebind(const Tensor& tensor, const Tensor& source);

/// Exchanges all that the two are, memory and history alike, for every handle to them.
void trade_places(const Tensor& a, const Tensor& b);

/// Gives a contiguous tensor that nothing else refers to another shape of as many elements.
void relabel(const Tensor& tensor, IntArrayRef sizes);

/// Whether this handle is the only way to reach the tensor's memory. If so it stops being a view.
bool take_sole_ownership(const Tensor& tensor);

/// A number that stands as an operand: a tensor of no dimensions, on no device.
Tensor make_number(Scalar value);
inline bool is_number(const Tensor& tensor) { return impl(tensor).device == nullptr; }
Scalar number_value(const Tensor& number);

inline bool is_dense(const Tensor& tensor) {
  return tensor.is_contiguous() || is_dense(tensor.sizes(), tensor.strides());
}

/// Whether it is all of a shaped buffer, in the buffer's own shape.
bool is_whole(const Tensor& tensor);

/// The dimensions as `format` lays them out, outermost first. Throws if it is not for this rank.
Dims format_order(MemoryFormat format, size_t rank);

}  // namespace tenon::detail
