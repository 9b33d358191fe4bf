// Views of a storage with any layout or dtype. The derivative of as_strided also serves every view
// whose base was written to.
#include "ops/define.hpp"
#include "tensor/overlap.hpp"

namespace tenon {
namespace {

struct StridedLayout {
  IntArrayRef sizes;
  IntArrayRef strides;
  int64_t offset;
};

/// The stretch of storage that an input and its view lie in, as a tensor of one dimension.
class Stretch {
 public:
  Stretch(const StridedLayout& a, const StridedLayout& b, const TensorOptions& options)
      : options_(options) {
    const Reach reach_a = reach(a.sizes, a.strides);
    const Reach reach_b = reach(b.sizes, b.strides);
    start_ = std::min(a.offset + reach_a.low, b.offset + reach_b.low);
    length_ = std::max(a.offset + reach_a.high, b.offset + reach_b.high) - start_ + 1;
  }

  Tensor read(const Tensor& stretch, const StridedLayout& layout) const {
    return stretch.as_strided(layout.sizes, layout.strides, layout.offset - start_);
  }

  /// Zeros, with `values` added where `layout` puts them.
  Tensor spread(const Tensor& values, const StridedLayout& layout) const {
    Tensor stretch = room_for(zeros({length_}, options_), {values});
    if (const Tensor target = read(stretch, layout); !self_overlap(target)) {
      target.copy_(values);
      return stretch;
    }
    const Tensor positions = read(arange(length_, values.device()), layout);
    return scattered(stretch, 0, positions.flatten(), values.flatten(), TENON_COMBINE_SUM);
  }

  /// Indices of the input that name one element share it evenly.
  Tensor shared_out(const Tensor& stretch, const StridedLayout& input) const {
    if (!self_overlap(read(stretch, input))) {
      return stretch;
    }
    return stretch / maximum(spread(ones(input.sizes, options_), input), 1);
  }

