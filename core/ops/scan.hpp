// What reductions share with scans.
#pragma once

#include <optional>

#include "dispatch/op.hpp"

namespace tenon::detail {

/// The dtype of a sum or product of x: the one asked for, or int64 for integers and bool.
inline DType accumulation_dtype(const Tensor& x, std::optional<DType> asked) {
  return asked.value_or(is_continuous(x.dtype()) ? x.dtype() : kInt64);
}

/// What the derivative of a reduction or scan reads, by its combiner.
Reads reads_of_combiner(const Call& call);

/// For each element, the product of those before it along `dim`.
Tensor products_before(const Tensor& x, int64_t dim);

}  // namespace tenon::detail
