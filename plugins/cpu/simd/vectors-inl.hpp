// Loads and stores that convert between a dtype and the lanes that its arithmetic is done in.
// Like every -inl.hpp file, this is compiled once for each Highway target.
#if defined(TENON_CPU_VECTORS_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef TENON_CPU_VECTORS_INL
#undef TENON_CPU_VECTORS_INL
#else
#define TENON_CPU_VECTORS_INL
#endif

#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include <algorithm>
#include <cstring>
#include <limits>

#include "base/dtypes.hpp"
#include "base/isa.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon_cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// The whole vector that T is computed in.
template <class T>
using Tag = hn::ScalableTag<Wide<T>>;

template <class T>
constexpr int64_t lanes = hn::MaxLanes(Tag<T>());

// The `count` of a load or store that fills the vector. Otherwise it is an integer, at most that.
struct Whole {};

// Lanes past `count` are zero, and their memory is not touched.
template <class D, class Count>
HWY_INLINE hn::Vec<D> load_lanes(D d, const hn::TFromD<D>* source, Count count) {
  if constexpr (std::is_same_v<Count, Whole>) {
    return hn::LoadU(d, source);
  } else if constexpr (HWY_MEM_OPS_MIGHT_FAULT && hn::MaxLanes(D()) > 8) {
    // Without masks, LoadN is a tree of branches that grows with the number of lanes.
    hn::TFromD<D> padded[hn::MaxLanes(D())] = {};
    std::memcpy(padded, source, count * sizeof *source);
    return hn::LoadU(d, padded);
  } else {
    return hn::LoadN(d, source, count);
  }
}

template <class D, class Count>
HWY_INLINE void store_lanes(hn::Vec<D> v, D d, hn::TFromD<D>* target, Count count) {
  if constexpr (std::is_same_v<Count, Whole>) {
    hn::StoreU(v, d, target);
  } else if constexpr (HWY_MEM_OPS_MIGHT_FAULT && hn::MaxLanes(D()) > 8) {
    hn::TFromD<D> padded[hn::MaxLanes(D())];
    hn::StoreU(v, d, padded);
    std::memcpy(target, padded, count * sizeof *target);
  } else {
    hn::StoreN(v, d, target, count);
  }
}

// As many elements as `d` has lanes, widened.
template <class D, class T, class Count = Whole>
HWY_INLINE auto load(D d, const T* source, Count count = {}) {
  if constexpr (std::is_same_v<T, Bool>) {
    const hn::Rebind<uint8_t, D> bytes;
    return Min(load_lanes(bytes, reinterpret_cast<const uint8_t*>(source), count), Set(bytes, 1));
  } else if constexpr (is_half<T>) {
    const auto bits =
        load_lanes(hn::Rebind<uint16_t, D>(), reinterpret_cast<const uint16_t*>(source), count);
    const auto wide = PromoteTo(d, BitCast(hn::Rebind<T, D>(), bits));
    if constexpr (std::is_same_v<T, Float16> && HWY_TARGET > HWY_AVX2) {
      // Highway's emulation turns infinities and NaNs into numbers from 65536 up.
      const auto infinity = Set(d, std::numeric_limits<float>::infinity());
      return Or(wide, IfThenElseZero(Ge(Abs(wide), Set(d, 65536)), infinity));
    } else {
      return wide;
    }
  } else {
    return load_lanes(d, source, count);
  }
}

template <class V, class T, class Count = Whole>
HWY_INLINE void store(V v, T* target, Count count = {}) {
  using D = hn::DFromV<V>;
  if constexpr (is_half<T>) {
    const hn::Rebind<uint16_t, D> bits;
    store_lanes(BitCast(bits, DemoteTo(hn::Rebind<T, D>(), v)), bits,
                reinterpret_cast<uint16_t*>(target), count);
  } else {
    store_lanes(v, D(), reinterpret_cast<hn::TFromD<D>*>(target), count);
  }
}

// The same for a whole vector at an aligned address, but past the caches, which saves reading the
// memory first. Other threads see it only after hwy::FlushStream.
template <class V, class T>
HWY_INLINE void stream(V v, T* target) {
  using D = hn::DFromV<V>;
  if constexpr (hn::MaxLanes(D()) * sizeof(T) < 16) {
    store(v, target);
  } else if constexpr (is_half<T>) {
    const hn::Rebind<uint16_t, D> bits;
    Stream(BitCast(bits, DemoteTo(hn::Rebind<T, D>(), v)), bits,
           reinterpret_cast<uint16_t*>(target));
  } else {
    Stream(v, D(), reinterpret_cast<hn::TFromD<D>*>(target));
  }
}

// Asks for the cache line so many bytes on, which need not exist.
HWY_INLINE void prefetch(const void* address, int64_t bytes) {
  __builtin_prefetch(reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(address) + bytes));
}

// Calls `step(i, count)` for each vector of T in `size` elements.
template <class T, class Step>
HWY_INLINE void for_each_vector(int64_t size, const Step& step) {
  int64_t i = 0;
  for (; i + lanes<T> <= size; i += lanes<T>) {
    step(i, Whole());
  }
  if (i < size) {
    step(i, size - i);
  }
}

// Writes the vectors that `value(i, count)` gives to `size` elements. If it `streams`, it first
// reaches a vector's boundary, and then passes the caches by.
template <class T, class Out, class Value>
HWY_INLINE void write_vectors(Out* out, int64_t size, bool streams, const Value& value) {
  constexpr int64_t n = lanes<T>;
  const auto misalignment =
      static_cast<int64_t>(reinterpret_cast<uintptr_t>(out) / sizeof(Out) % n);
  int64_t part = streams && misalignment != 0 ? std::min(size, n - misalignment) : 0;
  for (int64_t i = 0; i < size; part = size - i) {
    if (part > 0) {
      store(value(i, part), out + i, part);
      i += part;
    }
    for (; i + n <= size; i += n) {
      const auto v = value(i, Whole());
      if (streams) {
        stream(v, out + i);
      } else {
        store(v, out + i);
      }
    }
  }
}

// A vector like `v` with `value` in every lane.
template <class V>
HWY_INLINE V splat(V, hn::TFromV<V> value) {
  return hn::Set(hn::DFromV<V>(), value);
}

// These two give NaN if either operand is. For a NaN, x86 returns the second operand.
template <class V>
HWY_INLINE V maximum(V a, V b) {
  if constexpr (hwy::IsFloat<hn::TFromV<V>>()) {
    return IfThenElse(IsNaN(a), a, Max(a, b));
  } else {
    return Max(a, b);
  }
}

template <class V>
HWY_INLINE V minimum(V a, V b) {
  if constexpr (hwy::IsFloat<hn::TFromV<V>>()) {
    return IfThenElse(IsNaN(a), a, Min(a, b));
  } else {
    return Min(a, b);
  }
}

// Where `x` takes over from an earlier `best` as the first maximum, NaN being greatest.
template <class V>
HWY_INLINE auto beats(V x, V best) {
  if constexpr (hwy::IsFloat<hn::TFromV<V>>()) {
    return AndNot(Le(x, best), Eq(best, best));
  } else {
    return Gt(x, best);
  }
}

}  // namespace tenon_cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
