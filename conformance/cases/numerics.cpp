#include "cases/numerics.hpp"

#include <algorithm>

#include "cases/samples.hpp"

namespace tenon::conformance {

bool selects(const Op& op, const Case& c) { return detail::selects(op, combiner_of(op, c)); }

bool has_unfit_scalar(const Op& op, const Case& c) {
  if (!c.declares(TENON_NUMERICS_NARROW_INT64) || c.dtype != kInt64) {
    return false;
  }
  if (op.id == TENON_OP_FILL) {
    return !fits_in_32_bits(parse_scalar(c.attrs[TENON_FILL_VALUE]).to<int64_t>());
  }
  return std::ranges::any_of(c.inputs, [](const OperandSpec& input) {
    return input.layout == Layout::number && !fits_in_32_bits(input.planted.value_or(0));
  });
}

}  // namespace tenon::conformance
