// Convolution. It and its two backward ops are each other's derivatives.
#include "ops/convolution.hpp"

#include "dispatch/job.hpp"

namespace tenon {
namespace {

/// The three ops' attributes, with the shapes that they connect.
class Geometry {
 public:
  /// Throws if the shapes and attributes do not fit together.
  Geometry(Attrs attrs, IntArrayRef input, IntArrayRef weight) : groups_(attrs[3].integer()) {
    if (input.size() < 3 || weight.size() != input.size()) {
      fail("convolution: an input of the shape {} does not fit a weight of the shape {}", input,
           weight);
    }
    window = {weight.slice(2), attrs[0].list(), attrs[1].list(), attrs[2].list()};
    counts = window.count("convolution", input);
    if (groups_ < 1 || weight[0] % groups_ != 0 || input[1] % groups_ != 0 ||
        input[1] / groups_ != weight[1]) {
      fail(
          "convolution: with {} groups, the weight {} does not fit the {} channels of the input {}",
          groups_, weight, input[1], input);
    }
    output = Dims{input[0], weight[0]};
    output.append(counts);
  }

  void expect_gradient(const Tensor& grad) const {
    if (grad.sizes() != output) {
      fail("convolution: expected a gradient of the shape {}, not {}", output, grad.sizes());
    }
  }

  // The decompositions take one position in the kernel at a time, as a batch of matrix products
  // with one per group, so their scratch is no larger than their operands.

  /// [n, c, windows...] as [groups, c / groups, n * windows].
  Tensor as_matrices(const Tensor& x) const {
    return x.transpose(0, 1).reshape({groups_, x.size(1) / groups_, -1});
  }
  Tensor from_matrices(const Tensor& matrices) const {
    Dims shape = {-1, output[0]};
    shape.append(counts);
    return matrices.view(shape).transpose(0, 1);
  }
  /// A weight as [groups, o / groups, c / groups, positions].
  Tensor by_position(const Tensor& weight) const {
    return weight.reshape({groups_, -1, weight.size(1), window.tap_count()});
  }

  Window window;
  Dims counts;
  Dims output;

