// csr_matmul and coo_matmul.
#include <vector>

#include "element.hpp"
#include "kernels.hpp"

namespace tenon::reference {
namespace {

/// Adds each entry's terms to the row that `rows` gives it.
TenonStatus sum_entries(const TenonCall& call, const std::vector<int64_t>& rows) {
  const Element columns(*call.inputs[1]);
  const Element values(*call.inputs[2]);
  const Element dense(*call.inputs[3]);
  const Element out(*call.outputs[0]);
  const int64_t height = call.outputs[0]->dl.shape[0];
  for (int64_t j = 0; j < call.outputs[0]->dl.shape[1]; ++j) {
    std::vector<Real> reals(height);
    std::vector<uint64_t> integers(height);
    for (int64_t e = 0; e < std::ssize(rows); ++e) {
      const int64_t column = columns.along(0, e).integer();
      if (rows[e] < 0 || rows[e] >= height || column < 0 || column >= call.inputs[3]->dl.shape[0]) {
        return call.host->fail(TENON_BAD_INDEX, "an entry lies outside the sparse matrix");
      }
      const Element a = values.along(0, e);
      const Element b = dense.along(0, column).along(1, j);
      if (is_float(call.dtype)) {
        reals[rows[e]] += a.value() * b.value();
      } else {
        integers[rows[e]] += static_cast<uint64_t>(a.integer()) * b.integer();
      }
    }
    for (int64_t i = 0; i < height; ++i) {
      if (is_float(call.dtype)) {
        out.along(0, i).along(1, j).set(reals[i]);
      } else {
        out.along(0, i).along(1, j).set_integer(integers[i]);
      }
    }
  }
  return TENON_OK;
}

}  // namespace

TenonStatus csr_matmul(const TenonCall& call) {
  const Element offsets(*call.inputs[0]);
  const int64_t entries = call.inputs[1]->dl.shape[0];
  std::vector<int64_t> rows;
  bool is_valid = offsets.integer() == 0;
  for (int64_t i = 0; i < call.outputs[0]->dl.shape[0] && is_valid; ++i) {
    const int64_t end = offsets.along(0, i + 1).integer();
    is_valid = end >= std::ssize(rows) && end <= entries;
    rows.resize(is_valid ? end : 0, i);
  }
  if (!is_valid || std::ssize(rows) != entries) {
    return call.host->fail(TENON_BAD_INDEX, "the offsets do not rise from 0 to the entries' count");
  }
  return sum_entries(call, rows);
}

TenonStatus coo_matmul(const TenonCall& call) {
  std::vector<int64_t> rows(call.inputs[0]->dl.shape[0]);
  for (int64_t e = 0; e < std::ssize(rows); ++e) {
    rows[e] = Element(*call.inputs[0]).along(0, e).integer();
  }
  return sum_entries(call, rows);
}

}  // namespace tenon::reference
