#include "checks/expectation.hpp"

#include <algorithm>
#include <cmath>

#include "cases/numerics.hpp"
#include "cases/samples.hpp"
#include "checks/guarded_memory.hpp"
#include "checks/values.hpp"
#include "checks/verdict.hpp"
#include "numerics/residuals.hpp"

namespace tenon::conformance {
namespace {

std::vector<const HostArray*> values_of(const HostOperands& operands) {
  std::vector<const HostArray*> all;
  for (const HostOperand& input : operands.inputs) {
    all.push_back(&input.values);
  }
  return all;
}

detail::JudgedCall judged_call(const Op& op, const Case& c, const HostOperands& operands) {
  const bool along_dim = op.has_kernels() && op.family == detail::Family::along_dim;
  return {.op = op,
          .dtype = c.dtype,
          .inputs = values_of(operands),
          .combiner = combiner_of(op, c),
          .line_dim = along_dim ? line_dim(c) : 0,
          .numerics = c.numerics,
          .reduced_entry = c.reduced_entry,
          .from_program = c.recorded != nullptr,
          .is_derivative = c.is_derivative(),
          .autocast = c.autocast()};
}

std::vector<HostArray> results_in(detail::Form form, const Oracle& oracle) {
  return form == detail::Form::wide ? oracle.wide_results() : oracle.magnitudes();
}

}  // namespace

Case as_judged(Case c, uint32_t inexact) {
  c.numerics &= inexact | ~kInexactKernels;
  c.reduced_entry &= (inexact & TENON_NUMERICS_REDUCED_PRECISION) != 0;
  return c;
}

bool may_overflow(const Op& op, const Case& c, const std::vector<HostArray>& results) {
  if (!c.declares(TENON_NUMERICS_NARROW_INT64)) {
    return false;
  }
  for (const HostArray& result : results) {
    for (int64_t i = 0; result.dtype == kInt64 && i < result.size(); ++i) {
      if (!fits_in_32_bits(result.load<int64_t>(i))) {
        return true;
      }
    }
  }
  // A result that fits may have come by way of one that does not.
  const bool has_steps = !op.has_kernels() || !selects(op, c) || op.id == TENON_OP_SHIFT_LEFT;
  return has_steps && std::ranges::any_of(c.inputs, [](const OperandSpec& input) {
           return !is_floating_point(input.dtype) && input.spread > Spread::coarse;
         });
}

std::vector<Expectation> expect_results(const Op& op, const Case& c, const HostOperands& operands,
                                        const Oracle& oracle, std::vector<HostArray> results) {
  const detail::JudgedCall call = judged_call(op, c, operands);
  std::vector<DType> dtypes;
  for (const HostArray& result : results) {
    dtypes.push_back(result.dtype);
  }
  const auto evaluate = [&](detail::Form form, const std::vector<const HostArray*>& values) {
    if (values == call.inputs) {
      return form == detail::Form::own ? std::move(results) : results_in(form, oracle);
    }
    std::vector<HostOperand> inputs = operands.inputs;
    for (size_t i = 0; i < inputs.size(); ++i) {
      inputs[i].values = *values[i];
    }
    Oracle other(op, c, inputs);
    return form == detail::Form::own ? other.results() : results_in(form, other);
  };
  std::vector<Expectation> all = detail::expect_results(call, dtypes, evaluate);
  for (Expectation& expected : all) {
    // The rule binds kernels. Without one, core may copy bools as bytes.
    expected.canonical_bools = c.tier == Tier::kernel || c.recorded != nullptr;
  }
  for (size_t i = 0; detail::is_factorisation(op) && i < all.size(); ++i) {
    all[i].unused = detail::holds_vectors(op, i) && AttrValues(op, c).get()[0].integer() == 0;
  }
  return all;
}

Expectation expect_derivative(const Op& op, const Case& c, const HostOperands& operands,
                              std::string name, DType dtype, HostArray values) {
  // A gradient may start in a coarser dtype than it ends in.
  const DType start = c.is_backward() ? operands.inputs.back().values.dtype : dtype;
  const DType coarsest = format_of(start).digits < format_of(dtype).digits ? start : dtype;
  return detail::expect_derivative(judged_call(op, c, operands), std::move(name), dtype, coarsest,
                                   std::move(values));
}

void compare(const Op& op, const HostOperands& operands, const Expectation& expected,
             const HostArray& got, const std::function<bool(const std::byte*)>& is_unwritten) {
  if (got.dtype != expected.dtype || got.shape != expected.values.shape) {
    reject("{} is {} {}, expected {} {}", expected.name, got.dtype, to_string(got.shape),
           expected.dtype, to_string(expected.values.shape));
  }
  if (expected.unused || (expected.bounds.empty() && got.bytes == expected.values.bytes)) {
    return;
  }
  const auto was_skipped = [&](int64_t i) { return is_unwritten && is_unwritten(got.address(i)); };
  int64_t first = -1;
  int64_t wrong = 0;
  for (int64_t i = got.size(); i-- > 0;) {
    // Poison is a NaN, so it must not pass for one.
    if (!is_acceptable(expected, got, i) || (std::isnan(got.real(i)) && was_skipped(i))) {
      first = i;
      ++wrong;
    }
  }
  if (wrong == 0) {
    return;
  }
  reject("{}: {} at {} {}, {} ({} of {} elements are wrong)",
         was_skipped(first) ? "KERNEL-2" : "KERNEL-1", expected.name,
         to_string(index_of(first, got.shape)),
         was_skipped(first) ? "was not written"
                            : "is " + got.show(first) + poison_note(got.dtype, got.address(first)),
         describe_expected(op, values_of(operands), expected, first), wrong, got.size());
}

void compare_factors(const Op& op, const Case& c, const HostOperands& operands,
                     std::span<const Expectation> expected, std::span<const HostArray> got) {
  const AttrValues attrs(op, c);
  const std::string flaw =
      detail::flaw_in_factors(judged_call(op, c, operands), attrs.get(), expected, got);
  if (!flaw.empty()) {
    reject("{}", flaw);
  }
}

}  // namespace tenon::conformance
