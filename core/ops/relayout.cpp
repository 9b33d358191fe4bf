// Changing a tensor's own shape and strides, for every handle to it.
#include "ops/define.hpp"

namespace tenon {
namespace {

/// The graph knows a tensor by the shape that it had when it was recorded.
void check_changeable(std::string_view op, const Tensor& self) {
  if (self.requires_grad() || impl(self).node != nullptr) {
    fail(
        "{}: cannot change the shape of a tensor that autograd knows. Assign a view of it instead.",
        op);
  }
  if (self.is_inference() && !thread_state.inference) {
    fail("{}: an inference tensor cannot be changed in place outside inference mode", op);
  }
}

/// Takes the layout of `view`, which is over the same storage, and stays a view of what it was.
const Tensor& laid_out_as(std::string_view op, const Tensor& self, const Tensor& view) {
  check_changeable(op, self);
  TensorImpl& changed = impl(self);
  Tensor base = changed.base;
  const bool tracks_base = changed.tracks_base;
  rebind(self, view);
  changed.base = std::move(base);
  changed.tracks_base = tracks_base;
  return self;
}

}  // namespace

/// Like the others that change a shape in place, it refuses a tensor that takes part in autograd.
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

/// Shows the storage from the tensor's offset on in another shape, without gaps. Elements past its
/// end hold nothing in particular, and can be added only while no other tensor shares it.
/// @op method_only
const Tensor& resize_(const Tensor& self, IntArrayRef size,
                      MemoryFormat memory_format /*= MemoryFormat::Contiguous*/) {
  if (size == self.sizes() && memory_format == MemoryFormat::Contiguous) {
    return self;
  }
  check_changeable("resize_", self);
  const Dims strides = dense_strides(size, format_order(memory_format, size.size()));
  const Storage& storage = *impl(self).storage;
  const int64_t offset = self.storage_offset();
  const int64_t room = static_cast<int64_t>(storage.bytes) / self.element_size() - offset;
  if (product(size) == 0 || (offset >= 0 && product(size) <= room)) {
    return laid_out_as("resize_", self, make_alias(self, size, strides, offset));
  }
  const bool alone = storage.references.load(std::memory_order_acquire) == 1;
  if (storage.is_borrowed() || !(alone || take_sole_ownership(self))) {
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

/// @op method_only
const Tensor& resize_as_(const Tensor& self, const Tensor& the_template,
                         MemoryFormat memory_format /*= MemoryFormat::Contiguous*/) {
  return resize_(self, Dims(the_template.sizes()), memory_format);
}

}  // namespace tenon
