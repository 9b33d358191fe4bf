// Convolution, its gradients, and pooling. They work on widened row-major copies of the operands.
#include <vector>

#include "kernels.hpp"
#include "row_major.hpp"

namespace tenon::reference {
namespace {

// One spatial dimension. The defaults stand for one that the operands do not have.
struct Axis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;

  // How many of a window's taps lie in the input, or no further than `margin` outside it.
  int64_t taps_within(int64_t window, int64_t margin) const {
    int64_t count = 0;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t position = window * stride - padding + tap * dilation;
      count += position >= -margin && position < input + margin ? 1 : 0;
    }
    return count;
  }

  // Calls visit(window, tap, position in the input) for each tap that is not on padding.
  void for_each_tap(auto visit) const {
    for (int64_t window = 0; window < output; ++window) {
      for (int64_t tap = 0; tap < taps; ++tap) {
        const int64_t position = window * stride - padding + tap * dilation;
        if (position >= 0 && position < input) {
          visit(window, tap, position);
        }
      }
    }
  }
};

// The windows that slide over one channel of `x` to give one channel of `y`.
class Windows {
 public:
  Windows(const DLTensor& x, const DLTensor& y, const int64_t* taps, const TenonAttr& stride,
          const TenonAttr& padding, const int64_t* dilation) {
    const int count = x.ndim - 2;
    for (int d = 0; d < count; ++d) {
      axes_[3 - count + d] = {x.shape[2 + d],    y.shape[2 + d],     taps[d],
                              stride.as.ints[d], padding.as.ints[d], dilation[d]};
    }
  }

  int64_t inputs() const { return axes_[0].input * axes_[1].input * axes_[2].input; }
  int64_t outputs() const { return axes_[0].output * axes_[1].output * axes_[2].output; }
  int64_t taps() const { return axes_[0].taps * axes_[1].taps * axes_[2].taps; }

  int64_t taps_within(int64_t window, bool count_padding) const {
    int64_t count = 1;
    for (int d = 2; d >= 0; window /= axes_[d--].output) {
      count *= axes_[d].taps_within(window % axes_[d].output, count_padding ? axes_[d].padding : 0);
    }
    return count;
  }

  // As Axis::for_each_tap, with row-major positions. Each window sees its taps in row-major order.
  void for_each_tap(auto visit) const {
    const Axis& h = axes_[1];
    const Axis& w = axes_[2];
    axes_[0].for_each_tap([&](int64_t window0, int64_t tap0, int64_t position0) {
      h.for_each_tap([&](int64_t window1, int64_t tap1, int64_t position1) {
        w.for_each_tap([&](int64_t window2, int64_t tap2, int64_t position2) {
          visit((window0 * h.output + window1) * w.output + window2,
                (tap0 * h.taps + tap1) * w.taps + tap2,
                (position0 * h.input + position1) * w.input + position2);
        });
      });
    });
  }

 private:
  std::array<Axis, 3> axes_;
};

// A convolution is the sum of the terms y[i] += x[j] * weight[k], and its gradients are sums over
// the same triples. Calls visit(i, j, k) for each. All three ops order their attributes alike.
void for_each_term(const TenonCall& call, const DLTensor& y, const DLTensor& x,
                   const DLTensor& weight, auto visit) {
  const Windows windows(x, y, weight.shape + 2, call.attrs[TENON_CONVOLUTION_STRIDE],
                        call.attrs[TENON_CONVOLUTION_PADDING],
                        call.attrs[TENON_CONVOLUTION_DILATION].as.ints);
  const int64_t group_outputs = y.shape[1] / call.attrs[TENON_CONVOLUTION_GROUPS].as.i;
  const int64_t group_inputs = weight.shape[1];
  for (int64_t o = 0; o < y.shape[1]; ++o) {
    const int64_t group = o / group_outputs;
    for (int64_t n = 0; n < y.shape[0]; ++n) {
      for (int64_t c = 0; c < group_inputs; ++c) {
        const int64_t y_channel = (n * y.shape[1] + o) * windows.outputs();
        const int64_t x_channel = (n * x.shape[1] + group * group_inputs + c) * windows.inputs();
        const int64_t filter = (o * group_inputs + c) * windows.taps();
        windows.for_each_tap([&](int64_t window, int64_t tap, int64_t position) {
          visit(y_channel + window, x_channel + position, filter + tap);
        });
      }
    }
  }
}

// A pooling op and its backward op order their attributes alike.

Windows max_pool_windows(const TenonCall& call, const DLTensor& x, const DLTensor& y) {
  return {x,
          y,
          call.attrs[TENON_MAX_POOL_KERNEL].as.ints,
          call.attrs[TENON_MAX_POOL_STRIDE],
          call.attrs[TENON_MAX_POOL_PADDING],
          call.attrs[TENON_MAX_POOL_DILATION].as.ints};
}

// avg_pool is the sum of the terms y[i] += x[j] / divisor. Calls visit(i, j, divisor) for each.
void for_each_share(const TenonCall& call, const DLTensor& x, const DLTensor& y, auto visit) {
  constexpr int64_t adjacent[] = {1, 1, 1};
  const Windows windows(x, y, call.attrs[TENON_AVG_POOL_KERNEL].as.ints,
                        call.attrs[TENON_AVG_POOL_STRIDE], call.attrs[TENON_AVG_POOL_PADDING],
                        adjacent);
  std::vector<Real> divisors(windows.outputs(), call.attrs[TENON_AVG_POOL_DIVISOR].as.i);
  for (int64_t window = 0; window < windows.outputs(); ++window) {
    if (divisors[window] == 0) {
      divisors[window] =
          windows.taps_within(window, call.attrs[TENON_AVG_POOL_COUNT_PADDING].as.i != 0);
    }
  }
  for (int64_t channel = 0; channel < y.shape[0] * y.shape[1]; ++channel) {
    windows.for_each_tap([&](int64_t window, int64_t, int64_t position) {
      visit(channel * windows.outputs() + window, channel * windows.inputs() + position,
            divisors[window]);
    });
  }
}

}  // namespace

