// Changing a tensor's own shape and strides, for every handle to it.
#include "ops/define.hpp"

namespace tenon {
namespace {

/// The graph knows a tensor by the shape that it had when it was recorded.
void check_changeable(std::string_view op, const Tensor& self) {
  refuse_sparse(op, self);
  if (self.requires_grad() || impl(self).node != nullptr) {
    fail("{}: autograd cannot follow this change of the tensor's shape. Use a view of it.", op);
  }
  if (self.is_inference() && !thread_state.inference) {
    fail("{}: an inference tensor cannot be changed in place outside inference mode", op);
  }
}

/// Takes the layout and the history of `view`, a new view of it, and stays a view of what it was.
const Tensor& laid_out_as(std::string_view op, const Tensor& self, const Tensor& view) {
  TensorImpl& changed = impl(self);
  TensorImpl& model = impl(view);
  if (model.node == nullptr || self.is_leaf()) {
    check_changeable(op, self);
  } else {
    std::swap(changed.node, model.node);
    std::swap(changed.node_output, model.node_output);
    changed.history += changed.base.defined() ? 0 : 1;
  }
  Tensor base = changed.base;
  const bool tracks_base = changed.tracks_base;
  rebind(self, view);
  changed.base = std::move(base);
  changed.tracks_base = tracks_base;
  return self;
}

}  // namespace

/// Like the others that change a shape in place, it refuses a leaf that requires grad, and ends an
/// earlier retain_grad().
/// @op method_only
const Tensor& transpose_(const Tensor& self, int64_t dim0, int64_t dim1) {
  return laid_out_as("transpose_", self, transpose(self, dim0, dim1));
}

/// @op method_only
const Tensor& t_(const Tensor& self) { return laid_out_as("t_", self, t(self)); }

/// @op method_only
const Tensor& unsqueeze_(const Tensor& self, int64_t dim) {
  return laid_out_as("unsqueeze_", self, unsqueeze(self, dim));
}

/// @op method_only
const Tensor& squeeze_(const Tensor& self, IntArrayRef dim) {
  return laid_out_as("squeeze_", self, squeeze(self, dim));
}

/// @op method_only
const Tensor& squeeze_(const Tensor& self) { return laid_out_as("squeeze_", self, squeeze(self)); }

/// It refuses any tensor that requires grad, whose views might come to lie outside it.
/// @op method
const Tensor& as_strided_(const Tensor& self, IntArrayRef size, IntArrayRef stride,
                          std::optional<int64_t> storage_offset /*= {}*/) {
  check_changeable("as_strided_", self);
  return laid_out_as("as_strided_", self, as_strided(self, size, stride, storage_offset));
}

/// Shows the storage from the tensor's offset on in another shape, without gaps. Elements past its
/// end hold nothing in particular, and can be added only while no other tensor shares it.
/// @op method_only
const Tensor& resize_(const Tensor& self, IntArrayRef size,
                      MemoryFormat memory_format /*= MemoryFormat::Contiguous*/) {
  if (size == self.sizes() && memory_format == MemoryFormat::Contiguous) {
    return self;
  }
  check_changeable("resize_", self);
  if (is_batched(self)) {
    fail("resize_: vmap cannot resize a batched tensor. Make a new one with new_empty().");
  }
  const Dims strides = dense_strides(size, format_order(memory_format, size.size()));
  const Storage& storage = *impl(self).storage;
  const int64_t offset = self.storage_offset();
  const int64_t room = static_cast<int64_t>(storage.bytes) / self.element_size() - offset;
  if (product(size) == 0 || (offset >= 0 && product(size) <= room)) {
    return laid_out_as("resize_", self, make_alias(self, size, strides, offset));
  }
  spoil_recording("it grows a tensor with resize_()");
  const bool alone = storage.references.load(std::memory_order_acquire) == 1;
  if (storage.bytes != 0 && (storage.is_borrowed() || !(alone || take_sole_ownership(self)))) {
    fail("resize_: cannot grow {} to {}, as its memory is shared. Resize a clone() of it.",
         self.sizes(), size);
  }
  const Tensor grown = allocate(*impl(self).device, self.dtype(), size, strides);
  if (offset >= 0 && room > 0) {
    make_alias(grown, {room}, {1}, 0).copy_(make_alias(self, {room}, {1}, offset));
  }
  rebind(self, grown);
  return self;
}

/// @op method
const Tensor& resize_as_(const Tensor& self, const Tensor& the_template,
                         MemoryFormat memory_format /*= MemoryFormat::Contiguous*/) {
  return resize_(self, Dims(the_template.sizes()), memory_format);
}

}  // namespace tenon
