// Sampling an image at computed places. Coordinates run from -1 to 1, and list the last dimension
// first.
#include "ops/layers.hpp"

namespace tenon {
namespace {

/// In the order of the numbers that grid_sampler takes.
constexpr std::array<std::string_view, 3> kModes = {"bilinear", "nearest", "bicubic"};
constexpr std::array<std::string_view, 3> kPaddings = {"zeros", "border", "reflection"};

/// An element that samples draw on, for each of them.
struct Tap {
  Tensor index;
  Tensor inside;
  Tensor weight;
};

/// One spatial dimension of the image.
struct Axis {
  int64_t size;
  std::string_view padding;
  bool align_corners;

  /// Elements for each unit of the coordinate.
  double scale() const { return static_cast<double>(align_corners ? size - 1 : size) / 2; }

  Tensor in_elements(const Tensor& coordinate) const {
    const Tensor from_edge = (coordinate + 1) * scale();
    return align_corners ? from_edge : from_edge - 0.5;
  }

  /// in_elements(coordinate) - whole. A cubic's gradient would magnify the rounding of the place,
  /// so the coordinate goes in two parts, of which the large one rounds nothing.
  Tensor beyond(const Tensor& whole, const Tensor& coordinate) const {
    const Tensor coarse = round(coordinate.detach() * 256) / 256;
    return (in_elements(coarse) - whole) + (coordinate - coarse) * scale();
  }

  /// Moves places that lie outside in, unless the padding is zeros.
  Tensor padded(Tensor place) const {
    const int64_t span = align_corners ? size - 1 : size;
    if (padding == "reflection" && span > 0) {
      const double edge = align_corners ? 0 : -0.5;
      const Tensor phase = fmod(abs(place - edge), 2 * span);
      place = where(phase < span, phase, 2 * span - phase) + edge;
    }
    return padding == "zeros" ? place : hardtanh(place, 0, size - 1);
  }

  Tap tap(const Tensor& place, const Tensor& weight) const {
    const Tensor inside = (place >= 0) & (place < size);
    return {where(inside, place.detach(), 0).to(kInt64), inside, weight};
  }

