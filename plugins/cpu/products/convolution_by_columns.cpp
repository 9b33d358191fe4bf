#include <cstring>

#include "elementwise/elementwise.hpp"
#include "products/convolution.hpp"
#include "products/gemm.hpp"

namespace tenon_cpu {
namespace {

template <class T>
bool add_block(const Block& block) {
  for (int64_t row = 0; row < block.rows; ++row) {
    T* out = block.row<T>(0, row);
    const T* a = block.row<T>(1, row);
    const T* b = block.row<T>(2, row);
#pragma omp simd
    for (int64_t i = 0; i < block.columns; ++i) {
      out[i] = a[i] + b[i];
    }
  }
  return true;
}

// One image unfolded: for each channel and tap of the filter, what it meets at each position of y.
class Columns {
 public:
  Columns(const TenonCall& call, const Convolution& problem, uint32_t dtype)
      : problem_(problem),
        dtype_(dtype),
        channels_(problem.x.dims[1].size),
        taps_(problem.weight.numel() / (problem.weight.dims[0].size * problem.weight.dims[1].size)),
        positions_(problem.y.numel() / (problem.y.dims[0].size * problem.y.dims[1].size)) {
    const int64_t bytes = channels_ * taps_ * positions_ * size_of(dtype);
    data_ = workspace(call, bytes);
    std::memset(data_, 0, bytes);  // the padding, which `unfold` never writes
  }

  // [group, channel and tap, position]
  View matrices() const {
    return View(data_, dtype_, {{channels_ * taps_, positions_}, {positions_, 1}})
        .split(0, problem_.groups);
  }

  void unfold(const View& image) const {
    for_each_tap(image, [](const View& column, const View& pixels) { copy(column, pixels); });
  }

  // Adds each element to the pixel that `unfold` would have taken it from.
  void fold(const View& image) const {
    for_each_tap(image, [&](const View& column, const View& pixels) {
      const View operands[] = {pixels, pixels, column};
      for_each_block(operands, dtype_ == TENON_FLOAT64 ? add_block<double> : add_block<float>, 1);
    });
  }

 private:
  // Visits the positions at which a tap is inside the image, and the pixels that it meets there.
  template <class Visit>
  void for_each_tap(const View& image, const Visit& visit) const {
    for (int64_t tap = 0; tap < taps_; ++tap) {
      View column = problem_.y.contiguous_at(data_ + tap * positions_ * size_of(dtype_), dtype_);
      column.dims[0].size = 1;
      column.dims[1] = {channels_, taps_ * positions_};
      View pixels = image;
      bool meets = true;
      int64_t rest = tap;
      for (int d = image.rank - 1; d >= 2 && meets; --d) {
        const int64_t filter_size = problem_.weight.dims[d].size;
        const int64_t stride = problem_.stride[d - 2];
        const int64_t shift =
            rest % filter_size * problem_.dilation[d - 2] - problem_.padding[d - 2];
        rest /= filter_size;
        const int64_t begin = shift < 0 ? ceil_div(-shift, stride) : 0;
        const int64_t end =
            std::min(column.dims[d].size, ceil_div(image.dims[d].size - shift, stride));
        meets = begin < end;
        if (meets) {
          column = column.slice(d, begin, end - begin);
          pixels = pixels.slice(d, begin * stride + shift, end - begin);
          pixels.dims[d].stride *= stride;
        }
      }
      if (meets) {
        visit(column, pixels);
      }
    }
  }

  const Convolution& problem_;
  uint32_t dtype_;
  int64_t channels_;
  int64_t taps_;
  int64_t positions_;
  std::byte* data_;
};

// A contiguous array of `rows` rows, as [group, row, the rest].
View as_matrices(const View& view, int64_t rows, int64_t groups) {
  const int64_t columns = view.numel() / rows;
  return View(view.data, view.dtype, {{rows, columns}, {columns, 1}}).split(0, groups);
}

View allocate_like(const TenonCall& call, const View& shape, uint32_t dtype) {
  return shape.contiguous_at(workspace(call, shape.numel() * size_of(dtype)), dtype);
}

}  // namespace

void convolve_by_columns(const TenonCall& call, const Convolution& p) {
  const uint32_t dtype = Gemm::accumulator(call.dtype);
  const int64_t images = p.x.dims[0].size;
  const int64_t filters = p.weight.dims[0].size;
  const bool to_weight = call.op == TENON_OP_CONVOLUTION_BACKWARD_WEIGHT;
  const Columns columns(call, p, dtype);
  const View weight =
      to_weight ? allocate_like(call, p.weight, dtype) : contiguous(call, p.weight, dtype);
  const View y = allocate_like(call, p.y.slice(0, 0, 1), dtype);
  const View weights = as_matrices(weight, filters, p.groups);
  const View ys = as_matrices(y, filters, p.groups);
  const View unfolded = columns.matrices();

  if (call.op == TENON_OP_CONVOLUTION) {
    const Gemm gemm(call, ys, weights.dims[2].size);
    View biases;
    if (p.bias) {
      biases = View(p.bias->data, p.bias->dtype, {p.bias->dims[0], {ys.dims[2].size, 0}})
                   .split(0, p.groups);
    }
    for (int64_t n = 0; n < images; ++n) {
      columns.unfold(p.x.slice(0, n, 1));
      gemm.multiply(ys, weights, unfolded, p.bias ? &biases : nullptr);
      copy(p.y.slice(0, n, 1), y);
    }
  } else if (to_weight) {
    const Gemm gemm(call, weights, ys.dims[2].size);
    for (int64_t n = 0; n < images; ++n) {
      columns.unfold(p.x.slice(0, n, 1));
      copy(y, p.y.slice(0, n, 1));
      gemm.multiply(weights, ys, unfolded.transposed(1, 2), n > 0 ? &weights : nullptr);
    }
    copy(p.weight, weight);
  } else {
    const Gemm gemm(call, unfolded, weights.dims[1].size);
    const View x = allocate_like(call, p.x.slice(0, 0, 1), dtype);
    for (int64_t n = 0; n < images; ++n) {
      copy(y, p.y.slice(0, n, 1));
      gemm.multiply(unfolded, weights.transposed(1, 2), ys, nullptr);
      std::memset(x.data, 0, x.numel() * size_of(dtype));
      columns.fold(x);
      copy(p.x.slice(0, n, 1), x);
    }
  }
}

}  // namespace tenon_cpu
