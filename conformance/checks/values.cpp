#include "checks/values.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "cases/samples.hpp"
#include "checks/matrices.hpp"

namespace tenon::conformance {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

int64_t highest(DType dtype) {
  return dtype == kUInt8 ? 255 : INT64_MAX >> (64 - 8 * element_size(dtype));
}

int64_t lowest(DType dtype) { return dtype == kUInt8 ? 0 : -highest(dtype) - 1; }

Scalar extreme(DType dtype, bool high) {
  if (dtype == kBool) {
    return high;
  }
  if (is_floating_point(dtype)) {
    return high ? kInfinity : -kInfinity;
  }
  return high ? highest(dtype) : lowest(dtype);
}

/// At most 47, which is the side of a roomy() case.
std::vector<Scalar> special_values(DType dtype) {
  if (!is_floating_point(dtype)) {
    const int64_t width = 8 * element_size(dtype);
    const int64_t top = highest(dtype);
    return {0,
            1,
            -1,
            2,
            -2,
            3,
            -3,
            5,
            -5,
            7,
            256,
            width - 1,
            width,
            width + 1,
            top,
            top - 1,
            -top,
            top / 2,
            -top - 1,
            (1 << 24) + 1,
            -(1 << 24) - 1,
            int64_t{1} << 32,
            (int64_t{1} << 53) + 1,
            -(int64_t{1} << 53) - 1,
            (int64_t{1} << 60) + (int64_t{1} << 36) + 1};
  }
  const FloatFormat format = format_of(dtype);
  const double normal = format.smallest_normal();
  const double overflow = std::log(format.largest());
  std::vector<Scalar> values = {kNaN, -kNaN, 1 + 0x1p-8, 1 + 0x3p-11, 65520.0, std::numbers::pi};
  for (const double value : {0.0,
                             kInfinity,
                             1.0,
                             0.5,
                             1.5,
                             2.0,
                             2.5,
                             3.0,
                             0.5 - format.epsilon() / 4,
                             1 + format.epsilon(),
                             1 / format.epsilon() + 1,
                             1e-5,
                             9.5,
                             overflow - 0.25,
                             overflow + 2,
                             0x1p30,
                             format.largest(),
                             normal,
                             normal / 2,
                             normal * format.epsilon()}) {
    values.insert(values.end(), {value, -value});
  }
  return values;
}

double draw_ordinary(Domain domain, Random& random) {
  switch (domain) {
    case Domain::positive:
      return random.uniform(0.25, 4);
    case Domain::negative:
      return random.uniform(-4, -0.25);
    case Domain::nonzero:
      return std::copysign(random.uniform(0.25, 4), random.uniform(-1, 1));
    case Domain::unit:
      return random.uniform(-0.9, 0.9);
    case Domain::small:
      return random.uniform(0, 6);
    case Domain::probability:
      return random.uniform(0.25, 0.875);
    case Domain::mask:
      return random.one_in(2) ? -kInfinity : random.uniform(-0.9, 0.9);
    case Domain::offset:
      return 8000 + random.uniform(-4, 4);
    default:
      return random.uniform(-4, 4);
  }
}

/// Past where exp overflows, and where a mean of squares loses the variance.
double large_mean(DType dtype) { return dtype == kFloat64 ? 1e6 : dtype == kFloat32 ? 4000 : 200; }

double draw_real(const OperandSpec& spec, Random& random) {
  const double ordinary = draw_ordinary(spec.domain, random);
  switch (spec.spread) {
    case Spread::coarse:
      return spec.domain == Domain::unit || spec.domain == Domain::probability
                 ? std::trunc(ordinary * 4) / 4
                 : std::round(ordinary * 2) / 2;
    case Spread::wide: {
      // Half of them where most functions change from one method to another.
      const int top = random.one_in(2) ? 7 : format_of(spec.dtype).max_exponent;
      const int exponent = static_cast<int>(random.between(-top - 7, top));
      return std::copysign(std::ldexp(random.uniform(1, 2), exponent), ordinary);
    }
    case Spread::sparse:
      return random.one_in(24) ? random.pick(std::array{kNaN, kInfinity, -kInfinity}) : ordinary;
    case Spread::large_mean:
      return large_mean(spec.dtype) + ordinary;
    case Spread::low_mean:
      return -large_mean(spec.dtype) + ordinary;
    case Spread::tiny:
      return ordinary / 4 * format_of(spec.dtype).smallest_normal();
    case Spread::masked:
      return random.one_in(24) ? ordinary : -kInfinity;
    case Spread::singular:
      return random.one_in(2)
                 ? random.pick(std::array{kNaN, kNaN, kInfinity, -kInfinity, 0.0, -0.0})
                 : ordinary;
    case Spread::near_one:
      return std::copysign(std::exp(ordinary / 512), random.uniform(-1, 1));
    default:
      return ordinary;
  }
}

int64_t draw_integer(const OperandSpec& spec, Random& random) {
  if (spec.spread == Spread::wide) {
    const int64_t shift = random.one_in(2) ? 0 : random.below(8 * element_size(spec.dtype));
    return static_cast<int64_t>(random.bits()) >> (64 - 8 * element_size(spec.dtype) + shift);
  }
  if ((spec.spread == Spread::sparse && random.one_in(24)) ||
      (spec.spread == Spread::singular && random.one_in(2))) {
    return random.one_in(2) ? highest(spec.dtype) : lowest(spec.dtype);
  }
  if (spec.spread == Spread::near_one) {
    return 2 * random.between(-2, 1) + 1;
  }
  const int64_t top = spec.spread == Spread::coarse ? 3 : 9;
  switch (spec.domain) {
    case Domain::positive:
      return random.between(1, top);
    case Domain::negative:
      return random.between(-top, -1);
    case Domain::unit:
    case Domain::probability:
      return 0;
    case Domain::small:
      return random.between(0, 6);
    default:
      return spec.dtype == kUInt8 ? random.between(0, 2 * top) : random.between(-top, top);
  }
}

/// A float that does not fit an integer may become anything, and a cast to a 16-bit float may or
/// may not round twice.
Scalar castable(Scalar value, DType target) {
  if (detail::is_half(target)) {
    const float narrow = value.to<float>();
    if (value.is_floating_point()) {
      return narrow;
    }
    return std::abs(narrow) < 0x1p63F ? static_cast<int64_t>(narrow) : 0;
  }
  if (value.is_floating_point() && !is_floating_point(target) && target != kBool) {
    const double whole = std::trunc(value.to<double>());
    const bool fits = whole >= static_cast<double>(lowest(target)) &&
                      whole < static_cast<double>(highest(target)) + 1;
    return fits ? value : 0.75;
  }
  return value;
}

std::byte draw_bool(const OperandSpec& spec, int64_t special, Random& random) {
  constexpr uint8_t bytes[] = {0, 1, 2, 255, 0, 128, 1};
  if (spec.spread == Spread::special || spec.spread == Spread::singular) {
    return std::byte{bytes[special % std::size(bytes)]};
  }
  const bool rare = random.one_in(spec.spread == Spread::sparse ? 24 : 2);
  return static_cast<std::byte>(spec.spread == Spread::wide ? !random.one_in(24) : rare);
}

void sort_elements(HostArray& values, bool ascending) {
  std::vector<double> sorted;
  for (int64_t i = 0; i < values.size(); ++i) {
    sorted.push_back(values.real(i));
  }
  std::ranges::sort(sorted);
  for (int64_t i = 0; i < values.size(); ++i) {
    const double value = sorted[ascending ? i : values.size() - 1 - i];
    values.set(
        i, is_floating_point(values.dtype) ? Scalar(value) : Scalar(static_cast<int64_t>(value)));
  }
}

void plant(const OperandSpec& spec, HostArray& values, Random& random) {
  if (spec.planted && values.size() > 0) {
    // A scalar is its last element, however many it stands for.
    const bool last = spec.layout == Layout::number || random.one_in(2);
    values.set(last ? values.size() - 1 : random.below(values.size()), *spec.planted);
  }
}

/// Each line rises from 0 to the limit.
HostArray draw_offsets(const OperandSpec& spec, Random& random) {
  HostArray values(spec.dtype, spec.shape);
  std::vector<int64_t> line(spec.shape.empty() ? 1 : spec.shape.back());
  for (int64_t i = 0; i < values.size();) {
    std::ranges::generate(line, [&] { return random.below(spec.limit + 1); });
    std::ranges::sort(line);
    line.back() = spec.limit;
    line.front() = 0;
    for (const int64_t offset : line) {
      values.set(i++, offset);
    }
  }
  plant(spec, values, random);
  return values;
}

}  // namespace

