// Pooling to a given size.
#include "ops/layers.hpp"
#include "ops/window.hpp"

namespace tenon {
namespace {

/// The windows along one dimension. Window i runs from floor(i * size / count) up to
/// ceil((i + 1) * size / count), and repeats its last element to be as long as the others.
class Windows {
 public:
  Windows(const Tensor& x, int64_t dim, int64_t count) : dim_(dim), count_(count) {
    const int64_t size = x.size(dim);
    std::vector<int64_t> starts;
    std::vector<int64_t> lengths;
    for (int64_t i = 0; i < count; ++i) {
      starts.push_back(i * size / count);
      lengths.push_back(((i + 1) * size + count - 1) / count - starts.back());
      longest_ = std::max(longest_, lengths.back());
    }
    if (count == 0 || size % count != 0) {
      const Tensor steps = along_dim(arange(longest_, x.device()), dim + 1, x.dim() + 1);
      lengths_ = along_dim(tensor(lengths, x.device()), dim, x.dim() + 1);
      is_own_ = steps < lengths_;
      places_ =
          along_dim(tensor(starts, x.device()), dim, x.dim() + 1) + minimum(steps, lengths_ - 1);
    }
  }

  /// x with the dimension replaced by two: the windows, and their elements.
  Tensor of(const Tensor& x) const {
    Dims shape = Dims(x.sizes()).with(dim_, count_);
    shape.insert(dim_ + 1, longest_);
    return (tile() ? x : x.index_select(dim_, places_.flatten())).reshape(shape);
  }

  Tensor means(const Tensor& x) const {
    return tile() ? of(x).mean(dim_ + 1)
                  : where(is_own_, of(x), 0).sum(dim_ + 1) / lengths_.squeeze(dim_ + 1);
  }

 private:
  /// Whether they follow each other without overlap, and so need no copy.
  bool tile() const { return !places_.defined(); }

