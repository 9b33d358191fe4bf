// What a fused chain of ops computes, before any loop is chosen.
#pragma once

#include <array>
#include <tenon/scalar.hpp>
#include <vector>

#include "tensor/dims.hpp"

namespace tenon::detail {

/// Values over one box of indices. A reduction combines over all of the box's reduced dimensions,
/// and later terms may use its result at every index: so a softmax is one formula.
struct Formula {
  /// A line of elements. One that is stored to overlaps no other.
  struct Array {
    DType dtype = kFloat32;
    int64_t length = 0;
  };

  /// An element for each index of the box.
  struct Position {
    int64_t offset = 0;
    Dims strides;
  };

  enum class Kind : uint8_t {
    constant,  ///< `value`
    position,  ///< `at` itself, as an integer
    load,      ///< what `array` held `at` before any store
    apply,     ///< the elementwise `op` of `args`
    reduce,    ///< `args[0]`, combined by `op`, a TENON_COMBINE_*
  };

  /// The dtypes are those that <tenon/extensions/compile.h> allows its steps.
  struct Term {
    Kind kind = Kind::constant;
    DType dtype = kFloat32;
    uint32_t op = 0;
    std::array<int32_t, 3> args = {-1, -1, -1};  ///< earlier terms
    int32_t array = -1;
    Position at;
    Scalar value = 0;
  };

  /// Its strides are 0 in all of the reduced dimensions, and then its term does not vary in them,
  /// or else in no dimension. It shares no element with another store. A load of the same array has
  /// the same position, or shares no element with it.
  struct Store {
    int32_t array = -1;
    Position at;
    int32_t term = -1;
  };

  /// Each is 2 or more. There may be none. Their order means nothing.
  Dims sizes;
  /// Bit d: dimension d is reduced. 0 if no term reduces.
  uint32_t reduced = 0;
  std::vector<Array> arrays;
  std::vector<Term> terms;
  std::vector<Store> stores;
};

}  // namespace tenon::detail
