// Convolution and its two gradients, as products with a matrix whose columns are the windows. The
// plan holds where each tap of each window reads, so a launch does no geometry.
#include "plan.hpp"
#include "simulation/registers.hpp"

namespace tenon::npu {
namespace {

using simulation::multiply;

constexpr int64_t kMostColumnElements = int64_t{1} << 26;
constexpr int64_t kPadding = -1;

/// The elements of a contiguous operand from `first` on, as a matrix.
View matrix(const View& operand, int64_t first, int64_t rows, int64_t columns) {
  return {operand.buffer, operand.dtype, 2, operand.offset + first, {rows, columns}, {columns, 1}};
}

View transposed(View view) {
  std::swap(view.shape[0], view.shape[1]);
  std::swap(view.strides[0], view.strides[1]);
  return view;
}

/// The three ops have the same three operands, x, w and y, in other roles.
struct Convolution {
  Convolution(const TenonCall& call, const Launch& launch)
      : groups(call.attrs[TENON_CONVOLUTION_GROUPS].as.i) {
    const auto [x, w, y] = roles(launch);
    if (w.numel(1) > kMostColumnElements / y.numel(2)) {
      throw Failure(TENON_DECLINED, "the windows of one image need more than 256 MiB");
    }
    // Each dimension in turn splits every tap and every window so far.
    int64_t taps = 1;
    int64_t windows = 1;
    for (int d = 2; d < x.rank; ++d) {
      const int64_t stride = call.attrs[TENON_CONVOLUTION_STRIDE].as.ints[d - 2];
      const int64_t padding = call.attrs[TENON_CONVOLUTION_PADDING].as.ints[d - 2];
      const int64_t dilation = call.attrs[TENON_CONVOLUTION_DILATION].as.ints[d - 2];
      std::vector<int64_t> finer;
      for (int64_t tap = 0; tap < taps * w.shape[d]; ++tap) {
        for (int64_t window = 0; window < windows * y.shape[d]; ++window) {
          const int64_t outer = sources[tap / w.shape[d] * windows + window / y.shape[d]];
          const int64_t inner =
              window % y.shape[d] * stride - padding + tap % w.shape[d] * dilation;
          const bool inside = outer != kPadding && inner >= 0 && inner < x.shape[d];
          finer.push_back(inside ? outer * x.shape[d] + inner : kPadding);
        }
      }
      sources = std::move(finer);
      taps *= w.shape[d];
      windows *= y.shape[d];
    }
  }

  static std::array<View, 3> roles(const Launch& launch) {
    const View& out = launch.outputs[0];
    switch (launch.op) {
      case TENON_OP_CONVOLUTION_BACKWARD_INPUT:
        return {out, launch.inputs[1], launch.inputs[0]};
      case TENON_OP_CONVOLUTION_BACKWARD_WEIGHT:
        return {launch.inputs[1], out, launch.inputs[0]};
      default:
        return {launch.inputs[0], launch.inputs[1], out};
    }
  }

  /// Calls `body(in_columns, in_image)` with two positions, for each tap that is not in the
  /// padding.
  template <class Body>
  void for_each_tap(int64_t channels, int64_t pixels, Body body) const {
    for (int64_t channel = 0, i = 0; channel < channels; ++channel) {
      for (const int64_t source : sources) {
        if (source != kPadding) {
          body(i, channel * pixels + source);
        }
        ++i;
      }
    }
  }

  void operator()(const Launch& launch) const {
    const auto [x, w, y] = roles(launch);
    const int64_t channels = w.shape[1];
    const int64_t filters = w.shape[0] / groups;
    const int64_t depth = w.numel(1);
    const int64_t pixels = x.numel(2);
    const int64_t windows = y.numel(2);
    auto* taps = static_cast<float*>(launch.workspace);
    const View columns = matrix({taps, TENON_FLOAT32}, 0, depth, windows);
    std::vector<float> image(channels * pixels);
    std::vector<float> sums(launch.op == TENON_OP_CONVOLUTION_BACKWARD_WEIGHT ? w.numel() : 0);

    for (int64_t part = 0; part < x.shape[0] * groups; ++part) {
      const int64_t filter = part % groups * filters;
      const Line x_part = x.flat().part(part * channels * pixels, channels * pixels);
      const View w_part = matrix(w, filter * depth, filters, depth);
      const View y_part = matrix(y, part * filters * windows, filters, windows);
      if (launch.op == TENON_OP_CONVOLUTION_BACKWARD_INPUT) {
        multiply(columns, transposed(w_part), y_part);
        std::ranges::fill(image, 0.0F);
        for_each_tap(channels, pixels, [&](int64_t i, int64_t j) { image[j] += taps[i]; });
        simulation::write(x_part, image.data());
        continue;
      }
      simulation::read(x_part, image.data());
      std::fill_n(taps, depth * windows, 0.0F);
      for_each_tap(channels, pixels, [&](int64_t i, int64_t j) { taps[i] = image[j]; });
      if (launch.op == TENON_OP_CONVOLUTION_BACKWARD_WEIGHT) {
        const View total = matrix({sums.data(), TENON_FLOAT32}, filter * depth, filters, depth);
        multiply(total, y_part, transposed(columns), total);
      } else if (launch.inputs[2].rank == 0) {
        multiply(y_part, w_part, columns);
      } else {
        View bias = matrix(launch.inputs[2], filter, filters, windows);
        bias.strides = {1, 0};
        multiply(y_part, w_part, columns, bias);
      }
    }
    if (!sums.empty()) {
      simulation::write(w.flat(), sums.data());
    }
  }

  int64_t groups;
  /// By tap and then by window: the position in one channel of x, or kPadding.
  std::vector<int64_t> sources{0};
};

}  // namespace

void compile_convolution(const TenonCall& call, Plan& plan) {
  plan.compute = Convolution(call, plan.launch);
  const auto [x, w, y] = Convolution::roles(plan.launch);
  plan.workspace_bytes = w.numel(1) * y.numel(2) * sizeof(float);
}

}  // namespace tenon::npu
