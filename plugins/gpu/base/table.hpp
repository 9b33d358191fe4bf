// How a file adds its kernels to the plugin's table:
//
//   void softmax(const TenonCall& call) { ... }
//   const Registration entries = {strided<softmax>(TENON_OP_SOFTMAX, kFloats)};
#pragma once

#include <tenon/plugin.h>

#include <initializer_list>
#include <type_traits>

namespace tenon::gpu {

constexpr TenonDTypes kAll = TENON_DTYPES_ALL;
constexpr TenonDTypes kFloats = TENON_DTYPES_FLOAT;
constexpr TenonDTypes kIntegers = TENON_DTYPES_INTEGER;
constexpr TenonDTypes kNumbers = kIntegers | kFloats;
constexpr TenonDTypes kHalves = TENON_DTYPE(TENON_FLOAT16) | TENON_DTYPE(TENON_BFLOAT16);
/// The dtypes that models train in, and that deserve kernels of their own.
constexpr TenonDTypes kFastFloats = kHalves | TENON_DTYPE(TENON_FLOAT32);

/// The most dimensions that a strided kernel takes. The host merges or copies to get there.
constexpr int kMaxDims = 8;

/// The host tries an op's entries in this order, and those of one Registration as they are listed.
enum class Preference : uint8_t { library, one_architecture, tuned, general };

/// Define one at namespace scope.
struct Registration {
  Registration(std::initializer_list<TenonKernel> entries)
      : Registration(Preference::general, entries) {}
  Registration(Preference preference, std::initializer_list<TenonKernel> entries);
};

/// Calls `body` with the call's device current, and turns what it throws into a status.
TenonStatus on_device(const TenonCall& call, void** plan,
                      TenonStatus (*body)(const TenonCall&, void**)) noexcept;

/// TenonKernel::run from a `function(const TenonCall&)` that returns nothing or a status.
template <auto function>
TenonStatus run_entry(const TenonCall* call) {
  return on_device(*call, nullptr, [](const TenonCall& checked, void**) -> TenonStatus {
    if constexpr (std::is_void_v<decltype(function(checked))>) {
      function(checked);
      return TENON_OK;
    } else {
      return function(checked);
    }
  });
}

/// TenonKernel::prepare from a `TenonStatus function(const TenonCall&, void** plan)`.
template <auto function>
TenonStatus prepare_entry(const TenonCall* call, void** plan) {
  return on_device(*call, plan, function);
}

template <auto function>
constexpr TenonKernel strided(uint32_t op, TenonDTypes dtypes, uint32_t flags = 0) {
  return {TENON_KERNEL(op, dtypes, run_entry<function>), .layout = TENON_LAYOUT_STRIDED,
          .flags = flags, .max_rank = kMaxDims};
}

template <auto function>
constexpr TenonKernel contiguous(uint32_t op, TenonDTypes dtypes, uint32_t flags = 0) {
  return {TENON_KERNEL(op, dtypes, run_entry<function>), .layout = TENON_LAYOUT_CONTIGUOUS,
          .flags = flags};
}

}  // namespace tenon::gpu
