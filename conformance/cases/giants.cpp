// Calls whose counts need more than 32 bits: one for each family of kernels, as each takes seconds.
#include <fmt/ranges.h>

#include <algorithm>

#include "cases/samples.hpp"
#include "cases/variations.hpp"

namespace tenon::conformance {
namespace {

/// Ways to take less memory, or another path.
enum : uint8_t { kInPlace = 1, kOneInput = 2, kTransposed = 4 };

struct Giant {
  uint32_t op;
  /// `{0}` is the long dimension, which is the first of every operand that has it.
  std::string_view sample;
  /// How many elements the largest operand has for each index of that.
  int64_t row = 1;
  int flags = 0;
  int past_bits = 31;
};

// The check sees some rows only. So rows must not depend on each other, or else zeros must be
// neutral to the op.
constexpr Giant kGiants[] = {
    {TENON_OP_FILL, "-> [{0}] value=1", 1, 0, 32},
    {TENON_OP_COPY, "[{0}] -> [{0}]"},
    {TENON_OP_COPY, "[{0},67] -> [{0},67]", 67, kTransposed},
    {TENON_OP_ADD, "[{0}] [{0}]", 1, kInPlace | kOneInput},
    {TENON_OP_ADD, "[{0}] [{0}]", 1, kInPlace | kOneInput, 32},
    {TENON_OP_LT, "[{0}] [{0}]"},
    {TENON_OP_WHERE, "[{0}]:bool [{0}] [{0}]", 1, kInPlace},
    {TENON_OP_EXP, "[{0}]", 1, kInPlace},
    {TENON_OP_SGD_STEP, "[{0}] [{0}] lr=0.25 weight_decay=0 maximize=false", 1, kInPlace},
    {TENON_OP_REDUCE, "[{0}] dim=0 combiner=max"},
    {TENON_OP_REDUCE, "[{0},1027] dim=1 combiner=sum", 1027},
    {TENON_OP_ARGMAX, "[{0}] dim=0"},
    {TENON_OP_SCAN, "[{0}] dim=0 combiner=sum"},
    {TENON_OP_GATHER, "[{0}] [67]:index({0}) dim=0"},
    {TENON_OP_SCATTER, "[{0}] [67]:index({0}) [67] dim=0 combiner=sum"},
    {TENON_OP_SORT, "[{0},19] dim=1 descending=false", 19},
    {TENON_OP_SOFTMAX, "[{0},1027] dim=1", 1027},
    {TENON_OP_LAYER_NORM, "[{0},1027] [1027] [1027] eps=0.125", 1027},
    {TENON_OP_BATCH_NORM_INFERENCE, "[{0},3,1027] [3] [3] [3] [3]:positive eps=0.125", 3081},
    {TENON_OP_CROSS_ENTROPY, "[{0},1027] [{0}]:index(1027) ignore_index=-100", 1027},
    {TENON_OP_MATMUL, "[{0},16] [16,16]", 16},
    {TENON_OP_CONVOLUTION,
     "[{0},16,32,32] [16,16,1,1] - stride=(1,1) padding=(0,0) dilation=(1,1) groups=1", 16384},
    {TENON_OP_MAX_POOL,
     "[{0},16,32,32] kernel=(4,4) stride=(4,4) padding=(0,0) dilation=(1,1) ceil_mode=false",
     16384},
    {TENON_OP_ATTENTION,
     "[{0},2,4,64]:unit [{0},2,4,64]:unit [{0},2,4,64]:unit - scale=0.125 causal=false", 512,
     kOneInput}};

bool is_narrowest(const Scope& scope) {
  const Op& op = scope.op.op;
  TenonDTypes dtypes = scope.kernel.dtypes & scope.dtypes & op.dtypes;
  // Programs multiply matrices of floats, and those have code of their own.
  if (is_matrix_product(op) && (dtypes & TENON_DTYPES_FLOAT) != 0) {
    dtypes &= TENON_DTYPES_FLOAT;
  }
  for (const DType dtype :
       {kUInt8, kInt8, kBFloat16, kFloat16, kInt16, kFloat32, kInt32, kFloat64, kInt64}) {
    if (detail::contains(dtypes, dtype)) {
      return dtype == scope.dtype;
    }
  }
  return false;
}

Case case_of(const Variations& cases, const Giant& giant, int64_t rows) {
  const Op& op = cases.op;
  Case c = parse_sample(op, cases.dtype, fmt::format(fmt::runtime(giant.sample), rows));
  c = with_given_outputs(std::move(c));
  for (size_t i = 1; i < c.inputs.size() && (giant.flags & kOneInput) != 0; ++i) {
    c.inputs[i].alias = is_tensor(c.inputs[i].layout) ? std::optional(0) : std::nullopt;
  }
  const bool in_place =
      (giant.flags & kInPlace) != 0 && (cases.scope.kernel.flags & TENON_KERNEL_IN_PLACE) != 0;
  if (in_place) {
    c.outputs[0].layout = Layout::in_place;
    c.outputs[0].shares = c.inputs[0].dtype == c.dtype ? 0 : 1;
  }
  if ((giant.flags & kTransposed) != 0) {
    c.inputs[0].layout = Layout::transposed;
  }
  // Such sums are exact in any order.
  return combiner_of(op, c) == "sum" ? with_spread(std::move(c), Spread::coarse) : c;
}

}  // namespace

void add_giants(const Variations& cases) {
  const bool transposes = std::ranges::count(cases.scope.layouts, Layout::transposed) != 0;
  for (const Giant& giant : kGiants) {
    if (giant.op != cases.op.id || !is_narrowest(cases.scope) ||
        ((giant.flags & kTransposed) != 0 && !transposes)) {
      continue;
    }
    const int64_t rows = (int64_t{1} << giant.past_bits) / giant.row + (giant.row == 1 ? 131 : 11);
    const Case c = case_of(cases, giant, rows);
    const Shape& shape = (c.inputs.empty() ? c.outputs : c.inputs)[0].shape;
    // Merging its dimensions would undo the transpose.
    if (shape.size() <= cases.scope.kernel.max_rank) {
      cases.add(fmt::format("size{}", fmt::join(shape, "x")), at_level(Level::full, c));
    }
  }
}

}  // namespace tenon::conformance