 private:
  TensorOptions options_;
  int64_t start_;
  int64_t length_;
};

/// Carries `v` from one of the two layouts to the other.
Tensor carried(const Point& at, const Tensor& v, bool forward) {
  const StridedLayout view{at.list(0), at.list(1), at.integer(2)};
  const StridedLayout input{at.input_shape(), at.list(3), at.integer(4)};
  const StridedLayout& from = forward ? input : view;
  const StridedLayout& to = forward ? view : input;
  if (product(view.sizes) == 0 || product(input.sizes) == 0) {
    return zeros(to.sizes, v.options());
  }
  const Stretch stretch(view, input, v.options());
  return stretch.read(stretch.shared_out(stretch.spread(v, from), input), to);
}

const Op as_strided_op({
    .signature = "as_strided(x; size: ints, stride: ints, offset: int, x_stride: ints, "
                 "x_offset: int) -> out",
    .run =
        [](const Call& call) {
          call.out() = make_view(call.in(0), call.list(0), call.list(1), call.integer(2));
        },
    .derivatives = {{{
        .vjp = [](const Point& at, const Tensor& v) { return carried(at, v, false); },
        .jvp = [](const Point& at, const Tensor& v) { return carried(at, v, true); },
    }}},
});

/// Under vmap, a layout moves along with the example.
Reach reach_of_examples(const Tensor& x) {
  const Tensor all = all_exposed(x);
  const size_t levels = batch_of(x).size();
  return reach(all.sizes().slice(0, levels), all.strides().slice(0, levels));
}

int64_t stored_elements(const Tensor& x) {
  return static_cast<int64_t>(impl(x).storage->bytes) / x.element_size() -
         reach_of_examples(x).high;
}

}  // namespace

Tensor detail::restrided(const Tensor& x, IntArrayRef size, IntArrayRef stride, int64_t offset) {
  return call(as_strided_op, {x}, {size, stride, offset, x.strides(), x.storage_offset()});
}

/// A view of the tensor's storage with any layout that stays inside it. Strides may be negative.
/// @op method view
Tensor as_strided(const Tensor& self, IntArrayRef size, IntArrayRef stride,
                  std::optional<int64_t> storage_offset /*= {}*/) {
  if (size.size() != stride.size()) {
    fail("as_strided: the shape {} and the strides {} differ in length", size, stride);
  }
  for (const BatchDim& examples : batch_of(self)) {
    if (examples.size > 1 && examples.stride != 0 &&
        std::abs(examples.stride) < reach(self.sizes(), self.strides()).extent()) {
      fail("as_strided: vmap's examples are interleaved in this storage. Call contiguous() first.");
    }
  }
  if (Recorder* const recording = recorder(); recording != nullptr && storage_offset) {
    recording->pin_offset(self);
  }
  const int64_t offset = storage_offset.value_or(self.storage_offset());
  const int64_t stored = stored_elements(self);
  const bool is_empty = checked_numel(size) == 0;
  const Reach span = reach(size, stride);
  if (is_empty ? std::abs(static_cast<double>(offset)) > 0x1p58
               : offset < -span.low - reach_of_examples(self).low || offset >= stored - span.high) {
    fail("as_strided: the shape {} with strides {} from offset {} leaves a storage of {} elements",
         size, stride, offset, stored);
  }
  return restrided(self, size, stride, offset);
}

/// The tensor over a copy of its storage in which the as_strided view holds `src`.
/// @op method
Tensor as_strided_scatter(const Tensor& self, const Tensor& src, IntArrayRef size,
                          IntArrayRef stride, std::optional<int64_t> storage_offset /*= {}*/) {
  if (src.sizes() != size) {
    fail("as_strided_scatter: src has the shape {}, and its place {}", src.sizes(), size);
  }
  const Tensor result =
      self_overlap(self) ? room_for(self.clone(), {src})
                         : room_for(self.as_strided({stored_elements(self)}, {1}, 0).clone(), {src})
                               .as_strided(self.sizes(), self.strides(), self.storage_offset());
  result.as_strided(size, stride, storage_offset).copy_(src);
  return result;
}

/// The same bytes as another dtype, outside autograd. If its size differs, so does the last
/// dimension's, which must have the stride 1.
/// @op method_only view
Tensor view(const Tensor& self, DType dtype) {
  if (dtype == self.dtype()) {
    return alias(self);
  }
  if (is_batched(self) && (self.dim() != 0 || element_size(dtype) == self.element_size())) {
    const BatchDim examples = batch_of(self).back();
    return hidden(view(exposed(self, examples), dtype), examples.level);
  }
  const DeviceState& device = *impl(self).device;
  if (is_quantized(dtype)) {
    fail<TypeError>("view: {} needs a scale. Use _make_per_tensor_quantized_tensor().", dtype);
  }
  if (!contains(device.info.dtypes, carrier_of(dtype))) {
    fail<TypeError>("view: {} has no {}", device.label, dtype);
  }
  const bool same_bytes = element_size(dtype) == 1 && carrier_of(dtype) == carrier_of(self.dtype());
  if (device.has_shaped_buffers() && !same_bytes) {
    fail("view: {} keeps {} in a format of its own, which cannot be read as {}. View it on cpu.",
         device.label, self.dtype(), dtype);
  }
  Dims sizes = self.sizes();
  Dims strides = self.strides();
  int64_t offset = self.storage_offset();
  const int64_t wanted = element_size(dtype);
  bool fits = true;
  const auto recount = [&](int64_t& elements) {
    fits = fits && elements * self.element_size() % wanted == 0;
    elements = elements * self.element_size() / wanted;
  };
  if (wanted != self.element_size()) {
    fits = self.dim() != 0 && strides.back() == 1;
    for (int64_t d = 0; d < self.dim(); ++d) {
      recount(d + 1 == self.dim() ? sizes[d] : strides[d]);
    }
    recount(offset);
  }
  refuse_sparse("view", self);
  const Storage& storage = *impl(self).storage;
  const uint64_t address = storage.is_borrowed() ? reinterpret_cast<uintptr_t>(storage.buffer) : 0;
  if (!fits || (address + storage.offset) % wanted != 0) {
    fail("view: {} of the shape {}, with strides {} from offset {}, does not divide into {}",
         self.dtype(), self.sizes(), self.strides(), self.storage_offset(), dtype);
  }
  show_to_recorder(self);
  Tensor result = make_tensor(impl(self).storage, dtype, sizes, strides, offset);
  impl(result).inference = self.is_inference();
  return result;
}

}  // namespace tenon
