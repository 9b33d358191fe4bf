#include <fmt/format.h>

#include <cmath>

#include "fused/trials.hpp"
#include "schedule/random_formula.hpp"

namespace tenon::conformance {
namespace {

/// A formula's own values are finite.
Arrays with_singular_values(Arrays arrays, Random random) {
  constexpr double kSingular[] = {NAN, HUGE_VAL, -HUGE_VAL, 0.0, -0.0};
  for (HostArray& array : arrays) {
    for (int64_t n = array.size() / 128 + 1; n > 0 && is_floating_point(array.dtype); --n) {
      const int64_t i = random.below(array.size());
      array.set(i, kSingular[random.below(std::size(kSingular))]);
    }
  }
  return arrays;
}

}  // namespace

FusedTrials random_trials(const FusedOffer& offer, int count, int64_t max_volume) {
  FusedTrials trials;
  // A formula's own int64 values may need all of their bits.
  const auto supports = [&](uint32_t op, DType dtype) {
    return offer.supports(op, dtype) &&
           (dtype != kInt64 || (offer.numerics & TENON_NUMERICS_NARROW_INT64) == 0);
  };
  const auto is_taken = [&](DType dtype) {
    return !detail::is_half(dtype) && supports(TENON_OP_COPY, dtype);
  };
  for (int number = 0; number < count && std::ranges::any_of(detail::kAllDTypes, is_taken);
       ++number) {
    Random random(offer.seed, "formula", number);
    detail::RandomFormula drawn = detail::random_formula(
        random.bits(), {.supports = supports,
                        .max_arrays = std::min(offer.target.max_operands, 8U),
                        .max_volume = max_volume});
    FusedTrial& trial = trials.emplace_back(FusedTrial{
        fmt::format("random formula {}", number), schedule(drawn.formula, offer.target), {}});
    for (size_t i = drawn.arrays.size(); i < trial.schedule.arrays.size(); ++i) {
      drawn.arrays.emplace_back(trial.schedule.arrays[i].dtype,
                                Shape{trial.schedule.arrays[i].length});
    }
    trial.runs = {drawn.arrays, with_singular_values(drawn.arrays, random)};
  }
  return trials;
}

}  // namespace tenon::conformance
