#include "fused/ranges.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "fused/range_ops.hpp"

namespace tenon::conformance {
namespace {

Range exactly(const HostArray& values) {
  return {values, values, std::vector<bool>(values.size()), nullptr};
}

/// A value from outside some loops, as a step inside them sees it.
Range repeated(const Range& range, int64_t size) {
  const int64_t times = size / range.low.size();
  if (times == 1) {
    return range;
  }
  Range result = exactly(HostArray(range.low.dtype, {size}));
  const size_t bytes = element_size(range.low.dtype);
  for (int64_t i = 0; i < size; ++i) {
    std::memcpy(result.low.address(i), range.low.address(i / times), bytes);
    std::memcpy(result.high.address(i), range.high.address(i / times), bytes);
    result.open[i] = range.open[i / times];
  }
  return result;
}

std::vector<int64_t> positions_of(const FusedKernel::Step& step, const Shape& loops) {
  std::vector<int64_t> positions = {step.fields.offset};
  for (size_t d = 0; d < loops.size(); ++d) {
    std::vector<int64_t> inner;
    inner.reserve(positions.size() * loops[d]);
    for (const int64_t start : positions) {
      for (int64_t i = 0; i < loops[d]; ++i) {
        inner.push_back(start + i * step.strides[d]);
      }
    }
    positions = std::move(inner);
  }
  return positions;
}

/// Of a CONSTANT, or of a POSITION or LOAD at these positions. A LOAD reads `array`.
HostArray leaf_values(const TenonStep& step, const std::vector<int64_t>& positions,
                      const HostArray* array) {
  HostArray values(static_cast<DType>(step.dtype), {std::ssize(positions)});
  for (int64_t i = 0; i < std::ssize(positions); ++i) {
    if (step.kind == TENON_STEP_CONSTANT) {
      const TenonAttr& value = step.value;
      values.set(i, value.kind == TENON_ATTR_FLOAT ? Scalar(value.as.f) : Scalar(value.as.i));
    } else if (step.kind == TENON_STEP_POSITION) {
      values.set(i, positions[i]);
    } else if (values.dtype == kBool) {
      values.set(i, *array->address(positions[i]) != std::byte{0});
    } else {
      std::memcpy(values.address(i), array->address(positions[i]), element_size(values.dtype));
    }
  }
  return values;
}

}  // namespace

bool Range::admits(const HostArray& got, int64_t i) const {
  if (open[i]) {
    return true;
  }
  if (one_op) {
    return is_acceptable(one_op->expected, got, i);
  }
  if (!is_floating_point(got.dtype)) {
    return std::memcmp(got.address(i), low.address(i), element_size(got.dtype)) == 0;
  }
  const double value = got.real(i);
  if (std::isnan(value) || std::isnan(low.real(i))) {
    return std::isnan(value) && std::isnan(low.real(i));
  }
  return !is_below(value, low.real(i)) && !is_below(high.real(i), value);
}

std::string Range::describe(int64_t i) const {
  if (one_op) {
    std::vector<const HostArray*> inputs;
    for (const HostArray& input : one_op->inputs) {
      inputs.push_back(&input);
    }
    return fmt::format("{} of {}", describe_expected(one_op->op, inputs, one_op->expected, i),
                       one_op->op.name);
  }
  return "expected " + low.show(i) + (low.show(i) != high.show(i) ? " to " + high.show(i) : "");
}

std::vector<PermittedStore> permitted_stores(const FusedKernel& kernel, const Arrays& arrays,
                                             uint32_t numerics) {
  const std::vector<int32_t> operands = operands_of(kernel);
  std::vector<PermittedStore> stores;
  std::vector<Range> values(kernel.steps.size());
  Shape loops;
  for (size_t at = 0; at < kernel.steps.size(); ++at) {
    const TenonStep& step = kernel.steps[at].fields;
    const int64_t size = element_count(loops);
    const auto arg = [&](size_t k) { return repeated(values[step.args[k]], size); };
    switch (step.kind) {
      case TENON_STEP_LOOP:
        loops.push_back(step.count);
        break;
      case TENON_STEP_END:
        loops.pop_back();
        break;
      case TENON_STEP_CONSTANT:
        values[at] = exactly(leaf_values(step, {0}, nullptr));
        break;
      case TENON_STEP_POSITION:
      case TENON_STEP_LOAD:
        values[at] = exactly(leaf_values(step, positions_of(kernel.steps[at], loops),
                                         &arrays[operands[step.operand]]));
        break;
      case TENON_STEP_STORE:
        stores.push_back({at, step.operand, loops, positions_of(kernel.steps[at], loops), arg(0)});
        break;
      case TENON_STEP_APPLY: {
        std::vector<Range> args;
        for (size_t k = 0; k < std::size(step.args) && step.args[k] >= 0; ++k) {
          args.push_back(arg(k));
        }
        values[at] =
            applied(*detail::find_op(step.op), static_cast<DType>(step.dtype), args, numerics);
        break;
      }
      case TENON_STEP_REDUCE: {
        const FusedKernel::Step& term = kernel.steps[step.args[0]];
        const Shape over(loops.begin() + kernel.steps[step.args[1]].fields.depth, loops.end());
        const bool drawn = term.fields.kind == TENON_STEP_LOAD && term.fields.depth == step.depth &&
                           std::ranges::count(term.strides, 0) == 0;
        values[at] = reduced(step.op, arg(0), element_count(over), drawn, numerics);
        break;
      }
      case TENON_STEP_RECALL:
        values[at] = arg(0);
        break;
    }
  }
  return stores;
}

}  // namespace tenon::conformance