 private:
  int64_t groups_;
};

Tensor channel_bias(const Tensor& bias, int64_t rank) {
  return bias.view(Dims(rank, 1).with(1, bias.numel()));
}

Results forward_by_taps(const Call& call) {
  const Geometry geometry(call.attrs, call.in(0).sizes(), call.in(1).sizes());
  const Window& window = geometry.window;
  const Tensor canvas = window.padded(call.in(0), geometry.counts, 0);
  const Tensor weights = geometry.by_position(call.in(1));
  Tensor total;
  for (int64_t position = 0; position < window.tap_count(); ++position) {
    const Tensor met = geometry.as_matrices(window.tap(canvas, geometry.counts, position));
    const Tensor share = bmm(weights.select(3, position), met);
    total = total.defined() ? total.add_(share) : share;
  }
  const Tensor result = geometry.from_matrices(total);
  return call.in(2).defined() ? result.add_(channel_bias(call.in(2), result.dim())) : result;
}

Results backward_input_by_taps(const Call& call) {
  const Geometry geometry(call.attrs, call.out().sizes(), call.in(1).sizes());
  const Window& window = geometry.window;
  const Tensor grad = geometry.as_matrices(call.in(0));
  const Tensor weights = geometry.by_position(call.in(1));
  const Tensor canvas = room_for(
      window.canvas(call.out().sizes(), geometry.counts, 0, grad.options()), {grad, weights});
  for (int64_t position = 0; position < window.tap_count(); ++position) {
    const Tensor share = bmm(weights.select(3, position).transpose(1, 2), grad);
    window.tap(canvas, geometry.counts, position) += geometry.from_matrices(share);
  }
  return window.inside(canvas, call.out().sizes());
}

Results backward_weight_by_taps(const Call& call) {
  const Geometry geometry(call.attrs, call.in(1).sizes(), call.out().sizes());
  const Window& window = geometry.window;
  const Tensor grad = geometry.as_matrices(call.in(0));
  const Tensor canvas = window.padded(call.in(1), geometry.counts, 0);
  Tensor result = empty(call.out().sizes(), grad.options());
  for (int64_t position = 0; position < window.tap_count(); ++position) {
    const Tensor met = geometry.as_matrices(window.tap(canvas, geometry.counts, position));
    bmm_out(geometry.by_position(result).select(3, position), grad, met.transpose(1, 2));
  }
  return result;
}

Tensor forward(const Tensor& x, const Tensor& weight, Attrs attrs);
Tensor backward_input(const Tensor& grad, const Tensor& weight, IntArrayRef shape, Attrs attrs);
Tensor backward_weight(const Tensor& grad, const Tensor& x, IntArrayRef shape, Attrs attrs);

const Op convolution_op({
    .signature = "convolution(x, weight, bias?; stride: ints, padding: ints, dilation: ints, "
                 "groups: int) -> out",
    .id = 75,
    .doc =
        "PyTorch's convolution, a cross-correlation, in 1 to 3 spatial dimensions: x is "
        "[n, c, ...], the weight [o, c / groups, ...], the bias [o] and the output [n, o, ...]. "
        "The lists have one entry per spatial dimension. Padding is zeros on both sides; times a "
        "weight that is not finite, it may or may not give NaN.",
    .dtypes = dtypes::floating,
    .accuracy = Accuracy::accumulated,
    .autocast = AutocastClass::lower,
    .shape =
        [](const Call& call, Inferred& result) {
          const Tensor& weight = call.in(1);
          result.shapes[0] = Geometry(call.attrs, call.in(0).sizes(), weight.sizes()).output;
          if (call.in(2).defined() && call.in(2).sizes() != weight.sizes().slice(0, 1)) {
            fail("convolution: a bias of the shape {} does not fit a weight of the shape {}",
                 call.in(2).sizes(), weight.sizes());
          }
          for (const Tensor* operand : {&weight, &call.in(0)}) {
            result.order = is_channels_last(*operand) ? operand : result.order;
          }
        },
    .when_empty =
        [](const Call& call) {
          const WithoutLayers below_all;
          if (call.in(2).defined()) {
            copy_into(call.out(), channel_bias(call.in(2), call.out().dim()));
          } else {
            fill_with(call.out(), 0);
          }
        },
    .decompose = forward_by_taps,
    .derivatives = {{
        {reads::in1,
         [](const Point& at, const Tensor& v) {
           return backward_input(v, at.in(1), at.input_shape(), at.attrs());
         },
         [](const Point& at, const Tensor& v) { return forward(v, at.in(1), at.attrs()); }},
        {reads::in0,
         [](const Point& at, const Tensor& v) {
           const auto [grad, x] = with_examples_along(at, 0, v, at.in(0));
           return backward_weight(grad, x, at.input_shape(), at.attrs());
         },
         [](const Point& at, const Tensor& v) { return forward(at.in(0), v, at.attrs()); }},
        {reads::nothing,
         [](const Point&, const Tensor& v) {
           Dims others = first_dims(v.dim());
           others.erase(1);
           return v.sum(others);
         },
         [](const Point& at, const Tensor& v) {
           return channel_bias(v, std::ssize(at.result_shape()));
         }},
    }},
    .samples =
        "[2,3,6,5] [4,3,3,3] [4] stride=(1,1) padding=(1,1) dilation=(1,1) groups=1\n"
        "[1,4,7,8] [6,2,2,3] - stride=(2,1) padding=(0,2) dilation=(1,2) groups=2\n"
        "[2,3,5,5] [3,1,3,3] [3] stride=(2,2) padding=(1,1) dilation=(1,1) groups=3\n"
        "[2,17,3,3] [19,17,1,1] - stride=(1,1) padding=(0,0) dilation=(1,1) groups=1\n"
        "[2,2,11] [3,2,3] [3] stride=(3) padding=(4) dilation=(2) groups=1\n"
        "[1,2,4,3,5] [2,2,2,2,3] [2] stride=(1,2,1) padding=(0,1,1) dilation=(2,1,1) groups=1\n"
        "[0,2,4,4] [3,2,3,3] [3] stride=(1,1) padding=(0,0) dilation=(1,1) groups=1",
});

const Op backward_input_op({
    .signature = "convolution_backward_input(grad, weight; stride: ints, padding: ints, "
                 "dilation: ints, groups: int) -> out",
    .id = 76,
    .doc = "The gradient of a convolution by its x, whose shape the output has: a transposed "
           "convolution. An element that no window meets is 0.",
    .dtypes = dtypes::floating,
    .accuracy = Accuracy::accumulated,
    .needs_output = true,
    .shape =
        [](const Call& call, Inferred& result) {
          result.shapes[0] = call.out().sizes();
          Geometry(call.attrs, result.shapes[0], call.in(1).sizes()).expect_gradient(call.in(0));
        },
    .decompose = backward_input_by_taps,
    .derivatives = {{
        {reads::in1,
         [](const Point& at, const Tensor& v) { return forward(v, at.in(1), at.attrs()); },
         [](const Point& at, const Tensor& v) {
           return backward_input(v, at.in(1), at.result_shape(), at.attrs());
         }},
        {reads::in0,
         [](const Point& at, const Tensor& v) {
           const auto [grad, x] = with_examples_along(at, 0, at.in(0), v);
           return backward_weight(grad, x, at.input_shape(), at.attrs());
         },
         [](const Point& at, const Tensor& v) {
           return backward_input(at.in(0), v, at.result_shape(), at.attrs());
         }},
    }},
    .samples =
        "[2,4,6,5] [4,3,3,3] -> [2,3,6,5] stride=(1,1) padding=(1,1) dilation=(1,1) groups=1\n"
        "[1,6,3,8] [6,2,2,3] -> [1,4,7,8] stride=(2,1) padding=(0,2) dilation=(1,2) groups=2\n"
        "[2,3,3,3] [3,1,3,3] -> [2,3,5,5] stride=(2,2) padding=(1,1) dilation=(1,1) groups=3\n"
        "[2,3,5] [3,2,3] -> [2,2,11] stride=(3) padding=(4) dilation=(2) groups=1\n"
        "[1,2,2,2,5] [2,2,2,2,3] -> [1,2,4,3,5] stride=(1,2,1) padding=(0,1,1) "
        "dilation=(2,1,1) groups=1",
});

const Op backward_weight_op({
    .signature = "convolution_backward_weight(grad, x; stride: ints, padding: ints, "
                 "dilation: ints, groups: int) -> out",
    .id = 77,
    .doc = "The gradient of a convolution by its weight, whose shape the output has.",
    .dtypes = dtypes::floating,
    .accuracy = Accuracy::accumulated,
    .needs_output = true,
    .shape =
        [](const Call& call, Inferred& result) {
          result.shapes[0] = call.out().sizes();
          Geometry(call.attrs, call.in(1).sizes(), result.shapes[0]).expect_gradient(call.in(0));
        },
    .decompose = backward_weight_by_taps,
    .derivatives = {{
        {reads::in1,
         [](const Point& at, const Tensor& v) { return forward(at.in(1), v, at.attrs()); },
         [](const Point& at, const Tensor& v) {
           return backward_weight(v, at.in(1), at.result_shape(), at.attrs());
         }},
        {reads::in0,
         [](const Point& at, const Tensor& v) {
           return backward_input(at.in(0), v, at.input_shape(), at.attrs());
         },
         [](const Point& at, const Tensor& v) {
           return backward_weight(at.in(0), v, at.result_shape(), at.attrs());
         }},
    }},
    .samples =
        "[2,4,6,5] [2,3,6,5] -> [4,3,3,3] stride=(1,1) padding=(1,1) dilation=(1,1) groups=1\n"
        "[1,6,3,8] [1,4,7,8] -> [6,2,2,3] stride=(2,1) padding=(0,2) dilation=(1,2) groups=2\n"
        "[2,3,3,3] [2,3,5,5] -> [3,1,3,3] stride=(2,2) padding=(1,1) dilation=(1,1) groups=3\n"
        "[2,3,5] [2,2,11] -> [3,2,3] stride=(3) padding=(4) dilation=(2) groups=1\n"
        "[1,2,2,2,5] [1,2,4,3,5] -> [2,2,2,2,3] stride=(1,2,1) padding=(0,1,1) "
        "dilation=(2,1,1) groups=1\n"
        "[0,3,2,2] [0,2,4,4] -> [3,2,3,3] stride=(1,1) padding=(0,0) dilation=(1,1) groups=1",
});

Tensor forward(const Tensor& x, const Tensor& weight, Attrs attrs) {
  return call(convolution_op, {x, weight, Tensor()}, attrs);
}

Tensor backward_input(const Tensor& grad, const Tensor& weight, IntArrayRef shape, Attrs attrs) {
  Tensor result = empty_images_like(grad, grad.dtype(), shape);
  call(backward_input_op, {grad, weight}, attrs, in_place(result));
  return result;
}

Tensor backward_weight(const Tensor& grad, const Tensor& x, IntArrayRef shape, Attrs attrs) {
  Tensor result = empty(shape, grad.options());
  call(backward_weight_op, {grad, x}, attrs, in_place(result));
  return result;
}

/// Whether a call is one on int64, for the decompositions to take, and not the ops.
bool takes_integers(const Tensor& x, const Tensor& weight) {
  return x.dtype() == kInt64 && weight.dtype() == kInt64;
}

}  // namespace

Tensor detail::convolved(const Tensor& x, const Tensor& weight, const Tensor& bias, Attrs attrs) {
  if (!takes_integers(x, weight)) {
    return call(convolution_op, {x, weight, bias}, attrs);
  }
  const Tensor result =
      room_for(x.new_zeros(Geometry(attrs, x.sizes(), weight.sizes()).output), {weight, bias});
  if (x.numel() != 0 && weight.numel() != 0) {
    result.copy_(forward_by_taps({convolution_op, {x, weight, Tensor()}, attrs, {}})[0]);
  }
  return bias.defined() ? result.add_(channel_bias(bias, result.dim())) : result;
}

Tensor detail::convolved_back(const Tensor& x, const Tensor& weight, IntArrayRef shape,
                              Attrs attrs) {
  if (!takes_integers(x, weight)) {
    return backward_input(x, weight, shape, attrs);
  }
  Tensor result = room_for(x.new_zeros(shape), {weight});
  if (x.numel() != 0 && weight.numel() != 0) {
    result.copy_(backward_input_by_taps({backward_input_op, {x, weight}, attrs, {&result}})[0]);
  }
  return result;
}

}  // namespace tenon
