// Elementwise ops of one arity share a kernel for each dtype, which picks the arithmetic once for a
// whole pack. Loads and stores for any strides are most of a kernel, and are compiled that once.
//
//   struct Neg : Op<TENON_OP_NEG, kNumbers> {
//     template <class T> GPU_FUNCTION T operator()(T x) const { return -x; }
//   };
//   const Registration entries = Family<1, Neg, Abs>::registration();
#pragma once

#include "base/launch.hpp"
#include "base/walk.hpp"

namespace tenon::gpu {

constexpr uint32_t kElementwise = TENON_KERNEL_IN_PLACE | TENON_KERNEL_SCALARS;

/// An op's `operator()` takes and returns Wide<T>.
template <uint32_t op, TenonDTypes dtypes>
struct Op {
  static constexpr uint32_t kOp = op;
  static constexpr TenonDTypes kDTypes = dtypes;
  /// Whether an integer 0 as the second input is TENON_DIVISION_BY_ZERO.
  static constexpr bool kDivides = false;
  /// Whether the output is bool.
  static constexpr bool kCompares = false;
};

template <class Function, class T, class Out, int arity, int width>
GPU_FUNCTION bool apply_if(uint32_t op, const Pack<T, width> (&inputs)[arity],
                           Pack<Out, width>& output, const Reporter& reporter) {
  if constexpr ((Function::kDTypes & TENON_DTYPE(kDType<T>)) != 0) {
    if (op == Function::kOp) {
      Wide<Out> results[width];
      bool divides_by_zero = false;
#pragma unroll
      for (int k = 0; k < width; ++k) {
        const Wide<T> a = widen(inputs[0].get(k));
        if constexpr (arity == 1) {
          results[k] = Function{}(a);
        } else {
          const Wide<T> b = widen(inputs[1].get(k));
          const bool is_refused = Function::kDivides && !kIsFloat<T> && b == 0;
          divides_by_zero = divides_by_zero || is_refused;
          results[k] = is_refused ? 0 : Function{}(a, b);
        }
      }
      if (divides_by_zero) {
        reporter.division_by_zero();
      }
      output = Pack<Out, width>::narrowed(results);
      return true;
    }
  }
  return false;
}

template <class T, int arity, class... Functions>
static __global__ void __launch_bounds__(kBlock)
    family_kernel(const Walk<arity + 1> walk, uint32_t op, const Reporter reporter) {
  using Out = std::conditional_t<(Functions::kCompares && ...), Bool, T>;
  if (own_item() >= walk.packing.items) {
    return;
  }
  const Cursor<arity + 1, kWidth<T>> cursor(walk, own_item());
  Pack<T, kWidth<T>> inputs[arity];
#pragma unroll
  for (int i = 0; i < arity; ++i) {
    inputs[i] = cursor.template load<T>(i + 1);
  }
  Pack<Out, kWidth<T>> output{};
  static_cast<void>((apply_if<Functions>(op, inputs, output, reporter) || ...));
  cursor.store(0, output);
}

template <int arity, class... Functions>
struct Family {
  static void run(const TenonCall& call) {
    const TenonTensor* tensors[arity + 1] = {call.outputs[0]};
    for (int i = 0; i < arity; ++i) {
      tensors[i + 1] = call.inputs[i];
    }
    dispatch<(Functions::kDTypes | ...)>(call.dtype, [&]<class T>(T) {
      const Walk<arity + 1> walk(tensors, kWidth<T>);
      launch(call, family_kernel<T, arity, Functions...>, thread_for_each(walk.packing.items), walk,
             call.op, Reporter(call));
    });
  }

  static Registration registration() {
    return {strided<run>(Functions::kOp, Functions::kDTypes, kElementwise)...};
  }
};

}  // namespace tenon::gpu