  int64_t dim_;
  int64_t count_;
  int64_t longest_ = 1;
  Tensor lengths_;
  Tensor is_own_;
  Tensor places_;
};

Dims window_counts(std::string_view op, const Tensor& x, IntArrayRef output_size) {
  const Dims counts = per_dimension(op, "output size", output_size, x.dim() - 2);
  if (product(x.sizes().slice(2)) == 0 || std::ranges::min(counts) < 0) {
    fail("{}: cannot pool the shape {} to the size {}", op, x.sizes(), counts);
  }
  checked_numel(counts);
  return counts;
}

Tensor adaptive_avg_pool(std::string_view op, int64_t rank, const Tensor& input,
                         IntArrayRef output_size) {
  const Widened wide = widening(op, input);
  Tensor x = wide(with_batch_dim(op, input, rank));
  const Dims counts = window_counts(op, x, output_size);
  if (product(counts) == 1) {
    x = x.mean(IntArrayRef(first_dims(x.dim())).slice(2), true);
  } else {
    for (int64_t d = 2; d < x.dim(); ++d) {
      x = Windows(x, d, counts[d - 2]).means(x);
    }
  }
  return like_input(wide.narrowed(x), input);
}

/// The first greatest element of each window, and its position among its channel's elements.
/// `windows_along(x, dim)` gives the function that splits that dimension as Windows::of does.
template <class WindowsAlong>
std::tuple<Tensor, Tensor> greatest(const Tensor& input, const Tensor& x,
                                    const WindowsAlong& windows_along) {
  Tensor best = x.detach();
  Tensor places =
      arange(product(x.sizes().slice(2)), x.device()).view(x.sizes().slice(2)).expand_as(x);
  // From the last dimension to the first, so that a tie goes to the first in row-major order.
  for (int64_t d = x.dim() - 1; d >= 2; --d) {
    const auto windows_of = windows_along(best, d);
    const auto [values, chosen] = max(windows_of(best), d + 1, true);
    best = values.squeeze(d + 1);
    places = windows_of(places).gather(d + 1, chosen).squeeze(d + 1);
  }
  return {like_input(in_shape(x.flatten(2).gather(2, places.flatten(2)), places.sizes()), input),
          like_input(places, input)};
}

std::tuple<Tensor, Tensor> adaptive_max_pool(std::string_view op, int64_t rank, const Tensor& input,
                                             IntArrayRef output_size) {
  require_floating(op, input.dtype());
  const Tensor x = with_batch_dim(op, input, rank);
  const Dims counts = window_counts(op, x, output_size);
  return greatest(input, x, [&](const Tensor& like, int64_t dim) {
    return
        [windows = Windows(like, dim, counts[dim - 2])](const Tensor& y) { return windows.of(y); };
  });
}

/// The starts of `count` windows, from 0 to `last`, for each of the `phases` [..., 1] in [0, 1).
Tensor fractional_starts(const Tensor& phases, int64_t count, int64_t last) {
  const double step = static_cast<double>(last) / std::max<int64_t>(count - 1, 1);
  const Tensor turns = arange(count, phases.options());
  const Tensor starts = trunc((turns + phases) * step) - trunc(phases * step);
  return where(turns == count - 1, last, starts.to(kInt64));
}

std::tuple<Tensor, Tensor> fractional_max_pool(std::string_view op, int64_t rank,
                                               const Tensor& input, IntArrayRef kernel_size,
                                               IntArrayRef output_size,
                                               std::span<const double> output_ratio,
                                               const Tensor& random_samples) {
  const Widened wide = widening(op, input);
  const Tensor x = with_batch_dim(op, input, rank);
  const Dims kernel = per_dimension(op, "kernel", kernel_size, rank);
  if (output_size.empty() == output_ratio.empty() ||
      (output_ratio.size() > 1 && std::ssize(output_ratio) != rank)) {
    fail<ValueError>("{}: expected either an output_size, or an output_ratio of one value or {}",
                     op, rank);
  }
  Dims counts = output_size;
  for (int64_t d = 0; d < rank && output_size.empty(); ++d) {
    const double ratio = output_ratio[output_ratio.size() == 1 ? 0 : d];
    counts.push_back(Scalar(ratio * x.size(d + 2)).to<int64_t>());
  }
  counts = window_counts(op, x, counts);
  for (int64_t d = 0; d < rank; ++d) {
    if (kernel[d] < 1 || kernel[d] > x.size(d + 2) - counts[d] + 1) {
      fail("{}: {} windows of the size {} do not fit the shape {}", op, counts, kernel,
           input.sizes());
    }
  }
  const Dims draws = {x.size(0), x.size(1), rank};
  if (random_samples.defined() && random_samples.sizes() != draws) {
    fail("{}: expected random samples of the shape {}, not {}", op, draws, random_samples.sizes());
  }
  const Tensor samples = random_samples.defined()
                             ? wide(random_samples.detach())
                             : rand(draws, x.options().dtype(widened(x.dtype())));
  return greatest(input, x, [&](const Tensor& like, int64_t dim) {
    const int64_t d = dim - 2;
    // PyTorch lists an image's samples from the last dimension, and a volume's from the first.
    const Tensor phases = samples.narrow(2, rank == 2 ? 1 - d : d, 1);
    const int64_t length = counts[d] * kernel[d];
    const Tensor starts = fractional_starts(phases, counts[d], x.size(dim) - kernel[d]);
    const Tensor index =
        (starts.unsqueeze(3) + arange(kernel[d], x.device()))
            .reshape(Dims(x.dim(), 1).with(0, draws[0]).with(1, draws[1]).with(dim, length))
            .expand(Dims(like.sizes()).with(dim, length));
    Dims shape = Dims(like.sizes()).with(dim, counts[d]);
    shape.insert(dim + 1, kernel[d]);
    return [=](const Tensor& y) { return y.gather(dim, index).reshape(shape); };
  });
}

}  // namespace

/// The means of as many windows as `output_size` says, which cover the input.
/// @op accuracy=accumulated
/// @sample [2,3,7] output_size=(4)
Tensor adaptive_avg_pool1d(const Tensor& input, IntArrayRef output_size) {
  return adaptive_avg_pool("adaptive_avg_pool1d", 1, input, output_size);
}

/// The means of as many windows as `output_size` says, which cover the input.
/// @op functional accuracy=accumulated
/// @sample [2,2,6,5] output_size=(3,7)
/// @sample [3,4,5] output_size=(1)
Tensor adaptive_avg_pool2d(const Tensor& input, IntArrayRef output_size) {
  return adaptive_avg_pool("adaptive_avg_pool2d", 2, input, output_size);
}

/// The means of as many windows as `output_size` says, which cover the input.
/// @op functional accuracy=accumulated
/// @sample [2,3,4,5] output_size=(2)
Tensor adaptive_avg_pool3d(const Tensor& input, IntArrayRef output_size) {
  return adaptive_avg_pool("adaptive_avg_pool3d", 3, input, output_size);
}

/// The greatest element of each of as many windows as `output_size` says, and its position among
/// its channel's elements.
/// @op
/// @sample [2,3,7] output_size=(4)
std::tuple<Tensor, Tensor> adaptive_max_pool1d(const Tensor& input, IntArrayRef output_size) {
  return adaptive_max_pool("adaptive_max_pool1d", 1, input, output_size);
}

/// The greatest element of each of as many windows as `output_size` says, and its position among
/// its channel's elements.
/// @op functional
/// @sample [2,2,6,5] output_size=(3,7)
std::tuple<Tensor, Tensor> adaptive_max_pool2d(const Tensor& input, IntArrayRef output_size) {
  return adaptive_max_pool("adaptive_max_pool2d", 2, input, output_size);
}

/// The greatest element of each of as many windows as `output_size` says, and its position among
/// its channel's elements.
/// @op functional
/// @sample [2,3,4,5] output_size=(2)
std::tuple<Tensor, Tensor> adaptive_max_pool3d(const Tensor& input, IntArrayRef output_size) {
  return adaptive_max_pool("adaptive_max_pool3d", 3, input, output_size);
}

/// Max pooling to `output_size`, or by `output_ratio`, with windows at uneven steps. Those follow
/// from `random_samples` [n, c, 2] in [0, 1), which are drawn if absent. Also returns positions.
/// @op functional
std::tuple<Tensor, Tensor> fractional_max_pool2d(const Tensor& input, IntArrayRef kernel_size,
                                                 IntArrayRef output_size /*= {}*/,
                                                 std::span<const double> output_ratio /*= {}*/,
                                                 const Tensor& random_samples /*= {}*/) {
  return fractional_max_pool("fractional_max_pool2d", 2, input, kernel_size, output_size,
                             output_ratio, random_samples);
}

/// Max pooling to `output_size`, or by `output_ratio`, with windows at uneven steps. Those follow
/// from `random_samples` [n, c, 3] in [0, 1), which are drawn if absent. Also returns positions.
/// @op functional
std::tuple<Tensor, Tensor> fractional_max_pool3d(const Tensor& input, IntArrayRef kernel_size,
                                                 IntArrayRef output_size /*= {}*/,
                                                 std::span<const double> output_ratio /*= {}*/,
                                                 const Tensor& random_samples /*= {}*/) {
  return fractional_max_pool("fractional_max_pool3d", 3, input, kernel_size, output_size,
                             output_ratio, random_samples);
}

}  // namespace tenon