TenonStatus convolution(const TenonCall& call) {
  const TenonTensor* out = call.outputs[0];
  const std::vector<double> x = read_floats(call.inputs[0]);
  const std::vector<double> weight = read_floats(call.inputs[1]);
  std::vector<Real> y(tenon_numel(out));
  if (call.input_count > 2 && call.inputs[2] != nullptr) {
    const std::vector<double> bias = read_floats(call.inputs[2]);
    const size_t channel_size = y.size() / out->dl.shape[0] / bias.size();
    for (size_t channel = 0; channel * channel_size < y.size(); ++channel) {
      std::fill_n(&y[channel * channel_size], channel_size, bias[channel % bias.size()]);
    }
  }
  for_each_term(call, out->dl, call.inputs[0]->dl, call.inputs[1]->dl,
                [&](int64_t i, int64_t j, int64_t k) { y[i] += Real{x[j]} * weight[k]; });
  write(out, y);
  return TENON_OK;
}

TenonStatus convolution_backward_input(const TenonCall& call) {
  const std::vector<double> grad = read_floats(call.inputs[0]);
  const std::vector<double> weight = read_floats(call.inputs[1]);
  std::vector<Real> sums(tenon_numel(call.outputs[0]));
  for_each_term(call, call.inputs[0]->dl, call.outputs[0]->dl, call.inputs[1]->dl,
                [&](int64_t i, int64_t j, int64_t k) { sums[j] += Real{grad[i]} * weight[k]; });
  write(call.outputs[0], sums);
  return TENON_OK;
}

TenonStatus convolution_backward_weight(const TenonCall& call) {
  const std::vector<double> grad = read_floats(call.inputs[0]);
  const std::vector<double> x = read_floats(call.inputs[1]);
  std::vector<Real> sums(tenon_numel(call.outputs[0]));
  for_each_term(call, call.inputs[0]->dl, call.inputs[1]->dl, call.outputs[0]->dl,
                [&](int64_t i, int64_t j, int64_t k) { sums[k] += Real{grad[i]} * x[j]; });
  write(call.outputs[0], sums);
  return TENON_OK;
}

TenonStatus max_pool(const TenonCall& call) {
  const DLTensor& out = call.outputs[0]->dl;
  const Windows windows = max_pool_windows(call, call.inputs[0]->dl, out);
  const std::vector<double> x = read_floats(call.inputs[0]);
  std::vector<Real> values(tenon_numel(call.outputs[0]));
  std::vector<Real> indices(values.size(), -1);
  for (int64_t channel = 0; channel < out.shape[0] * out.shape[1]; ++channel) {
    windows.for_each_tap([&](int64_t window, int64_t, int64_t position) {
      const int64_t i = channel * windows.outputs() + window;
      const Real value = x[channel * windows.inputs() + position];
      if (indices[i] < 0 || precedes(values[i], value)) {
        values[i] = value;
        indices[i] = position;
      }
    });
  }
  write(call.outputs[0], values);
  write(call.outputs[1], indices);
  return TENON_OK;
}

TenonStatus max_pool_backward(const TenonCall& call) {
  const DLTensor& out = call.outputs[0]->dl;
  const Windows windows = max_pool_windows(call, out, call.inputs[0]->dl);
  const std::vector<double> grad = read_floats(call.inputs[0]);
  // An index too large for a double to hold is too large to name an element.
  const std::vector<double> indices = read_floats(call.inputs[1]);
  std::vector<Real> sums(tenon_numel(call.outputs[0]));
  for (int64_t channel = 0; channel < out.shape[0] * out.shape[1]; ++channel) {
    windows.for_each_tap([&](int64_t window, int64_t, int64_t position) {
      const int64_t i = channel * windows.outputs() + window;
      if (indices[i] == static_cast<double>(position)) {
        sums[channel * windows.inputs() + position] += grad[i];
      }
    });
  }
  write(call.outputs[0], sums);
  return TENON_OK;
}

TenonStatus avg_pool(const TenonCall& call) {
  const std::vector<double> x = read_floats(call.inputs[0]);
  std::vector<Real> sums(tenon_numel(call.outputs[0]));
  for_each_share(call, call.inputs[0]->dl, call.outputs[0]->dl,
                 [&](int64_t i, int64_t j, Real divisor) { sums[i] += x[j] / divisor; });
  write(call.outputs[0], sums);
  return TENON_OK;
}

TenonStatus avg_pool_backward(const TenonCall& call) {
  const std::vector<double> grad = read_floats(call.inputs[0]);
  std::vector<Real> sums(tenon_numel(call.outputs[0]));
  for_each_share(call, call.outputs[0]->dl, call.inputs[0]->dl,
                 [&](int64_t i, int64_t j, Real divisor) { sums[j] += grad[i] / divisor; });
  write(call.outputs[0], sums);
  return TENON_OK;
}

}  // namespace tenon::reference
