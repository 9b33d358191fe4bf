#include "lines/running_sum.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "lines/running_sum.cpp"
#include <hwy/foreach_target.h>

#include "simd/vectors-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon_cpu::HWY_NAMESPACE {

// Only one addition for each vector waits for the one before.
HWY_FLATTEN void running_sum(float* out, const float* x, int64_t size) {
  const Tag<double> d;
  const hn::Rebind<float, Tag<double>> singles;
  auto total = Zero(d);
  for_each_vector<double>(size, [&](int64_t i, auto count) {
    auto sums = PromoteTo(d, load(singles, x + i, count));
#pragma GCC unroll 3
    for (int distance = 1; distance < lanes<double>; distance *= 2) {
      sums = Add(sums, SlideUpLanes(d, sums, distance));
    }
    store(DemoteTo(singles, Add(total, sums)), out + i, count);
    total = Add(total, hn::BroadcastLane<lanes<double> - 1>(sums));
  });
}

}  // namespace tenon_cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
void tenon_cpu::running_sum(float* out, const float* x, int64_t size) {
  TENON_CPU_FOR_ISA(running_sum)(out, x, size);
}
#endif