  std::vector<Tap> taps(const Tensor& coordinate, std::string_view mode) const {
    const Tensor place =
        mode == "bicubic" ? in_elements(coordinate) : padded(in_elements(coordinate));
    if (mode == "nearest") {
      const Tensor rounded = round(place);
      return {tap(rounded, with_gradient_of(ones_like(place), rounded))};
    }
    const Tensor below = floor(place.detach());
    const Tensor t = mode == "bicubic" ? beyond(below, coordinate) : place - below;
    if (mode == "bilinear") {
      return {tap(below, 1 - t), tap(below + 1, t)};
    }
    // Keys's cubic, in factors, which cancel less than its powers do.
    constexpr double kA = -0.75;
    const Tensor u = 1 - t;
    const Tensor outer = t * u * kA;
    return {tap(padded(below - 1), outer * u), tap(padded(below), u * (1 + t * (1 - t * (kA + 2)))),
            tap(padded(below + 1), t * (1 + u * (1 - u * (kA + 2)))),
            tap(padded(below + 2), outer * t)};
  }
};

/// Each combination of a tap in the earlier dimensions with one in the next, of `size` elements.
std::vector<Tap> combined(const std::vector<Tap>& earlier, const std::vector<Tap>& next,
                          int64_t size) {
  std::vector<Tap> all;
  for (const Tap& a : earlier) {
    for (const Tap& b : next) {
      all.push_back({add(b.index, a.index, size), a.inside & b.inside, a.weight * b.weight});
    }
  }
  return all;
}

}  // namespace

/// The values of [n, c, height, width] at the places in a grid [n, ..., 2], or of a volume at those
/// in [n, ..., 3]. The mode is "bilinear", "nearest" or, for images, "bicubic". Outside lie
/// "zeros", the "border" or a "reflection". `align_corners` is as in interpolate.
/// @op functional accuracy=normwise autocast=widest
/// @sample [2,2,3,4] [2,3,2,2]:unit
/// @sample [1,2,4,3] [1,2,3,2]:unit mode=bicubic padding_mode=reflection align_corners=true
/// @sample [1,2,2,3,2] [1,2,1,2,3]:unit padding_mode=border
Tensor grid_sample(const Tensor& input, const Tensor& grid, std::string_view mode /*= "bilinear"*/,
                   std::string_view padding_mode /*= "zeros"*/, bool align_corners /*= false*/,
                   Out out) {
  const Widened wide = widening("grid_sample", input);
  const int64_t rank = input.dim() - 2;
  if (grid.dtype() != input.dtype()) {
    fail<TypeError>("grid_sample: the input is {} and the grid {}", input.dtype(), grid.dtype());
  }
  if ((rank != 2 && rank != 3) || grid.dim() != input.dim() || grid.size(0) != input.size(0) ||
      grid.size(-1) != rank || product(input.sizes().slice(2)) == 0) {
    fail("grid_sample: a grid of the shape {} cannot sample the shape {}", grid.sizes(),
         input.sizes());
  }
  if (std::ranges::count(kModes, mode) == 0 || (mode == "bicubic" && rank == 3) ||
      std::ranges::count(kPaddings, padding_mode) == 0) {
    fail<ValueError>(
        R"(grid_sample: expected the mode "bilinear", "nearest" or, for images, "bicubic", and )"
        R"(the padding "zeros", "border" or "reflection", not "{}" and "{}")",
        mode, padding_mode);
  }
  Dims shape = input.sizes().slice(0, 2);
  shape.append(grid.sizes().slice(1, rank));
  const Dims flat = {shape[0], shape[1], product(grid.sizes().slice(1, rank))};
  const Tensor places = wide(grid).reshape({flat[0], 1, flat[2], rank});
  std::vector<Tap> taps;
  for (int64_t d = 0; d < rank; ++d) {
    const Axis axis{input.size(d + 2), padding_mode, align_corners};
    const std::vector<Tap> own = axis.taps(places.select(3, rank - 1 - d), mode);
    taps = d == 0 ? own : combined(taps, own, axis.size);
  }
  // Taps outside read a zero past the end, so only the grid's size needs a mask.
  const Tensor planes = constant_pad_nd(wide(input).flatten(2), {0, 1});
  Tensor total;
  for (const Tap& tap : taps) {
    const Tensor index = where(tap.inside, tap.index, planes.size(2) - 1);
    const Tensor term = planes.gather(2, index.expand(flat)) * where(tap.inside, tap.weight, 0);
    total = total.defined() ? total.add_(term) : term;
  }
  return deliver("grid_sample", in_shape(wide.narrowed(total), shape), out);
}

/// grid_sample with its modes by number: bilinear, nearest, bicubic; and zeros, border, reflection.
/// @op alias=grid_sampler_2d,grid_sampler_3d
Tensor grid_sampler(const Tensor& input, const Tensor& grid, int64_t interpolation_mode,
                    int64_t padding_mode, bool align_corners) {
  if (std::min(interpolation_mode, padding_mode) < 0 ||
      std::max(interpolation_mode, padding_mode) > 2) {
    fail("grid_sampler: the modes are {} and {}; expected 0 to 2", interpolation_mode,
         padding_mode);
  }
  return grid_sample(input, grid, kModes[interpolation_mode], kPaddings[padding_mode],
                     align_corners);
}

/// The grid that moves each place of an output of `size` by the matrices [n, 2, 3] or [n, 3, 4].
/// @op functional accuracy=normwise
/// @sample [2,2,3] size=(2,1,3,4)
/// @sample [1,3,4] size=(1,2,2,3,2) align_corners=true
Tensor affine_grid(const Tensor& theta, IntArrayRef size, bool align_corners /*= false*/) {
  if (!theta.is_floating_point()) {
    fail<ValueError>("affine_grid: the matrices are {}; expected floats", theta.dtype());
  }
  const Widened wide(theta.dtype());
  const int64_t rank = std::ssize(size) - 2;
  if ((rank != 2 && rank != 3) || std::ranges::min(size) < 1 ||
      theta.sizes() != Dims{size[0], rank, rank + 1}) {
    fail<ValueError>("affine_grid: matrices of the shape {} do not fit the size {}", theta.sizes(),
                     size);
  }
  const Tensor matrices = wide(theta);
  const auto column = [&](int64_t i) {
    return matrices.select(2, i).reshape(Dims(rank + 2, 1).with(0, size[0]).with(rank + 1, rank));
  };
  Tensor grid = column(rank);
  for (int64_t d = 0; d < rank; ++d) {
    const int64_t count = size[d + 2];
    const Tensor line = arange(1 - count, count, 2, matrices.options()) /
                        std::max<int64_t>(align_corners ? count - 1 : count, 1);
    grid = grid + column(rank - 1 - d) * along_dim(line, d + 1, rank + 2);
  }
  return wide.narrowed(grid);
}

}  // namespace tenon