HostArray draw_narrow_values(const OperandSpec& spec, size_t position, Random random) {
  OperandSpec narrow = spec;
  narrow.cast_to = spec.cast_to == kInt64 ? kInt32 : spec.cast_to;
  if (spec.dtype != kInt64 || spec.domain == Domain::offsets) {
    return draw_values(narrow, position, random);
  }
  narrow.dtype = kInt32;
  narrow.planted.reset();
  const HostArray drawn = draw_values(narrow, position, random);
  HostArray values(kInt64, spec.shape);
  for (int64_t i = 0, size = values.size(); i < size; ++i) {
    // One bit less, so that sums and differences fit too.
    const int64_t value = drawn.load<int32_t>(i);
    const bool halved = spec.spread == Spread::wide && spec.domain != Domain::index && value != 1;
    values.set(i, halved ? value >> 1 : value);
  }
  plant(spec, values, random);
  return values;
}

HostArray draw_values(const OperandSpec& spec, size_t position, Random random) {
  if (spec.domain == Domain::offsets) {
    return draw_offsets(spec, random);
  }
  if (is_of_matrices(spec.domain) && spec.shape.size() >= 2) {
    return draw_matrices(spec, random);
  }
  HostArray values(spec.dtype, spec.shape);
  const bool real = is_floating_point(spec.dtype);
  const std::vector<Scalar> specials =
      spec.spread == Spread::special ? special_values(spec.dtype) : std::vector<Scalar>();
  const Scalar constant = parse_scalar(spec.constant);
  const bool in_pairs = spec.shape == Shape{47, 47};
  for (int64_t i = 0, size = values.size(); i < size; ++i) {
    const int64_t special = !in_pairs ? random.below(1 << 20) : position % 2 == 0 ? i % 47 : i / 47;
    if (spec.domain == Domain::index) {
      // Coarse indices crowd onto a few elements, whose updates then meet.
      const int64_t limit = std::max<int64_t>(spec.limit, 1);
      values.set(i, spec.spread == Spread::coarse && limit > 100 ? limit - 1 - random.below(3)
                                                                 : random.below(limit));
    } else if (spec.spread == Spread::constant) {
      values.set(i, constant);
    } else if (spec.spread == Spread::lowest || spec.spread == Spread::highest) {
      values.set(i, extreme(spec.dtype, spec.spread == Spread::highest));
    } else if (spec.dtype == kBool) {
      *values.address(i) = draw_bool(spec, special, random);
    } else if (!specials.empty()) {
      values.set(i, specials[special % specials.size()]);
    } else {
      values.set(i, real ? Scalar(draw_real(spec, random)) : Scalar(draw_integer(spec, random)));
    }
    if (spec.cast_to && spec.dtype != kBool && spec.domain != Domain::index) {
      values.set(i, castable(values.at(i), *spec.cast_to));
    }
    if (spec.domain == Domain::nonzero && !real && values.at(i).to<int64_t>() == 0) {
      values.set(i, 1);
    }
  }
  if (spec.spread == Spread::ascending || spec.spread == Spread::descending) {
    sort_elements(values, spec.spread == Spread::ascending);
  } else if (spec.spread == Spread::lone_nan && real && values.size() > 0) {
    values.set(random.below(values.size()), kNaN);
  } else if (spec.spread >= Spread::lone_lowest && real && values.size() > 0) {
    values.set(random.below(values.size()),
               extreme(spec.dtype, spec.spread == Spread::lone_highest));
  } else if (spec.spread == Spread::sparse && real && values.size() > 1) {
    // By chance alone, a small operand would mostly have none.
    const int64_t i = random.below(values.size());
    values.set(i, random.pick(std::array{kNaN, kInfinity, -kInfinity}));
  }
  plant(spec, values, random);
  return values;
}

}  // namespace tenon::conformance
