#include "ops/window.hpp"

namespace tenon::detail {

void Window::check(std::string_view op, IntArrayRef shape) const {
  const size_t rank = kernel.size();
  if (rank < 1 || rank > 3 || shape.size() != rank + 2 || stride.size() != rank ||
      padding.size() != rank || dilation.size() != rank) {
    fail(
        "{}: expected 1 to 3 spatial dimensions, the same in the input {}, kernel {}, stride {}, "
        "padding {} and dilation {}",
        op, shape, kernel, stride, padding, dilation);
  }
  for (size_t d = 0; d < rank; ++d) {
    const auto [lowest, highest] = std::minmax({kernel[d], stride[d], dilation[d]});
    if (lowest < 1 || padding[d] < 0 || std::max(highest, padding[d]) > INT32_MAX) {
      fail(
          "{}: the kernel {}, stride {} and dilation {} must be 1 or more, the padding {} 0 or "
          "more, and all below 2^31",
          op, kernel, stride, dilation, padding);
    }
  }
}

Dims Window::count(std::string_view op, IntArrayRef shape, bool ceil_mode) const {
  check(op, shape);
  Dims counts;
  for (size_t d = 0; d < kernel.size(); ++d) {
    const int64_t size = shape[d + 2];
    const int64_t slack = size + 2 * padding[d] - (dilation[d] * (kernel[d] - 1) + 1) +
                          (ceil_mode ? stride[d] - 1 : 0);
    if (slack < 0 || size == 0) {
      fail("{}: a kernel of {} with dilation {} does not fit in the input {} with padding {}", op,
           kernel, dilation, shape, padding);
    }
    // Rounding up never adds a window that starts past the input.
    const int64_t last = slack / stride[d];
    counts.push_back(ceil_mode && last * stride[d] >= size + padding[d] ? last : last + 1);
  }
  return counts;
}

Dims Window::canvas_shape(IntArrayRef shape, IntArrayRef counts) const {
  Dims sizes = shape;
  for (size_t d = 0; d < kernel.size(); ++d) {
    sizes[d + 2] = std::max(shape[d + 2] + padding[d],
                            (counts[d] - 1) * stride[d] + dilation[d] * (kernel[d] - 1) + 1);
  }
  return sizes;
}

Tensor Window::canvas(IntArrayRef shape, IntArrayRef counts, Scalar value,
                      const TensorOptions& options) const {
  return full(canvas_shape(shape, counts), value, options);
}

Tensor Window::inside(const Tensor& canvas, IntArrayRef shape) const {
  Tensor part = canvas;
  for (size_t d = 0; d < kernel.size(); ++d) {
    part = part.narrow(static_cast<int64_t>(d) + 2, padding[d], shape[d + 2]);
  }
  return part;
}

Tensor Window::padded(const Tensor& x, IntArrayRef counts, Scalar value) const {
  if (canvas_shape(x.sizes(), counts) == x.sizes()) {
    return x;
  }
  Tensor result = room_for(canvas(x.sizes(), counts, value, x.options()), {x});
  inside(result, x.sizes()).copy_(x);
  return result;
}

Tensor Window::tap(const Tensor& canvas, IntArrayRef counts, int64_t position) const {
  Tensor met = canvas;
  for (size_t d = kernel.size(); d-- > 0; position /= kernel[d]) {
    const int64_t first = position % kernel[d] * dilation[d];
    met = met.slice(static_cast<int64_t>(d) + 2, first, first + (counts[d] - 1) * stride[d] + 1,
                    stride[d]);
  }
  return met;
}

Dims per_dimension(std::string_view op, std::string_view name, IntArrayRef given, int64_t count) {
  if (given.size() != 1 && std::ssize(given) != count) {
    fail("{}: the {} is {}; expected one value or {}", op, name, given, count);
  }
  return given.size() == 1 ? Dims(count, given[0]) : Dims(given);
}

bool is_channels_last(const Tensor& x) {
  if (x.dim() < 3 || x.is_contiguous()) {
    return false;
  }
  Dims order = first_dims(x.dim());
  order.erase(1);
  order.push_back(1);
  return same_strides(x.sizes(), x.strides(), dense_strides(x.sizes(), order));
}

Tensor empty_images_like(const Tensor& like, DType dtype, IntArrayRef shape) {
  DeviceState& device = *impl(like).device;
  return is_channels_last(like) ? allocate_in_order_of(like, device, dtype, shape)
                                : allocate(device, dtype, shape);
}

Tensor with_batch_dim(std::string_view op, const Tensor& x, int64_t count) {
  if (x.dim() != count + 1 && x.dim() != count + 2) {
    fail("{}: expected an input of {} or {} dimensions, not the shape {}", op, count + 1, count + 2,
         x.sizes());
  }
  return x.dim() == count + 1 ? x.unsqueeze(0) : x;
}

Tensor zero_padded(const Tensor& x, IntArrayRef before, IntArrayRef after) {
  Dims amounts;
  for (size_t d = before.size(); d-- > 0;) {
    amounts.append({before[d], after[d]});
  }
  return IntArrayRef(amounts) == Dims(amounts.size(), 0) ? x : constant_pad_nd(x, amounts);
}

}  // namespace tenon::detail
