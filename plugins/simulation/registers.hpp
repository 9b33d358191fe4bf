// Arithmetic is done in three types, so an op is compiled three times at most. Only these functions
// know the ten dtypes.
#pragma once

#include <tenon/sdk/view.hpp>

namespace tenon::simulation {

/// How many elements an elementwise op holds at a time.
inline constexpr int64_t kRegisterSize = 512;

/// T is float, double or int64_t.
template <class T>
void read(const sdk::Line& line, T* values);
template <class T>
void write(const sdk::Line& line, const T* values);

/// Calls `body` with a zero of the type that `dtype` is computed in.
template <class Body>
void with_register_type(uint32_t dtype, Body body) {
  if (!sdk::is_float(dtype)) {
    body(int64_t{});
  } else if (dtype == TENON_FLOAT64) {
    body(double{});
  } else {
    body(float{});
  }
}

/// Floats as integers of their size, which move without a change to any bit.
inline sdk::View as_bits(sdk::View view) {
  if (sdk::is_float(view.dtype)) {
    const int64_t size = sdk::element_size(view.dtype);
    view.dtype = size == 2 ? TENON_INT16 : size == 4 ? TENON_INT32 : TENON_INT64;
  }
  return view;
}

}  // namespace tenon::simulation
