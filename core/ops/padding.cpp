// Adding elements at the ends of dimensions. Each function takes two counts a dimension, before and
// after, from the last dimension backwards; a negative count removes elements.
#include "ops/define.hpp"

namespace tenon {
namespace {

Dims padded_shape(std::string_view op, const Tensor& x, IntArrayRef pad) {
  if (pad.size() % 2 != 0 || std::ssize(pad) > 2 * x.dim()) {
    fail("{}: {} is not two counts for each of some dimensions of the shape {}", op, pad,
         x.sizes());
  }
  Dims shape = x.sizes();
  for (size_t i = 0; i < pad.size(); ++i) {
    int64_t& size = shape[shape.size() - 1 - i / 2];
    if (__builtin_add_overflow(size, pad[i], &size) || (i % 2 == 1 && size < 0)) {
      fail("{}: {} leaves no valid size in the shape {}", op, pad, x.sizes());
    }
  }
  return shape;
}

/// For each place in the padded dimension, the position that it copies.
Tensor sources(std::string_view mode, int64_t size, int64_t before, int64_t after, Device device) {
  const Tensor places = arange(-before, size + after, device);
  if (mode == "replicate") {
    return clamp(places, 0, size - 1);
  }
  if (mode == "reflect") {
    return size - 1 - abs(size - 1 - abs(places));
  }
  // It is what remains after any removal that wraps round.
  const int64_t first = std::max<int64_t>(-before, 0);
  const int64_t period = size - first + std::min<int64_t>(after, 0);
  return fmod(fmod(places - first, period) + period, period) + first;
}

Tensor padded_from_itself(std::string_view op, const Tensor& x, IntArrayRef pad,
                          std::string_view mode, int64_t dims) {
  if (std::ssize(pad) != 2 * dims || dims == 0 || x.dim() <= dims || x.dim() > dims + 2) {
    fail("{}: {} padding by {} does not fit the shape {}. One or two leading dimensions stay.", op,
         mode, pad, x.sizes());
  }
  padded_shape(op, x, pad);
  Tensor result = x;
  for (int64_t i = 0; i < dims; ++i) {
    const int64_t size = x.size(-1 - i);
    const auto [least, most] = std::minmax({pad[2 * i], pad[2 * i + 1]});
    const bool fits =
        mode == "circular"
            ? most <= size && size + std::min<int64_t>(least, 0) + std::min<int64_t>(most, 0) > 0
            : size > 0 && (mode == "replicate" || most < size);
    if (!fits) {
      fail("{}: the shape {} is too small for {} padding by {}", op, x.sizes(), mode, pad);
    }
    result =
        result.index_select(-1 - i, sources(mode, size, pad[2 * i], pad[2 * i + 1], x.device()));
  }
  return result;
}

}  // namespace

/// A copy with `value` added before and after each dimension, from the last backwards.
/// @op
/// @sample [2,3,4] pad=(1,2,0,1) value=3
/// @sample [3,4] pad=(-1,2,1,-2)
Tensor constant_pad_nd(const Tensor& self, IntArrayRef pad, Scalar value /*= 0*/) {
  const Dims shape = padded_shape("constant_pad_nd", self, pad);
  Tensor result = allocate_in_order_of(self, *impl(self).device, self.dtype(), shape);
  Tensor kept = self;
  Tensor place = result.fill_(value);
  for (int64_t i = 0; i < std::ssize(pad) / 2; ++i) {
    const int64_t dim = self.dim() - 1 - i;
    const int64_t before = pad[2 * i];
    const int64_t length =
        self.sizes()[dim] + std::min<int64_t>(before, 0) + std::min<int64_t>(pad[2 * i + 1], 0);
    if (length < 0) {
      fail("constant_pad_nd: {} removes more than the shape {} has", pad, self.sizes());
    }
    kept = length == self.sizes()[dim] ? kept
                                       : kept.narrow(dim, std::max<int64_t>(-before, 0), length);
    place = place.narrow(dim, std::max<int64_t>(before, 0), length);
  }
  place.copy_(kept);
  return result;
}

/// Adds two counts of elements to each dimension, before and after, from the last backwards. The
/// mode is "constant", "reflect" (about the edge element), "replicate" or "circular".
/// @op functional
/// @sample [2,3,4] pad=(2,3,1,0) mode=reflect
/// @sample [2,2,3,4] pad=(-1,5,2,1) mode=replicate
/// @sample [2,3,4] pad=(4,1,-1,2) mode=circular
Tensor pad(const Tensor& input, IntArrayRef pad, std::string_view mode /*= "constant"*/,
           std::optional<Scalar> value /*= {}*/) {
  if (mode == "constant") {
    return constant_pad_nd(input, pad, value.value_or(0));
  }
  if (mode != "reflect" && mode != "replicate" && mode != "circular") {
    fail("pad: the mode is \"{}\"; expected constant, reflect, replicate or circular", mode);
  }
  if (value && !equals(*value, 0)) {
    fail("pad: {} padding takes no value", mode);
  }
  return padded_from_itself("pad", input, pad, mode, std::ssize(pad) / 2);
}

/// @op functional
Tensor reflection_pad1d(const Tensor& self, IntArrayRef padding) {
  return padded_from_itself("reflection_pad1d", self, padding, "reflect", 1);
}

/// @op functional
Tensor reflection_pad2d(const Tensor& self, IntArrayRef padding) {
  return padded_from_itself("reflection_pad2d", self, padding, "reflect", 2);
}

/// @op functional
Tensor reflection_pad3d(const Tensor& self, IntArrayRef padding) {
  return padded_from_itself("reflection_pad3d", self, padding, "reflect", 3);
}

/// @op functional
Tensor replication_pad1d(const Tensor& self, IntArrayRef padding) {
  return padded_from_itself("replication_pad1d", self, padding, "replicate", 1);
}

/// @op functional
Tensor replication_pad2d(const Tensor& self, IntArrayRef padding) {
  return padded_from_itself("replication_pad2d", self, padding, "replicate", 2);
}

/// @op functional
Tensor replication_pad3d(const Tensor& self, IntArrayRef padding) {
  return padded_from_itself("replication_pad3d", self, padding, "replicate", 3);
}

}  // namespace tenon
