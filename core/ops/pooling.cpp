// Max pooling and its inverse.
#include <cmath>

#include "ops/integer_range.hpp"
#include "ops/layers.hpp"
#include "ops/window.hpp"

namespace tenon {
namespace {

Window window_of(Attrs attrs) {
  return {attrs[0].list(), attrs[1].list(), attrs[2].list(), attrs[3].list()};
}

/// With dilation, a window can step over all of a small input.
bool every_window_meets_input(const Window& window, size_t d, int64_t size, int64_t count) {
  for (int64_t i = 0; i < count && i * window.stride[d] < window.padding[d]; ++i) {
    const int64_t gap = window.padding[d] - i * window.stride[d];
    const int64_t taps_before = (gap + window.dilation[d] - 1) / window.dilation[d];
    if (taps_before >= window.kernel[d] || taps_before * window.dilation[d] - gap >= size) {
      return false;
    }
  }
  return true;
}

Dims pooled_shape(Attrs attrs, IntArrayRef input) {
  const Window window = window_of(attrs);
  const Dims counts = window.count("max_pool", input, attrs[4].integer() != 0);
  for (size_t d = 0; d < counts.size(); ++d) {
    if (2 * window.padding[d] > window.kernel[d] ||
        !every_window_meets_input(window, d, input[d + 2], counts[d])) {
      fail(
          "max_pool: the padding {} is more than half of the kernel {}, or leaves a window with no "
          "element of the input {}",
          window.padding, window.kernel, input);
    }
  }
  Dims shape = input.slice(0, 2);
  shape.append(counts);
  return shape;
}

void max_pool_shape(const Call& call, Inferred& result) {
  const Tensor& x = call.in(0);
  result.shapes[1] = result.shapes[0] = pooled_shape(call.attrs, x.sizes());
  result.order = is_channels_last(x) ? &x : nullptr;
}

/// A canvas with each element's position among its channel's, and -1 for padding.
Tensor places_in(const Window& window, IntArrayRef input, IntArrayRef counts, Device device) {
  const Tensor plane = arange(product(input.slice(2)), device);
  return window.padded(plane.view(Dims(input).with(0, 1).with(1, 1)), counts, -1);
}

Scalar lowest_of(const Tensor& x) {
  if (x.is_floating_point()) {
    return -INFINITY;
  }
  return x.dtype() == kUInt8 ? 0 : ~greatest_integer(x.dtype(), x.device());
}

Results max_pool_by_taps(const Call& call) {
  const Tensor& x = call.in(0);
  const Window window = window_of(call.attrs);
  const IntArrayRef counts = call.out().sizes().slice(2);
  const Tensor places = places_in(window, x.sizes(), counts, x.device());
  const Tensor canvas = window.padded(x, counts, lowest_of(x));

  Tensor best = window.tap(canvas, counts, 0);
  Tensor best_place = window.tap(places, counts, 0);
  for (int64_t position = 1; position < window.tap_count(); ++position) {
    const Tensor value = window.tap(canvas, counts, position);
    // Padding is never greater, and anything replaces it.
    const Tensor wins = (value > best) | (best_place < 0) | (isnan(value) > isnan(best));
    best = where(wins, value, best);
    best_place = where(wins, window.tap(places, counts, position), best_place);
  }
  return {best, best_place};
}

// Going by taps needs no scatter, whose sums a GPU takes in any order.
Results max_pool_backward_by_taps(const Call& call) {
  const Tensor& grad = call.in(0);
  const Window window = window_of(call.attrs);
  const IntArrayRef shape = call.out().sizes();
  const IntArrayRef counts = grad.sizes().slice(2);
  const Tensor places = places_in(window, shape, counts, grad.device());
  const Tensor canvas = window.canvas(shape, counts, 0, grad.options());
  for (int64_t position = 0; position < window.tap_count(); ++position) {
    window.tap(canvas, counts, position) +=
        where(window.tap(places, counts, position) == call.in(1), grad, 0);
  }
  return window.inside(canvas, shape);
}

/// The element of each window that `indices` names, or 0 if it names none of them.
Tensor chosen(const Tensor& x, const Tensor& indices, Attrs attrs) {
  const Window window = window_of(attrs);
  const IntArrayRef counts = indices.sizes().slice(2);
  const Tensor places = places_in(window, x.sizes(), counts, x.device());
  const Tensor canvas = window.padded(x, counts, 0);
  Tensor result = zeros({}, x.options());
  for (int64_t position = 0; position < window.tap_count(); ++position) {
    result = where(window.tap(places, counts, position) == indices,
                   window.tap(canvas, counts, position), result);
  }
  return result;
}

Tensor unpooled(const Tensor& grad, const Tensor& indices, IntArrayRef shape, Attrs attrs);

const Op max_pool_backward_op({
    .signature = "max_pool_backward(grad, indices: int64; kernel: ints, stride: ints, "
                 "padding: ints, dilation: ints, ceil_mode: bool) -> out",
    .id = 100,
    .doc = "The gradient of a max_pool by its x, whose shape the output has: each element is the "
           "sum of grad over the windows that hold it and whose index names it. An index that "
           "names no element of its own window adds nothing, and is no error.",
    .dtypes = dtypes::floating,
    .accuracy = Accuracy::accumulated,
    .needs_output = true,
    .shape =
        [](const Call& call, Inferred& result) {
          result.shapes[0] = call.out().sizes();
          expect_shape(call, 0, pooled_shape(call.attrs, result.shapes[0]));
          expect_shape(call, 1, call.in(0).sizes());
        },
    .decompose = max_pool_backward_by_taps,
    .derivatives = {{{
        reads::in1,
        [](const Point& at, const Tensor& v) { return chosen(v, at.in(1), at.attrs()); },
        [](const Point& at, const Tensor& v) {
          return unpooled(v, at.in(1), at.result_shape(), at.attrs());
        },
    }}},
    .samples = "[2,7,2,2] [2,7,2,2]:index(16) -> [2,7,4,4] kernel=(2,2) stride=(2,2) padding=(0,0) "
               "dilation=(1,1) ceil_mode=false\n"
               "[1,17,3,3] [1,17,3,3]:index(12) -> [1,17,4,3] kernel=(3,2) stride=(2,1) "
               "padding=(1,1) dilation=(1,2) ceil_mode=true\n"
               "[2,3,5] [2,3,5]:index(5) -> [2,3,5] kernel=(3) stride=(1) padding=(1) dilation=(1) "
               "ceil_mode=false\n"
               "[3,2,3,2,1] [3,2,3,2,1]:index(18) -> [3,2,2,3,3] kernel=(2,3,2) stride=(1,2,2) "
               "padding=(1,1,0) dilation=(1,1,1) ceil_mode=false",
});

Tensor unpooled(const Tensor& grad, const Tensor& indices, IntArrayRef shape, Attrs attrs) {
  Tensor result = empty_images_like(indices, grad.dtype(), shape);
  call(max_pool_backward_op, {grad, indices}, attrs, in_place(result));
  return result;
}

const Op max_pool_op({
    .signature = "max_pool(x; kernel: ints, stride: ints, padding: ints, dilation: ints, "
                 "ceil_mode: bool) -> values, indices: int64",
    .id = 78,
    .doc = "The first greatest element of each window over x [n, c, ...], in 1 to 3 spatial "
           "dimensions, and its row-major position in them. NaN is greatest, and padding is never "
           "chosen: every window holds an element of x. With `ceil_mode` the last window may run "
           "past the padding; the outputs' shape says how many there are.",
    .dtypes = dtypes::floating,
    .shape = max_pool_shape,
    .decompose = max_pool_by_taps,
    .derivatives = {{{
        .reads = reads::out1,
        .vjp = [](const Point& at,
                  const Tensor& v) { return unpooled(v, at.out(1), at.input_shape(), at.attrs()); },
        .jvp =
            [](const Point& at, const Tensor& v) {
              return v.flatten(2).gather(2, at.out(1).flatten(2)).view(at.result_shape());
            },
    }}},
    .samples =
        "[2,3,6,8] kernel=(2,2) stride=(2,2) padding=(0,0) dilation=(1,1) ceil_mode=false\n"
        "[1,17,7,6] kernel=(3,2) stride=(2,1) padding=(1,1) dilation=(1,2) ceil_mode=true\n"
        "[2,2,10]:small kernel=(3) stride=(2) padding=(0) dilation=(1) ceil_mode=true\n"
        "[1,2,4,5,3]:negative kernel=(2,3,2) stride=(1,2,2) padding=(1,1,0) dilation=(1,1,1) "
        "ceil_mode=false\n"
        "[0,2,4] kernel=(2) stride=(2) padding=(0) dilation=(1) ceil_mode=false",
});

/// Integers have no kernels, and take the decomposition.
Results max_pool_of_integers(const Tensor& x, Attrs attrs) {
  Tensor values;
  Inferred inferred;
  max_pool_shape({max_pool_op, {x}, attrs, {}}, inferred);
  values = x.new_empty(inferred.shapes[0]);
  const Results found = max_pool_by_taps({max_pool_op, {x}, attrs, {&values}});
  return {values.copy_(found[0]), empty_like(values, kInt64).copy_(found[1])};
}

std::tuple<Tensor, Tensor> max_pool(std::string_view op, int64_t rank, const Tensor& self,
                                    IntArrayRef kernel_size, IntArrayRef stride,
                                    IntArrayRef padding, IntArrayRef dilation, bool ceil_mode) {
  const Tensor x = with_batch_dim(op, self, rank);
  const Dims kernel = per_dimension(op, "kernel", kernel_size, rank);
  const Dims steps = stride.empty() ? kernel : per_dimension(op, "stride", stride, rank);
  const Dims margins = per_dimension(op, "padding", padding, rank);
  const Dims gaps = per_dimension(op, "dilation", dilation, rank);
  const std::array<Attr, 5> attrs = {Attr(kernel), Attr(steps), Attr(margins), Attr(gaps),
                                     ceil_mode};
  const Results found = x.is_floating_point() || x.dtype() == kBool
                            ? call_for_all(max_pool_op, {x}, attrs)
                            : max_pool_of_integers(x, attrs);
  return {like_input(found[0], self), like_input(found[1], self)};
}

Tensor max_unpool(std::string_view op, int64_t rank, const Tensor& input, const Tensor& indices,
                  IntArrayRef kernel_size, IntArrayRef stride, IntArrayRef padding,
                  IntArrayRef output_size) {
  const Tensor x = with_batch_dim(op, input, rank);
  if (indices.dtype() != kInt64 || indices.sizes() != input.sizes()) {
    fail("{}: expected int64 indices of the shape {}, not {} of the shape {}", op, input.sizes(),
         indices.dtype(), indices.sizes());
  }
  const Dims kernel = per_dimension(op, "kernel", kernel_size, rank);
  const Dims steps = stride.empty() ? kernel : per_dimension(op, "stride", stride, rank);
  const Dims margins = per_dimension(op, "padding", padding, rank);
  const IntArrayRef wanted =
      std::ssize(output_size) == rank + 2 ? output_size.slice(2) : output_size;
  if (!wanted.empty() && std::ssize(wanted) != rank) {
    fail<ValueError>("{}: the output size is {}; expected {} or {} values", op, output_size, rank,
                     rank + 2);
  }
  Dims shape = x.sizes();
  for (int64_t d = 0; d < rank; ++d) {
    const int64_t usual = (shape[d + 2] - 1) * steps[d] + kernel[d] - 2 * margins[d];
    shape[d + 2] = wanted.empty() ? usual : wanted[d];
    if (shape[d + 2] < 0 || std::abs(shape[d + 2] - usual) >= steps[d]) {
      fail<ValueError>(
          "{}: the input {} cannot come from pooling the size {} with the kernel {}, stride {} "
          "and padding {}",
          op, input.sizes(), shape[d + 2], kernel, steps, margins);
    }
  }
  const Tensor planes =
      zeros({shape[0], shape[1], checked_numel(IntArrayRef(shape).slice(2))}, x.options());
  const Tensor values = x.flatten(2);
  return like_input(in_shape(planes.scatter(2, indices.reshape(values.sizes()), values), shape),
                    input);
}

}  // namespace

/// The greatest element of each window. The stride defaults to the kernel's size.
/// @op
Tensor max_pool1d(const Tensor& self, IntArrayRef kernel_size, IntArrayRef stride /*= {}*/,
                  IntArrayRef padding /*= 0*/, IntArrayRef dilation /*= 1*/,
                  bool ceil_mode /*= false*/) {
  return std::get<0>(
      max_pool("max_pool1d", 1, self, kernel_size, stride, padding, dilation, ceil_mode));
}

/// max_pool1d, and the position of each value among its channel's elements.
/// @op
std::tuple<Tensor, Tensor> max_pool1d_with_indices(const Tensor& self, IntArrayRef kernel_size,
                                                   IntArrayRef stride /*= {}*/,
                                                   IntArrayRef padding /*= 0*/,
                                                   IntArrayRef dilation /*= 1*/,
                                                   bool ceil_mode /*= false*/) {
  return max_pool("max_pool1d", 1, self, kernel_size, stride, padding, dilation, ceil_mode);
}

/// The greatest element of each window. The stride defaults to the kernel's size.
/// @op
/// @sample [2,5,6] kernel_size=(2)
Tensor max_pool2d(const Tensor& self, IntArrayRef kernel_size, IntArrayRef stride /*= {}*/,
                  IntArrayRef padding /*= 0*/, IntArrayRef dilation /*= 1*/,
                  bool ceil_mode /*= false*/) {
  return std::get<0>(
      max_pool("max_pool2d", 2, self, kernel_size, stride, padding, dilation, ceil_mode));
}

/// max_pool2d, and the position of each value among its channel's elements.
/// @op functional
std::tuple<Tensor, Tensor> max_pool2d_with_indices(const Tensor& self, IntArrayRef kernel_size,
                                                   IntArrayRef stride /*= {}*/,
                                                   IntArrayRef padding /*= 0*/,
                                                   IntArrayRef dilation /*= 1*/,
                                                   bool ceil_mode /*= false*/) {
  return max_pool("max_pool2d", 2, self, kernel_size, stride, padding, dilation, ceil_mode);
}

/// The greatest element of each window. The stride defaults to the kernel's size.
/// @op
Tensor max_pool3d(const Tensor& self, IntArrayRef kernel_size, IntArrayRef stride /*= {}*/,
                  IntArrayRef padding /*= 0*/, IntArrayRef dilation /*= 1*/,
                  bool ceil_mode /*= false*/) {
  return std::get<0>(
      max_pool("max_pool3d", 3, self, kernel_size, stride, padding, dilation, ceil_mode));
}

/// max_pool3d, and the position of each value among its channel's elements.
/// @op functional
std::tuple<Tensor, Tensor> max_pool3d_with_indices(const Tensor& self, IntArrayRef kernel_size,
                                                   IntArrayRef stride /*= {}*/,
                                                   IntArrayRef padding /*= 0*/,
                                                   IntArrayRef dilation /*= 1*/,
                                                   bool ceil_mode /*= false*/) {
  return max_pool("max_pool3d", 3, self, kernel_size, stride, padding, dilation, ceil_mode);
}

/// Zeros, with the values of max_pool1d_with_indices back in their places.
/// @op functional
Tensor max_unpool1d(const Tensor& input, const Tensor& indices, IntArrayRef kernel_size,
                    IntArrayRef stride /*= {}*/, IntArrayRef padding /*= 0*/,
                    IntArrayRef output_size /*= {}*/) {
  return max_unpool("max_unpool1d", 1, input, indices, kernel_size, stride, padding, output_size);
}

/// Zeros, with the values of max_pool2d_with_indices back in their places.
/// @op functional
/// @sample [2,2,1,1] [2,2,1,1]:index(6) kernel_size=(2,3)
Tensor max_unpool2d(const Tensor& input, const Tensor& indices, IntArrayRef kernel_size,
                    IntArrayRef stride /*= {}*/, IntArrayRef padding /*= 0*/,
                    IntArrayRef output_size /*= {}*/) {
  return max_unpool("max_unpool2d", 2, input, indices, kernel_size, stride, padding, output_size);
}

/// Zeros, with the values of max_pool3d_with_indices back in their places.
/// @op functional
Tensor max_unpool3d(const Tensor& input, const Tensor& indices, IntArrayRef kernel_size,
                    IntArrayRef stride /*= {}*/, IntArrayRef padding /*= 0*/,
                    IntArrayRef output_size /*= {}*/) {
  return max_unpool("max_unpool3d", 3, input, indices, kernel_size, stride, padding, output_size);
}

}  // namespace tenon
