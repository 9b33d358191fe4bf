// Copies and conversions between any two dtypes and layouts, and fill.
#include <limits>

#include "kernels.hpp"
#include "simd/tile.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "elementwise/copy.cpp"
#include <hwy/foreach_target.h>

#include "elementwise/vector_op-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace tenon_cpu::HWY_NAMESPACE {
namespace {

struct Identity {
  template <class V>
  V operator()(V x) const {
    return x;
  }
};

template <class To, class From>
HWY_INLINE To convert(From x) {
  if constexpr (std::is_same_v<To, Bool>) {
    return Bool{x != 0};
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
    // C++ leaves a value that does not fit undefined.
    using Int = std::conditional_t<sizeof(To) == 8, int64_t, int32_t>;
    constexpr From lowest = static_cast<From>(std::numeric_limits<Int>::min());
    const From above_lowest = x > lowest ? x : lowest;
    return static_cast<To>(static_cast<Int>(above_lowest < -lowest ? above_lowest : lowest));
  } else {
    return static_cast<To>(x);
  }
}

// The compiler vectorises this loop. Highway's conversions saturate where these must wrap.
template <class To, class From>
HWY_NOINLINE void convert_row(To* target, const From* source, int64_t size) {
  if constexpr (!is_half<To> && !is_half<From>) {
#pragma omp simd
    for (int64_t i = 0; i < size; ++i) {
      target[i] = convert<To>(widen(source[i]));
    }
  } else if constexpr (std::is_same_v<To, float> || std::is_same_v<From, float>) {
    for_each_vector<float>(size, [&](int64_t i, auto count) {
      store(load(Tag<float>(), source + i, count), target + i, count);
    });
  } else {
    constexpr int64_t chunk = 512;
    alignas(64) float wide[chunk];
    for (int64_t i = 0; i < size; i += chunk) {
      convert_row(wide, source + i, std::min(chunk, size - i));
      convert_row(target + i, wide, std::min(chunk, size - i));
    }
  }
}

template <class To, class From>
bool convert_block(const Block& block) {
  for (int64_t row = 0; row < block.rows; ++row) {
    To* target = block.row<To>(0, row);
    const bool repeats = block.operands[1].repeats;
    convert_row(target, block.row<From>(1, row), repeats ? 1 : block.columns);
    if (repeats) {
      move_tile(target + 1, {0, 1}, target, {0, 0}, 1, block.columns - 1, sizeof(To));
    }
  }
  return true;
}

struct Conversions {
  BlockFunction functions[dtype_count][dtype_count];  // [target][source]
};

// Constant, because code at namespace scope would run on processors that lack this target.
template <class... T>
constexpr Conversions conversions_between() {
  Conversions table{};
  const auto set = [&]<class To, class From>(To*, From*) {
    BlockFunction& function = table.functions[dtype_of<To>][dtype_of<From>];
    if constexpr (std::is_same_v<To, From>) {
      using Bits =
          std::conditional_t<std::is_same_v<To, Bool>, To, hwy::UnsignedFromSize<sizeof(To)>>;
      function = vector_block<Identity, Bits, Bits, Bits>;
    } else if constexpr (std::is_same_v<Wide<To>, float> && std::is_same_v<Wide<From>, float>) {
      function = vector_block<Identity, float, To, From>;
    } else {
      function = convert_block<Signless<To>, From>;
    }
  };
  const auto set_row = [&](auto* to) { (set(to, static_cast<T*>(nullptr)), ...); };
  (set_row(static_cast<T*>(nullptr)), ...);
  return table;
}

constexpr Conversions conversions =
    conversions_between<Bool, uint8_t, int8_t, int16_t, int32_t, int64_t, Float16, BFloat16, float,
                        double>();

}  // namespace

void copy(const View& target, const View& source) {
  const bool same_bits = target.dtype == source.dtype && target.dtype != TENON_BOOL;
  const View operands[] = {target, source};
  for_each_block(operands, conversions.functions[target.dtype][source.dtype], 1, same_bits);
}

namespace {

TenonStatus run_copy(const TenonCall* call) noexcept {
  const TenonTensor& source = *call->inputs[0];
  const TenonTensor& target = *call->outputs[0];
  Block block;
  if (as_one_row<1>(*call, 1, block) || as_one_block(*call, 1, block)) {
    conversions.functions[target.dtype][source.dtype](block);
  } else if (tenon_data(&target) != tenon_data(&source) || target.dtype == TENON_BOOL) {
    HWY_NAMESPACE::copy(target, source);
  }
  return TENON_OK;
}

TenonStatus run_fill(const TenonCall* call) noexcept {
  const TenonAttr& attr = call->attrs[TENON_FILL_VALUE];
  alignas(8) std::byte value[8];
  with_dtype(call->dtype, [&]<class T>(T) {
    *reinterpret_cast<T*>(value) =
        narrow<T>(hwy::IsFloat<Wide<T>>() ? static_cast<Wide<T>>(attr.as.f)
                                          : static_cast<Wide<T>>(attr.as.i));
  });
  Block block;
  if (as_one_row<0>(*call, 1, block)) {
    block.operands[1] = {value, 0, true};
    conversions.functions[call->dtype][call->dtype](block);
    return TENON_OK;
  }
  const View target = *call->outputs[0];
  View source = target;
  source.data = value;
  for (int d = 0; d < source.rank; ++d) {
    source.dims[d].stride = 0;
  }
  HWY_NAMESPACE::copy(target, source);
  return TENON_OK;
}

}  // namespace

void add_copy_kernels(KernelList& kernels) {
  add_kernel(kernels, TENON_OP_COPY, all_dtypes, run_copy,
             TENON_KERNEL_IN_PLACE | TENON_KERNEL_SCALARS);
  add_kernel(kernels, TENON_OP_FILL, all_dtypes, run_fill);
}

}  // namespace tenon_cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
void tenon_cpu::copy(const View& target, const View& source) {
  TENON_CPU_FOR_ISA(copy)(target, source);
}

void tenon_cpu::add_copy_kernels(KernelList& kernels) {
  TENON_CPU_FOR_ISA(add_copy_kernels)(kernels);
}
#endif
