#include "ops/quantizer.hpp"

namespace tenon::detail {

/// With vmap's dimensions in sight, of the tensor that it was set for.
struct StoredQuantizer : Quantizer {
  int64_t rank = 0;
  /// The element at position p of the storage is in the channel p / stride % scales.size().
  int64_t stride = 0;
};

namespace {

/// The channels first, first + step and so on, along a view's `axis`.
struct ChannelRun {
  std::optional<int64_t> axis;
  int64_t first = 0;
  int64_t step = 0;
};

/// Nothing if the channel depends on more than one of the view's indices, or wraps around.
std::optional<ChannelRun> channel_run(const Tensor& view, int64_t count, int64_t stride) {
  ChannelRun run{.first = view.storage_offset() / stride % count};
  // How far it reaches otherwise, from the start of a channel's stretch of the storage.
  int64_t low = view.storage_offset() % stride;
  int64_t high = low;
  for (int64_t d = 0; d < view.dim(); ++d) {
    const int64_t steps = view.sizes()[d] - 1;
    // A whole round of the channels changes nothing.
    int64_t step = view.strides()[d] % (stride * count);
    const int64_t last = run.first + step / stride * steps;
    if (!run.axis && last != run.first && last >= 0 && last < count) {
      run.axis = d;
      run.step = step / stride;
      step %= stride;
    }
    (step < 0 ? low : high) += step * steps;
  }
  return low >= 0 && high < stride ? std::optional(run) : std::nullopt;
}

Quantizer seen_through(std::string_view op, const Tensor& view, const StoredQuantizer& stored) {
  const int64_t count = std::ssize(stored.scales);
  const int64_t on_old_axis = view.dim() == stored.rank ? view.sizes()[*stored.axis] : -1;
  if (view.numel() == 0) {
    return on_old_axis == count ? Quantizer(stored) : Quantizer{{1}, {0}, {}};
  }
  const std::optional<ChannelRun> run =
      count == 1 ? ChannelRun() : channel_run(view, count, stored.stride);
  if (!run) {
    fail(
        "{}: in this view {} of a tensor that is quantized per channel, no one dimension runs "
        "through the channels. Take that view of its dequantize().",
        op, view.sizes());
  }
  Quantizer seen{.axis = !run->axis && on_old_axis == 1 ? stored.axis : run->axis};
  for (int64_t i = 0; i < (seen.axis ? view.sizes()[*seen.axis] : 1); ++i) {
    seen.scales.push_back(stored.scales[run->first + i * run->step]);
    seen.zero_points.push_back(stored.zero_points[run->first + i * run->step]);
  }
  return seen;
}

/// function(each of `values`) in `like`'s dtype, as an operand that broadcasts against it.
template <class T, class Function>
Tensor by_channel(const Tensor& like, std::optional<int64_t> axis, const std::vector<T>& values,
                  Function function) {
  if (!axis) {
    return make_number(function(values[0]));
  }
  std::vector<decltype(function(T()))> mapped(values.size());
  std::ranges::transform(values, mapped.begin(), function);
  return tensor(mapped, like.options()).view(Dims(like.dim(), 1).with(*axis, std::ssize(values)));
}

Tensor zero_points_for(const Tensor& like, const Quantizer& quantizer) {
  return by_channel(like, quantizer.axis, quantizer.zero_points,
                    [](int64_t point) { return static_cast<float>(point); });
}

bool is_symmetric(const Quantizer& quantizer) {
  return std::ranges::all_of(quantizer.zero_points, [](int64_t point) { return point == 0; });
}

}  // namespace

Quantizer quantizer_of(std::string_view op, const Tensor& x) {
  if (!x.is_quantized()) {
    fail<TypeError>("{}: expected a quantized tensor, not {}", op, x.dtype());
  }
  if (!has_quantizer(x)) {
    fail("{}: this {} tensor has no scale. Make it with quantize_per_tensor().", op, x.dtype());
  }
  const StoredQuantizer& stored = *impl(x).storage->quantizer;
  if (!stored.axis) {
    return stored;
  }
  Quantizer seen = seen_through(op, all_exposed(x), stored);
  if (seen.axis) {
    *seen.axis -= std::ssize(batch_of(x));
    if (*seen.axis < 0) {
      fail("{}: vmap runs through the channels, so each example has a scale of its own", op);
    }
  }
  return seen;
}

bool fills_its_storage(const Tensor& x) {
  const Tensor all = all_exposed(x);
  return all.storage_offset() == 0 && is_dense(all) &&
         std::cmp_equal(all.numel(), impl(all).storage->bytes);
}

void set_quantizer(const Tensor& x, Quantizer quantizer) {
  const Tensor all = all_exposed(x);
  StoredQuantizer stored{std::move(quantizer), all.dim()};
  if (stored.axis) {
    *stored.axis += all.dim() - x.dim();
    stored.stride = all.strides()[*stored.axis];
  }
  impl(x).storage->quantizer = std::make_shared<const StoredQuantizer>(std::move(stored));
}

Tensor nearest_levels(const Tensor& values, const Quantizer& quantizer, DType dtype) {
  // PyTorch multiplies by this reciprocal. The host takes it, as a device's may be approximate.
  const auto reciprocal = [](double scale) { return 1 / static_cast<float>(scale); };
  const Tensor levels = values * by_channel(values, quantizer.axis, quantizer.scales, reciprocal);
  levels.round_();
  if (!is_symmetric(quantizer)) {
    levels.add_(zero_points_for(levels, quantizer));
  }
  const int lowest = dtype == kQInt8 ? INT8_MIN : 0;
  const int highest = lowest + UINT8_MAX;
  // This way round, NaN becomes the highest.
  return maximum(where(levels < highest, levels, highest), lowest).to(carrier_of(dtype));
}

Tensor values_of_levels(const Tensor& levels, const Quantizer& quantizer) {
  // PyTorch rounds a whole tensor's scale to float32, and a channel's only in the product.
  const auto needs_float64 = [](double scale) { return scale != static_cast<float>(scale); };
  const bool wide = quantizer.axis && levels.device().supports(kFloat64) &&
                    std::ranges::any_of(quantizer.scales, needs_float64);
  const Tensor values = levels.to(wide ? kFloat64 : kFloat32);
  if (!is_symmetric(quantizer)) {
    values.sub_(zero_points_for(values, quantizer));
  }
  values.mul_(by_channel(values, quantizer.axis, quantizer.scales, [](double s) { return s; }));
  return values.to(kFloat32);
}

}  // namespace tenon::detail
