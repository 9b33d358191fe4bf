// New tensors. They have the default dtype and device unless the options say otherwise.
#include <cmath>

#include "ops/define.hpp"
#include "ops/integer_range.hpp"

namespace tenon {
namespace {

const Op fill_op({
    .signature = "fill(; value: scalar) -> out",
    .id = 2,
    .doc = "Every element is `value`: a TENON_ATTR_FLOAT if T is a float, and otherwise a "
           "TENON_ATTR_INT. T holds it exactly.",
    .family = Family::elementwise,
    .needs_output = true,
    .samples = "-> * value=1\n-> * value=0",
});

const Op iota_op({
    .signature = "iota() -> out",
    .id = 3,
    .doc = "out[i] = i. The output has one dimension.",
    .dtypes = set_of(kInt32) | set_of(kInt64),
    .needs_output = true,
    .shape = [](const Call& call,
                Inferred& result) { result.shapes[0] = Dims{call.out().numel()}; },
    .samples = "-> [1]\n-> [7]\n-> [65]\n-> [70001]\n-> [0]",
});

/// `value` as `dtype` holds it. Throws if it is out of range.
Scalar checked_value(Scalar value, DType dtype) {
  const Scalar held = rounded_to(value, dtype);
  const double real = value.real();
  bool fits = true;
  if (is_floating_point(dtype)) {
    fits = std::isfinite(held.to<double>()) || !std::isfinite(real);
  } else if (dtype != kBool) {
    const auto whole = value.to<int64_t>();
    // As in PyTorch, -1 fills uint8 with 255.
    fits = (!is_continuous(value.type()) || (real >= -0x1p63 && real < 0x1p63)) &&
           (held.to<int64_t>() == whole || (dtype == kUInt8 && whole < 0 && whole >= -UINT8_MAX));
  }
  if (!fits) {
    fail("fill: {} is out of the range of {}", real, dtype);
  }
  return dtype == kBool ? Scalar(held.to<int64_t>()) : held;
}

Tensor finished(Tensor result, const TensorOptions& options) {
  result.requires_grad_(options.requires_grad());
  return result;
}

TensorOptions defaulting_to(const Tensor& model, const TensorOptions& options) {
  return options.dtype(options.dtype_opt().value_or(model.dtype()))
      .device(options.device_opt().value_or(model.device()));
}

}  // namespace

/// A tensor with nothing in particular in it.
/// @op
Tensor empty(IntArrayRef size, const TensorOptions& options /*= {}*/,
             MemoryFormat memory_format /*= MemoryFormat::Contiguous*/) {
  return empty_strided(size, dense_strides(size, format_order(memory_format, size.size())),
                       options);
}

/// @op
Tensor empty_strided(IntArrayRef size, IntArrayRef stride, const TensorOptions& options /*= {}*/) {
  if (size.size() != stride.size()) {
    fail("empty_strided: the shape {} and the strides {} differ in length", size, stride);
  }
  return finished(allocate(device_in(options).state(),
                           options.dtype_opt().value_or(get_default_dtype()), size, stride),
                  options);
}

/// Without gaps, with its dimensions laid out in the given order, outermost first.
/// @op
Tensor empty_permuted(IntArrayRef size, IntArrayRef physical_layout,
                      const TensorOptions& options /*= {}*/) {
  if (!std::ranges::is_permutation(physical_layout, first_dims(size.size()))) {
    fail("empty_permuted: {} is not an order of the dimensions of {}", physical_layout, size);
  }
  checked_numel(size);
  return empty_strided(size, dense_strides(size, physical_layout), options);
}

/// Like `self` in shape, dtype, device and order of dimensions, except as stated.
/// @op
Tensor empty_like(const Tensor& self, const TensorOptions& options /*= {}*/,
                  MemoryFormat memory_format /*= MemoryFormat::Preserve*/) {
  const Device device = options.device_opt().value_or(self.device());
  const DType dtype = options.dtype_opt().value_or(self.dtype());
  if (memory_format != MemoryFormat::Preserve) {
    const Tensor made = empty(self.sizes(), TensorOptions(dtype).device(device), memory_format);
    return finished(empty_room_for(made, {self}), options);
  }
  return finished(allocate_in_order_of(self, device.state(), dtype, self.sizes()), options);
}

/// @op method_only
const Tensor& fill_(const Tensor& self, Scalar value) {
  if (self.is_complex()) [[unlikely]] {
    const TensorOptions real = self.options().dtype(carrier_of(self.dtype()));
    return self.copy_(complex(full({}, value.real(), real), full({}, value.imag(), real)));
  }
  call(fill_op, {}, {checked_value(value, self.dtype())}, in_place(self));
  return self;
}

/// `value` has no dimensions.
/// @op method_only
const Tensor& fill_(const Tensor& self, const Tensor& value) {
  if (value.dim() != 0) {
    fail("fill: the value has the shape {}; expected no dimensions", value.sizes());
  }
  return self.copy_(value);
}

/// A copy in which every element is `value`.
/// @op
Tensor fill(const Tensor& self, const Operand& value) {
  const Tensor result = room_for(self.clone(), {value});
  return is_number(*value) ? result.fill_(number_value(*value)) : result.fill_(*value);
}

/// @op method_only
const Tensor& zero_(const Tensor& self) { return fill_(self, 0); }

/// By default bool, int64, the default float or its complex dtype, as the value is.
/// @op out
Tensor full(IntArrayRef size, Scalar fill_value, const TensorOptions& options /*= {}*/) {
  const DType natural = natural_dtype(fill_value.type());
  Tensor result = allocate(device_in(options).state(), options.dtype_opt().value_or(natural), size);
  result.fill_(fill_value);
  return finished(std::move(result), options);
}

/// @op out
Tensor zeros(IntArrayRef size, const TensorOptions& options /*= {}*/) {
  return full(size, 0.0, options);
}

/// @op out
Tensor ones(IntArrayRef size, const TensorOptions& options /*= {}*/) {
  return full(size, 1.0, options);
}

/// @op
Tensor full_like(const Tensor& self, Scalar fill_value, const TensorOptions& options /*= {}*/,
                 MemoryFormat memory_format /*= MemoryFormat::Preserve*/) {
  Tensor result = empty_like(self, options.requires_grad(false), memory_format);
  result.fill_(fill_value);
  return finished(std::move(result), options);
}

/// @op
Tensor zeros_like(const Tensor& self, const TensorOptions& options /*= {}*/,
                  MemoryFormat memory_format /*= MemoryFormat::Preserve*/) {
  return full_like(self, 0, options, memory_format);
}

/// @op
Tensor ones_like(const Tensor& self, const TensorOptions& options /*= {}*/,
                 MemoryFormat memory_format /*= MemoryFormat::Preserve*/) {
  return full_like(self, 1, options, memory_format);
}

/// The new_ methods are the factories, with this tensor's dtype and device as their defaults.
/// @op method_only
Tensor new_empty(const Tensor& self, IntArrayRef size, const TensorOptions& options /*= {}*/) {
  return empty_room_for(empty(size, defaulting_to(self, options)), {self});
}

/// @op method_only
Tensor new_empty_strided(const Tensor& self, IntArrayRef size, IntArrayRef stride,
                         const TensorOptions& options /*= {}*/) {
  return empty_room_for(empty_strided(size, stride, defaulting_to(self, options)), {self});
}

/// @op method_only
Tensor new_full(const Tensor& self, IntArrayRef size, Scalar fill_value,
                const TensorOptions& options /*= {}*/) {
  return room_for(full(size, fill_value, defaulting_to(self, options)), {self});
}

/// @op method_only
Tensor new_zeros(const Tensor& self, IntArrayRef size, const TensorOptions& options /*= {}*/) {
  return new_full(self, size, 0, options);
}

/// @op method_only
Tensor new_ones(const Tensor& self, IntArrayRef size, const TensorOptions& options /*= {}*/) {
  return new_full(self, size, 1, options);
}

/// A tensor of no dimensions.
/// @op
Tensor scalar_tensor(Scalar s, const TensorOptions& options /*= {}*/) {
  const DType natural = natural_dtype(s.is_complex() ? s.type() : kFloat64);
  return full({}, s, options.dtype(options.dtype_opt().value_or(natural)));
}

/// n rows and m columns, with ones on the diagonal and zeros elsewhere.
/// @op out
Tensor eye(int64_t n, int64_t m, const TensorOptions& options /*= {}*/) {
  Tensor result = zeros({n, m}, options.requires_grad(false));
  result.diagonal().fill_(1);
  return finished(std::move(result), options);
}

/// @op out
Tensor eye(int64_t n, const TensorOptions& options /*= {}*/) { return eye(n, n, options); }

/// start, start + step, ..., short of `end`. By default int64 if all three are integers.
/// @op out
Tensor arange(Scalar start, Scalar end, Scalar step, const TensorOptions& options /*= {}*/) {
  const bool real =
      start.is_floating_point() || end.is_floating_point() || step.is_floating_point();
  // A long double holds every int64, and the difference of any two.
  const auto exactly = [](Scalar value) { return value.to<long double>(); };
  const long double count =
      real ? std::ceil((end.to<double>() - start.to<double>()) / step.to<double>())
           : std::ceil((exactly(end) - exactly(start)) / exactly(step));
  if (!(count >= 0 && count < 0x1p62L) || (count == 0 && exactly(start) != exactly(end))) {
    fail("arange: steps of {} do not lead from {} to {}", step.to<double>(), start.to<double>(),
         end.to<double>());
  }
  const DType dtype = options.dtype_opt().value_or(real ? get_default_dtype() : kInt64);
  refuse_complex("arange", start.is_complex() || step.is_complex() ? kComplexDouble : dtype);
  const auto is_whole = [](Scalar value) {
    return std::abs(value.to<double>()) < 0x1p40 && value.to<double>() == value.to<int64_t>();
  };
  // Fractional steps cancel in float32, so the host takes them in float64. As in PyTorch, an
  // integer dtype truncates the start and the step.
  const bool fractional =
      real && is_floating_point(dtype) &&
      !(is_whole(start) && is_whole(step) && is_whole(std::ceil(end.to<double>())));
  const Device device = device_in(options);
  // A step of the way can be twice as large as either end.
  const bool on_host = fractional || (narrows_int64(device) &&
                                      std::max({std::abs(exactly(start)), std::abs(exactly(end)),
                                                std::abs(exactly(step))}) >= 0x1p30L);
  Tensor values =
      allocate((on_host ? host_device() : device).state(), kInt64, {static_cast<int64_t>(count)});
  call(iota_op, {}, {}, in_place(values));
  if (fractional) {
    values = values.to(kFloat64);
  }
  if (step.to<double>() != 1) {
    values *= fractional ? step : step.to<int64_t>();
  }
  if (start.to<double>() != 0) {
    values += fractional ? start : start.to<int64_t>();
  }
  return finished(values.to(dtype).to(device, {}, /*non_blocking=*/true), options);
}

/// @op out
Tensor arange(Scalar start, Scalar end, const TensorOptions& options /*= {}*/) {
  return arange(start, end, 1, options);
}

/// @op out
Tensor arange(Scalar end, const TensorOptions& options /*= {}*/) {
  return arange(0, end, 1, options);
}

Tensor detail::positions_along(const Tensor& x, int64_t dim) {
  return arange(x.size(dim), x.device()).view(Dims(x.dim(), 1).with(dim, x.size(dim))).expand_as(x);
}

}  // namespace tenon
