// Random tensors, all drawn from one counter-based stream, so that every backend gets the same
// bits.
#include <cmath>
#include <numbers>

#include "ops/define.hpp"
#include "ops/generator.hpp"
#include "ops/precision.hpp"

namespace tenon {
namespace {

const Op random_bits_op({
    .signature = "random_bits(; seed: bits, offset: bits) -> out",
    .id = 4,
    .doc =
        "The output has one dimension. Element i is word i % 4 of Philox4x32-10 with the key "
        "(seed's low word, seed's high word) and the counter (c's low word, c's high word, 0, 0), "
        "where c = offset + i / 4 in 64 bits.",
    .dtypes = set_of(kInt32),
    .needs_output = true,
    .shape = [](const Call& call,
                Inferred& result) { result.shapes[0] = Dims{call.out().numel()}; },
    .samples = "-> [1] seed=0 offset=0\n"
               "-> [67] seed=81985529216486895 offset=4294967290\n"
               "-> [70001] seed=-3 offset=-5\n"
               "-> [0] seed=1 offset=1",
});

/// Draws for each example of `vmap`, and of those around it, that asks for its own.
Tensor next_words(IntArrayRef size, Device device,
                  const RunningVmap* vmap = RunningVmap::innermost()) {
  if (vmap != nullptr) [[unlikely]] {
    if (vmap->randomness == func::Randomness::error) {
      fail(
          "vmap: the function draws random numbers. Set randomness to \"different\" for each "
          "example to get its own, or to \"same\".");
    }
    if (vmap->randomness == func::Randomness::same) {
      return next_words(size, device, vmap->outer);
    }
    Dims all = size;
    all.insert(0, vmap->size);
    return hidden(next_words(all, device, vmap->outer), vmap->level);
  }
  const int64_t count = checked_numel(size);
  Tensor words = allocate(device.state(), kInt32, {count});
  const auto [seed, offset] = take_counters((count + 3) / 4);
  call(random_bits_op, {}, {seed, offset}, in_place(words));
  return in_shape(std::move(words), size);
}

/// Integers below 2^bits, for up to 63 bits.
Tensor next_integers(IntArrayRef size, int bits, Device device) {
  const int64_t mask = INT64_MAX >> (63 - bits);
  if (bits < 32) {
    return next_words(size, device).bitwise_and_(mask);
  }
  const Tensor high = next_words(size, device).to(kInt64).bitwise_left_shift_(32);
  const Tensor low = next_words(size, device).to(kInt64).bitwise_and_(UINT32_MAX);
  return high.bitwise_or_(low).bitwise_and_(mask);
}

/// Integers below `count`, as int64. Some devices have no more than 32 bits in one, so this needs
/// no more unless `count` does.
Tensor next_below(IntArrayRef size, int64_t count, Device device) {
  if (count > (int64_t{1} << 31)) {
    return next_integers(size, 63, device).fmod_(count);
  }
  const auto draw = [&] {
    const Tensor bits = next_integers(size, 31, device);
    return count > INT32_MAX ? bits : bits.fmod_(count);
  };
  // A draw is uniform, unless it falls in the last, partial run of `count`. A sum modulo `count` is
  // uniform unless all of its terms do.
  const double partial = std::ldexp(static_cast<double>((int64_t{1} << 31) % count), -31);
  const int terms = partial == 0 ? 1 : static_cast<int>(std::ceil(-32 / std::log2(partial)));
  Tensor total = draw();
  for (int i = 1; i < terms; ++i) {
    total.sub_(draw());
    total.add_(total.lt(0).to(kInt32), count);
  }
  return total.to(kInt64);
}

/// Uniform in [0, 1), on a grid that `dtype` holds exactly, so that no value rounds up to 1.
Tensor next_fractions(IntArrayRef size, DType dtype, Device device) {
  const int bits = significant_bits(dtype);
  return next_integers(size, bits, device).to(dtype).mul_(std::ldexp(1.0, -bits));
}

DType floating_dtype(std::string_view op, const TensorOptions& options) {
  const DType dtype = options.dtype_opt().value_or(get_default_dtype());
  if (!contains(dtypes::floating, dtype)) {
    fail<TypeError>("{} does not make {}; it makes {}", op, dtype, dtype_names(dtypes::floating));
  }
  return dtype;
}

/// A complex tensor whose parts are drawn apart.
template <class Draw>
Tensor drawn_in_pairs(IntArrayRef size, const TensorOptions& options, DType dtype, Draw draw) {
  Dims pairs = size;
  pairs.push_back(2);
  return view_as_complex(draw(pairs, options.dtype(carrier_of(dtype)).requires_grad(false)))
      .detach()
      .requires_grad_(options.requires_grad());
}

/// Which elements dropout zeroes.
Tensor next_dropped(const Tensor& input, double p) {
  return next_integers(input.sizes(), 30, input.device()) < static_cast<int64_t>(std::ldexp(p, 30));
}

Tensor without(const Tensor& dropped, const Tensor& input, double p) {
  return where(dropped, 0, input * (p == 1 ? 0 : 1 / (1 - p)));
}

Scalar in_each_part(const Tensor& like, double value) {
  return like.is_complex() ? Scalar(value, value) : Scalar(value);
}

void check_dropout(double p) {
  if (!(p >= 0 && p <= 1)) {
    fail<ValueError>("dropout: the probability is {}; expected 0 to 1", p);
  }
}

}  // namespace

/// Uniform in [0, 1), as is each part of a complex number.
/// @op out random
Tensor rand(IntArrayRef size, const TensorOptions& options /*= {}*/) {
  if (const DType asked = options.dtype_opt().value_or(kFloat32); is_complex(asked)) {
    return drawn_in_pairs(size, options, asked,
                          [](const auto&... given) { return rand(given...); });
  }
  return next_fractions(size, floating_dtype("rand", options), device_in(options))
      .requires_grad_(options.requires_grad());
}

/// Normal, with mean 0 and variance 1, of which each part of a complex number has half.
/// @op out random
Tensor randn(IntArrayRef size, const TensorOptions& options /*= {}*/) {
  if (const DType asked = options.dtype_opt().value_or(kFloat32); is_complex(asked)) {
    return drawn_in_pairs(size, options, asked, [](const auto&... given) {
      return randn(given...).mul_(std::sqrt(0.5));
    });
  }
  const DType dtype = floating_dtype("randn", options);
  // Box and Muller's transform: a radius and an angle give two independent values.
  const int64_t count = checked_numel(size);
  const int64_t pairs = count - count / 2;
  const auto draw = [&] { return next_fractions({pairs}, widened(dtype), device_in(options)); };
  const Tensor radius = draw().neg_().log1p_().mul_(-2).sqrt_();
  const Tensor angle = draw().mul_(2 * std::numbers::pi);
  const Tensor values = radius.new_empty(size);
  const Tensor flat = values.view({count});
  const auto first = [&](const Tensor& x, int64_t n) { return x.narrow(0, 0, n); };
  mul_out(first(flat, pairs), radius, cos(angle));
  mul_out(flat.narrow(0, pairs, count / 2), first(radius, count / 2),
          first(angle.sin_(), count / 2));
  return values.to(dtype).requires_grad_(options.requires_grad());
}

/// Integers from `low` up to, but not including, `high`. By default int64.
/// @op out random
Tensor randint(int64_t low, int64_t high, IntArrayRef size, const TensorOptions& options /*= {}*/) {
  int64_t count = 0;
  if (low >= high || __builtin_sub_overflow(high, low, &count)) {
    fail("randint: cannot draw from {} up to {}", low, high);
  }
  const DType dtype = options.dtype_opt().value_or(kInt64);
  refuse_complex("randint", dtype);
  for (const int64_t end : {low, high - 1}) {
    if (!is_floating_point(dtype) && rounded_to(end, dtype).to<int64_t>() != end) {
      fail("randint: {} is out of the range of {}", end, dtype);
    }
  }
  return next_below(size, count, device_in(options))
      .add_(low)
      .to(dtype)
      .requires_grad_(options.requires_grad());
}

/// @op out random
Tensor randint(int64_t high, IntArrayRef size, const TensorOptions& options /*= {}*/) {
  return randint(0, high, size, options);
}

/// 0 to n - 1 in random order. By default int64.
/// @op out random
Tensor randperm(int64_t n, const TensorOptions& options /*= {}*/) {
  // Sorting is stable, so the second order settles the first one's ties.
  const auto shuffle = [&] { return argsort(next_integers({n}, 31, device_in(options))); };
  const Tensor first = shuffle();
  return shuffle()
      .index_select(0, first)
      .to(options.dtype_opt().value_or(kInt64))
      .requires_grad_(options.requires_grad());
}

/// @op method_only random
const Tensor& uniform_(const Tensor& self, double from /*= 0*/, double to /*= 1*/) {
  if (!(from <= to)) {
    fail("uniform_: cannot draw from {} up to {}", from, to);
  }
  return self.copy_(
      rand(self.sizes(), self.options()).mul_(to - from).add_(in_each_part(self, from)));
}

/// @op method_only random
const Tensor& normal_(const Tensor& self, double mean /*= 0*/, double std /*= 1*/) {
  if (!(std >= 0)) {
    fail("normal_: the standard deviation is {}; expected 0 or more", std);
  }
  return self.copy_(randn(self.sizes(), self.options()).mul_(std).add_(in_each_part(self, mean)));
}

/// While training, zeroes each element with probability `p`, and scales the rest by 1 / (1 - p).
/// @op
Tensor dropout(const Tensor& input, double p, bool train) {
  check_dropout(p);
  return !train || p == 0 ? input : without(next_dropped(input, p), input, p);
}

/// dropout, and which elements it kept.
/// @op
std::tuple<Tensor, Tensor> native_dropout(const Tensor& input, double p,
                                          std::optional<bool> train) {
  check_dropout(p);
  if (!train.value_or(true)) {
    return {input.clone(), ones_like(input, kBool)};
  }
  const Tensor dropped = next_dropped(input, p);
  return {without(dropped, input, p), ~dropped};
}

}  // namespace tenon
