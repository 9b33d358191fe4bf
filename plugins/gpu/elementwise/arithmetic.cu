// The ops of two inputs that are cheap enough to run at the speed of memory.
#include "base/collectives.hpp"
#include "elementwise/family.hpp"

namespace tenon::gpu {
namespace {

constexpr TenonDTypes kBitwise = kIntegers | TENON_DTYPE(TENON_BOOL);

// A bool is computed as 0 or 1, and any other result is true.
struct Add : Op<TENON_OP_ADD, kAll>, Sum {};
struct Mul : Op<TENON_OP_MUL, kAll>, Product {};
struct Maximum : Op<TENON_OP_MAXIMUM, kAll>, Max {};
struct Minimum : Op<TENON_OP_MINIMUM, kAll>, Min {};

struct Sub : Op<TENON_OP_SUB, kNumbers> {
  template <class T>
  GPU_FUNCTION T operator()(T a, T b) const {
    return static_cast<T>(wrapping(a) - wrapping(b));
  }
};

struct ReluBackward : Op<TENON_OP_RELU_BACKWARD, kFloats> {
  template <class T>
  GPU_FUNCTION T operator()(T grad, T result) const {
    return result <= 0 ? 0 : grad;
  }
};

struct And : Op<TENON_OP_BITWISE_AND, kBitwise> {
  template <class T>
  GPU_FUNCTION T operator()(T a, T b) const {
    return a & b;
  }
};

struct Or : Op<TENON_OP_BITWISE_OR, kBitwise> {
  template <class T>
  GPU_FUNCTION T operator()(T a, T b) const {
    return a | b;
  }
};

struct Xor : Op<TENON_OP_BITWISE_XOR, kBitwise> {
  template <class T>
  GPU_FUNCTION T operator()(T a, T b) const {
    return a ^ b;
  }
};

// Narrow integers are shifted in 32 bits, which gives the same bits once they are cut back.
struct ShiftLeft : Op<TENON_OP_SHIFT_LEFT, kIntegers> {
  template <class T>
  GPU_FUNCTION T operator()(T a, T b) const {
    return wrapping(b) < 8 * sizeof(T) ? static_cast<T>(wrapping(a) << b) : 0;
  }
};

struct ShiftRight : Op<TENON_OP_SHIFT_RIGHT, kIntegers> {
  template <class T>
  GPU_FUNCTION T operator()(T a, T b) const {
    return a >> smaller<uint64_t>(wrapping(b), 8 * sizeof(T) - 1);
  }
};

template <uint32_t op>
struct Comparison : Op<op, kAll> {
  static constexpr bool kCompares = true;

  template <class T>
  GPU_FUNCTION bool operator()(T a, T b) const {
    return op == TENON_OP_EQ ? a == b : a < b;
  }
};

template <class T>
__global__ void __launch_bounds__(kBlock) where_kernel(const Walk<4> walk) {
  if (own_item() >= walk.packing.items) {
    return;
  }
  const Cursor<4, kWidth<T>> cursor(walk, own_item());
  const auto condition = cursor.template load<Bool>(1);
  const auto a = cursor.template load<T>(2);
  const auto b = cursor.template load<T>(3);
  Wide<T> results[kWidth<T>];
#pragma unroll
  for (int k = 0; k < kWidth<T>; ++k) {
    results[k] = widen(widen(condition.get(k)) != 0 ? a.get(k) : b.get(k));
  }
  cursor.template store_as<T>(0, results);
}

void where(const TenonCall& call) {
  dispatch_moved(call.outputs[0], [&]<class T>(T) {
    const Walk<4> walk({call.outputs[0], call.inputs[0], call.inputs[1], call.inputs[2]},
                       kWidth<T>);
    launch(call, where_kernel<T>, thread_for_each(walk.packing.items), walk);
  });
}

const Registration arithmetic = Family<2, Add, Mul, Sub, ReluBackward, Maximum, Minimum, And, Or,
                                       Xor, ShiftLeft, ShiftRight>::registration();
const Registration comparisons =
    Family<2, Comparison<TENON_OP_EQ>, Comparison<TENON_OP_LT>>::registration();
const Registration selection = {strided<where>(TENON_OP_WHERE, kAll, kElementwise)};

}  // namespace
}  // namespace tenon::gpu
