// Resizing. Each dimension is resampled in turn, by weights that depend on the sizes alone.
#include <bit>
#include <cmath>

#include "ops/layers.hpp"
#include "ops/window.hpp"

namespace tenon {
namespace {

enum class Filter : uint8_t { nearest, nearest_exact, linear, cubic };

struct Method {
  Filter filter;
  bool align_corners;
  bool antialias;
};

Method method_of(const Tensor& x, std::string_view mode, std::optional<bool> align_corners,
                 bool antialias) {
  const int64_t rank = x.dim() - 2;
  const bool is_smooth = (mode == "linear" && rank == 1) || (mode == "trilinear" && rank == 3) ||
                         ((mode == "bilinear" || mode == "bicubic") && rank == 2);
  if (rank < 1 || rank > 3 ||
      !(is_smooth || mode == "nearest" || mode == "nearest-exact" || mode == "area")) {
    fail(R"(interpolate: there is no mode "{}" for the shape {}; "nearest", "nearest-exact" and )"
         R"("area" take 3 to 5 dimensions, "linear" 3, "bilinear" and "bicubic" 4, "trilinear" 5)",
         mode, x.sizes());
  }
  if ((align_corners && !is_smooth) || (antialias && !(is_smooth && rank == 2))) {
    fail<ValueError>(R"(interpolate: the mode "{}" does not take {})", mode,
                     antialias ? "antialias" : "align_corners");
  }
  const Filter filter = is_smooth ? (mode == "bicubic" ? Filter::cubic : Filter::linear)
                                  : (mode == "nearest" ? Filter::nearest : Filter::nearest_exact);
  return {filter, align_corners.value_or(false), antialias};
}

double filter_weight(const Method& method, double offset) {
  const double x = std::abs(offset);
  if (method.filter == Filter::linear) {
    return std::max(1 - x, 0.0);
  }
  // Keys's cubic, with Pillow's coefficient when it antialiases and OpenCV's otherwise.
  const double a = method.antialias ? -0.5 : -0.75;
  if (x < 1) {
    return ((a + 2) * x - (a + 3)) * x * x + 1;
  }
  return x < 2 ? ((x - 5) * x + 8) * x * a - 4 * a : 0;
}

/// The weights of the consecutive inputs that make one output.
struct Blend {
  int64_t first;
  std::vector<double> weights;
};

/// `step` is the distance between outputs, in inputs.
Blend blend_at(const Method& method, int64_t output, double step, int64_t size) {
  const auto i = static_cast<double>(output);
  const double radius = method.filter == Filter::cubic ? 2 : 1;
  if (method.antialias) {
    // The filter widens with the step, and what falls outside is left out.
    const double width = std::max(step, 1.0);
    const double centre = step * (i + 0.5);
    const auto bound = [&](double place, int64_t least, int64_t most) {
      return std::clamp(static_cast<int64_t>(std::floor(place + 0.5)), least, most);
    };
    Blend blend{bound(centre - radius * width, 0, size - 1), {}};
    double total = 0;
    for (int64_t j = blend.first; j < bound(centre + radius * width, blend.first + 1, size); ++j) {
      total += blend.weights.emplace_back(filter_weight(method, (j + 0.5 - centre) / width));
    }
    for (double& weight : blend.weights) {
      weight /= total == 0 ? 1 : total;
    }
    return blend;
  }
  // What falls outside goes to the element at the edge.
  const double centre = method.align_corners ? step * i : step * (i + 0.5) - 0.5;
  const auto start = static_cast<int64_t>(std::floor(centre) - radius + 1);
  const auto inside = [&](int64_t j) { return std::clamp<int64_t>(j, 0, size - 1); };
  Blend blend{inside(start), {}};
  for (int64_t j = start; j < start + 2 * static_cast<int64_t>(radius); ++j) {
    blend.weights.resize(inside(j) - blend.first + 1);
    blend.weights.back() += filter_weight(method, j - centre);
  }
  return blend;
}

/// Bytes are blended in 16-bit fixed point and rounded after each dimension, as Pillow and PyTorch
/// do. Rounds the weights so, and returns the number of their fraction bits.
int to_fixed_point(std::vector<double>& weights) {
  const double greatest = std::ranges::max(weights);
  int bits = 0;
  while (bits < 22 && std::round(std::ldexp(greatest, bits + 1)) < (1 << 15)) {
    ++bits;
  }
  for (double& weight : weights) {
    weight = std::round(std::ldexp(weight, bits));
  }
  return bits;
}

Tensor blended(const Tensor& x, int64_t dim, int64_t count, double step, const Method& method) {
  std::vector<Blend> blends;
  int64_t taps = 0;
  for (int64_t i = 0; i < count; ++i) {
    taps = std::max(
        taps, std::ssize(blends.emplace_back(blend_at(method, i, step, x.size(dim))).weights));
  }
  // As [taps, count]. A short blend repeats its last input with a weight of 0.
  std::vector<int64_t> places;
  std::vector<double> weights;
  for (int64_t tap = 0; tap < taps; ++tap) {
    for (const Blend& blend : blends) {
      const int64_t length = std::ssize(blend.weights);
      places.push_back(blend.first + std::min(tap, length - 1));
      weights.push_back(tap < length ? blend.weights[tap] : 0);
    }
  }
  const bool bytes = x.dtype() == kUInt8;
  const int bits = bytes ? to_fixed_point(weights) : 0;
  const Tensor factors = tensor(weights, x.options().dtype(bytes ? kInt32 : x.dtype()));
  Dims shape = Dims(x.sizes()).with(dim, count);
  shape.insert(dim, taps);
  const Tensor terms =
      x.index_select(dim, tensor(places, x.device())) * along_dim(factors, dim, x.dim());
  const Tensor total = terms.reshape(shape).sum(dim, false, terms.dtype());
  return bytes ? bitwise_right_shift(total + (1 << bits >> 1), bits).clamp(0, 255).to(kUInt8)
               : total;
}

Tensor nearest(const Tensor& x, int64_t dim, int64_t count, double step, Filter filter) {
  // Doubling and its like need no table, so they can be exported for any size.
  const auto factor = static_cast<uint64_t>(count / x.size(dim));
  if (std::has_single_bit(factor) && count % x.size(dim) == 0 && step * factor == 1 &&
      count <= 1 << 22) {
    return x.index_select(dim,
                          bitwise_right_shift(arange(count, x.device()), std::countr_zero(factor)));
  }
  std::vector<int64_t> places;
  for (int64_t i = 0; i < count; ++i) {
    // In single precision, which settles ties as PyTorch does.
    const float place = (static_cast<float>(i) + (filter == Filter::nearest ? 0.0F : 0.5F)) *
                        static_cast<float>(step);
    places.push_back(std::min(static_cast<int64_t>(place), x.size(dim) - 1));
  }
  return x.index_select(dim, tensor(places, x.device()));
}

/// `scales`, unless empty, space the outputs in place of the ratio of the sizes.
Tensor resized(const Tensor& input, IntArrayRef sizes, std::span<const double> scales,
               const Method& method) {
  if (input.dtype() != kUInt8) {
    require_floating("interpolate", input.dtype());
  }
  if (product(input.sizes().slice(2)) == 0 || std::ranges::min(sizes) < 1) {
    fail<ValueError>("interpolate: cannot resize the shape {} to the size {}", input.sizes(),
                     sizes);
  }
  checked_numel(sizes);
  const bool selects = method.filter == Filter::nearest || method.filter == Filter::nearest_exact;
  Tensor x = selects ? input : Widened(input.dtype())(input);
  for (int64_t dim = x.dim() - 1; dim >= 2; --dim) {
    const int64_t count = sizes[dim - 2];
    const auto size = static_cast<double>(x.size(dim));
    double step = scales.empty() ? size / count : 1 / scales[dim - 2];
    if (method.align_corners) {
      step = count > 1 ? (size - 1) / (count - 1) : 0;
    }
    if (count != x.size(dim) || (method.filter == Filter::cubic && step != 1)) {
      x = selects ? nearest(x, dim, count, step, method.filter)
                  : blended(x, dim, count, step, method);
    }
  }
  Tensor result = x.is_same(input) ? x.clone() : x.to(input.dtype());
  if (input.dim() > 3 && is_channels_last(input)) {
    return result.contiguous(x.dim() == 4 ? MemoryFormat::ChannelsLast
                                          : MemoryFormat::ChannelsLast3d);
  }
  return result;
}

Tensor by_area(const Tensor& x, IntArrayRef size) {
  return x.dim() == 3
             ? adaptive_avg_pool1d(x, size)
             : (x.dim() == 4 ? adaptive_avg_pool2d(x, size) : adaptive_avg_pool3d(x, size));
}

}  // namespace

/// interpolate, to a size.
/// @op internal functional accuracy=normwise autocast=float32
/// @sample [2,2,3,4] size=(5,3)
/// @sample [2,2,5] size=(8) mode=linear align_corners=true
/// @sample [1,2,4,5] size=(7,3) mode=bicubic
/// @sample [1,2,9,4] size=(4,6) mode=bilinear antialias=true
/// @sample [1,2,2,3,4] size=(3) mode=trilinear
Tensor upsample(const Tensor& input, IntArrayRef size, std::string_view mode /*= "nearest"*/,
                std::optional<bool> align_corners /*= {}*/, bool antialias /*= false*/, Out out) {
  const Method method = method_of(input, mode, align_corners, antialias);
  const Dims sizes = per_dimension("interpolate", "size", size, input.dim() - 2);
  return deliver("interpolate",
                 mode == "area" ? by_area(input, sizes) : resized(input, sizes, {}, method), out);
}

/// Resizes the spatial dimensions of [n, c, ...] to `size`, or by `scale_factor`. The mode is
/// "nearest", "nearest-exact", "area", or by rank "linear", "bilinear", "bicubic" or "trilinear".
/// `align_corners` maps the centres of the first and last elements onto each other, not their outer
/// edges. `recompute_scale_factor` spaces the outputs by the rounded size. Autocast runs all modes
/// but "area" in float32.
/// @op functional
Tensor interpolate(const Tensor& input, IntArrayRef size /*= {}*/,
                   std::span<const double> scale_factor /*= {}*/,
                   std::string_view mode /*= "nearest"*/,
                   std::optional<bool> align_corners /*= {}*/,
                   bool recompute_scale_factor /*= false*/, bool antialias /*= false*/) {
  const Method method = method_of(input, mode, align_corners, antialias);
  const int64_t rank = input.dim() - 2;
  if (size.empty() == scale_factor.empty() || (recompute_scale_factor && !size.empty())) {
    fail<ValueError>(
        "interpolate: expected either a size, or a scale_factor and perhaps "
        "recompute_scale_factor");
  }
  if (const auto given = std::ssize(size) + std::ssize(scale_factor); given > 1 && given != rank) {
    fail<ValueError>("interpolate: {} {} do not fit the shape {}", given,
                     size.empty() ? "scale factors" : "sizes", input.sizes());
  }
  Dims sizes = size;
  std::vector<double> scales;
  for (int64_t d = 0; d < rank && size.empty(); ++d) {
    const double scale = scales.emplace_back(scale_factor[scale_factor.size() == 1 ? 0 : d]);
    if (!(scale > 0 && scale * input.size(d + 2) < 0x1p62)) {
      fail("interpolate: cannot scale the shape {} by {}", input.sizes(), scale);
    }
    sizes.push_back(static_cast<int64_t>(scale * input.size(d + 2)));
  }
  if (mode == "area") {
    return by_area(input, sizes);
  }
  if (scales.empty() || recompute_scale_factor) {
    return upsample(input, sizes, mode, align_corners, antialias);
  }
  const bool casts = is_on(kAutocastLayer) && is_half(input.dtype());
  return resized(casts ? input.to(kFloat32) : input, sizes, scales, method);
}

}  // namespace tenon
