// What a file of exercises includes.
#pragma once

#include <tenon/functions.hpp>
#include <tenon/operators.hpp>

#include "exercises/exercises.hpp"

namespace tenon::conformance {

using detail::Accuracy;
using detail::Call;
using detail::Op;
using detail::OpDefinition;
using detail::Results;

/// For a formula of several steps, in the dtypes that complex numbers and factorisations have.
inline Op normwise_op(OpDefinition own) {
  own.dtypes = kFloat32And64;
  own.accuracy = Accuracy::normwise;
  return Op(own);
}

inline std::optional<int64_t> integer_if_given(const Call& call, size_t attr) {
  return call.attrs[attr].is_none() ? std::nullopt : std::optional(call.integer(attr));
}

}  // namespace tenon::conformance
