#include "lines/combiner.hpp"
#include "lines/reduction.hpp"

namespace tenon::gpu {
namespace {

/// The position is in halves, so that a 4-byte value needs no padding.
template <class W>
struct Best {
  W value;
  uint32_t low;
  uint32_t high;

  GPU_FUNCTION int64_t position() const { return static_cast<int64_t>(uint64_t{high} << 32 | low); }
};

template <class T>
struct Greatest {
  using Input = T;
  using Output = int64_t;
  using W = Wide<T>;
  using State = Best<W>;

  /// NaN is greatest.
  // NOLINTNEXTLINE(misc-redundant-expression): it tests for NaN
  GPU_FUNCTION static bool beats(W a, W b) { return !(a <= b) && b == b; }

  /// If no element beats this, the answer is 0.
  GPU_FUNCTION State start() const { return {kLowest<W>, 0, 0}; }
  GPU_FUNCTION W neutral() const { return kLowest<W>; }
  GPU_FUNCTION int64_t result(State state) const { return state.position(); }

  template <class Body>
  GPU_FUNCTION void visit(Body body) const {
    body([](State& best, W value, int64_t position) {
      if (beats(value, best.value)) {
        best = {value, static_cast<uint32_t>(position), static_cast<uint32_t>(position >> 32)};
      }
    });
  }

  GPU_FUNCTION State operator()(State a, State b) const {
    const bool is_b =
        beats(b.value, a.value) || (!beats(a.value, b.value) && b.position() < a.position());
    return {is_b ? b.value : a.value, is_b ? b.low : a.low, is_b ? b.high : a.high};
  }
};

void argmax(const TenonCall& call) {
  dispatch<kAll>(call.dtype, [&]<class T>(T) {
    reduce_along(call, static_cast<int>(call.attrs[TENON_ARGMAX_DIM].as.i), Greatest<T>{});
  });
}

const Registration entries = {strided<argmax>(TENON_OP_ARGMAX, kAll)};

}  // namespace
}  // namespace tenon::gpu
