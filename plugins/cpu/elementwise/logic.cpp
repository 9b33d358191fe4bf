// Comparisons, selection and operations on bits.
#include "kernels.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "elementwise/logic.cpp"
#include <hwy/foreach_target.h>

#include "elementwise/vector_op-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon_cpu::HWY_NAMESPACE {
namespace {

// The bytes 0 and 1 for the mask that `Compare` gives.
template <class Compare>
struct AsBool {
  template <class V>
  auto operator()(V a, V b) const {
    const hn::RebindToSigned<hn::DFromV<V>> d;
    const hn::Rebind<int8_t, decltype(d)> bytes;
    const auto mask = RebindMask(d, Compare()(a, b));
    if constexpr (sizeof(hn::TFromV<V>) == 1) {
      return IfThenElseZero(mask, Set(bytes, 1));
    } else {
      return IfThenElseZero(DemoteMaskTo(bytes, d, mask), Set(bytes, 1));
    }
  }
};

template <template <class> class As, class Compare>
void add_comparison(KernelList& kernels, uint32_t op, Compare) {
  static ElementwiseOp table;
  for_each_dtype<all_dtypes>([]<class T>(T) {
    table.functions[dtype_of<T>] = vector_block<AsBool<Compare>, As<T>, Bool, As<T>, As<T>>;
  });
  add_elementwise(kernels, op, 2, table);
}

struct Where {
  template <class Bytes, class V>
  V operator()(Bytes condition, V a, V b) const {
    if constexpr (std::is_same_v<Bytes, V>) {
      return IfThenElse(Eq(condition, splat(a, 0)), b, a);
    } else {
      return IfThenElse(Eq(PromoteTo(hn::DFromV<V>(), condition), splat(a, 0)), b, a);
    }
  }
};

// Selection moves bits, so the dtypes of one size share their code.
void add_where(KernelList& kernels) {
  static ElementwiseOp table;
  for_each_dtype<all_dtypes>([]<class T>(T) {
    using Bits = std::conditional_t<std::is_same_v<T, Bool>, T, hwy::UnsignedFromSize<sizeof(T)>>;
    table.functions[dtype_of<T>] = vector_block<Where, Bits, Bits, Bool, Bits, Bits>;
  });
  add_elementwise(kernels, TENON_OP_WHERE, 3, table);
}

// `shift` by a count that is in range, and `otherwise` where `count` is not.
template <class V, class Shift>
V checked_shift(V count, const Shift& shift, V otherwise) {
  const V in_range = And(count, splat(count, 8 * sizeof(hn::TFromV<V>) - 1));
  return IfThenElse(Eq(in_range, count), shift(in_range), otherwise);
}

template <class V>
V sign_bits(V a) {
  if constexpr (hwy::IsSigned<hn::TFromV<V>>()) {
    return BroadcastSignBit(a);
  } else {
    return splat(a, 0);
  }
}

}  // namespace

void add_logic_kernels(KernelList& k) {
  add_comparison<Signless>(k, TENON_OP_EQ, [](auto a, auto b) { return Eq(a, b); });
  add_comparison<Same>(k, TENON_OP_LT, [](auto a, auto b) { return Lt(a, b); });
  add_where(k);

  constexpr TenonDTypes bits = booleans | integers;
  add_binary<bits, Signless>(k, TENON_OP_BITWISE_AND, [](auto a, auto b) { return And(a, b); });
  add_binary<bits, Signless>(k, TENON_OP_BITWISE_OR, [](auto a, auto b) { return Or(a, b); });
  add_binary<bits, Signless>(k, TENON_OP_BITWISE_XOR, [](auto a, auto b) { return Xor(a, b); });
  add_binary<integers, Signless>(k, TENON_OP_SHIFT_LEFT, [](auto a, auto count) {
    return checked_shift(count, [&](auto n) { return Shl(a, n); }, splat(a, 0));
  });
  add_binary<integers>(k, TENON_OP_SHIFT_RIGHT, [](auto a, auto count) {
    return checked_shift(count, [&](auto n) { return Shr(a, n); }, sign_bits(a));
  });
}

}  // namespace tenon_cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
void tenon_cpu::add_logic_kernels(KernelList& kernels) {
  TENON_CPU_FOR_ISA(add_logic_kernels)(kernels);
}
#endif
