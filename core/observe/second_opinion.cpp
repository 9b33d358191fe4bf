#include "observe/second_opinion.hpp"

#include <algorithm>
#include <cmath>

#include "dispatch/dispatch.hpp"
#include "dispatch/observer.hpp"
#include "dispatch/transfer.hpp"
#include "numerics/residuals.hpp"

namespace tenon::detail {
namespace {

using Arrays = std::vector<const HostArray*>;

/// The dtype in which `other` works out the true result.
DType widest_float(const DeviceState& other, DType dtype) {
  const bool has_doubles = contains(other.info.dtypes, kFloat64);
  return has_doubles && is_floating_point(dtype) ? kFloat64 : widened(dtype);
}

/// The device's declarations that touch a kernel.
uint32_t numerics_in(const DeviceState& device, const Op& op, DType dtype) {
  return device.info.numerics & (inexact_in(op, dtype) | ~kInexactKernels);
}

Tensor placed(DeviceState& device, const HostArray& values) {
  Tensor tensor = allocate(device, values.dtype, values.shape);
  upload(tensor, values.bytes.data());
  return tensor;
}

HostArray in_form(const HostArray& values, Form form, DType wide) {
  HostArray doubles = widen(values, form == Form::magnitudes);
  if (doubles.dtype != kFloat64 || wide == kFloat64) {
    return doubles;
  }
  HostArray narrower(wide, values.shape);
  for (int64_t i = 0, size = values.size(); i < size; ++i) {
    narrower.set(i, doubles.real(i));
  }
  return narrower;
}

std::vector<HostArray> repeat(const Job& job, DeviceState& other, Form form, const Arrays& values) {
  const Call& call = job.call;
  const DType wide = widest_float(other, job.dtype);
  Operands operands(call);
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    if (call.in(i).defined()) {
      const Tensor input = form == Form::own ? placed(other, *values[i])
                                             : placed(other, in_form(*values[i], form, wide));
      operands.replace_input(i,
                             is_number(call.in(i)) ? expanded(input, call.out().sizes()) : input);
    }
  }
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    const Tensor& output = call.out(i);
    const bool widens = form != Form::own && output.is_floating_point();
    operands.replace_output(i, allocate(other, widens ? wide : output.dtype(), output.sizes()));
  }
  std::vector<Attr> attrs(call.attrs.begin(), call.attrs.end());
  for (Attr& attr : attrs) {
    if (form == Form::magnitudes && attr.kind() == TENON_ATTR_FLOAT) {
      attr = std::abs(attr.scalar().to<double>());
    }
  }
  operands.replace_attrs(attrs);
  execute_unobserved(operands.call());
  std::vector<HostArray> results;
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    HostArray result = values_of(operands.out(i));
    results.push_back(form == Form::own || wide == kFloat64 ? std::move(result) : widen(result));
  }
  return results;
}

JudgedCall judged_call(const Snapshot& snapshot, const TenonKernel& kernel, uint32_t of_other) {
  const Job& job = snapshot.job;
  const Op& op = job.call.op;
  JudgedCall judged{
      .op = op,
      .dtype = job.dtype,
      .line_dim = op.family == Family::along_dim ? static_cast<size_t>(job.call.integer(0)) : 0,
      .numerics = numerics_in(job.device, op, job.dtype) | of_other,
      .reduced_entry = (kernel.flags & TENON_KERNEL_REDUCED_PRECISION) != 0 &&
                       (inexact_in(op, job.dtype) & TENON_NUMERICS_REDUCED_PRECISION) != 0,
      .from_program = true};
  for (const HostArray& input : snapshot.inputs) {
    judged.inputs.push_back(&input);
  }
  for (size_t i = 0; i < op.attrs.size(); ++i) {
    if (op.attrs[i].type == "combiner") {
      judged.combiner = kCombinerNames.at(job.call.integer(i));
    }
  }
  return judged;
}

template <class Test>
bool any_element(const HostArray& values, TenonDTypes among, Test test) {
  for (int64_t i = 0, size = contains(among, values.dtype) ? values.size() : 0; i < size; ++i) {
    if (test(values.real(i))) {
      return true;
    }
  }
  return false;
}

/// Why two correct backends may disagree on this call without any bound. Empty if they may not.
std::string_view why_open(const Snapshot& snapshot, const JudgedCall& call,
                          const TenonKernel& kernel, uint32_t of_other) {
  const Op& op = call.op;
  if (op.id == TENON_OP_RANDOM_BITS && call.declares(TENON_NUMERICS_OWN_GENERATOR)) {
    return "a device has a generator of its own";
  }
  if (call.combiner == "replace" && (kernel.flags & TENON_KERNEL_NONDETERMINISTIC) != 0) {
    return "any update may win in a nondeterministic kernel";
  }
  const bool pads_or_masks = multiplies_factors(op) && !is_matrix_product(op);
  const bool other_flushes =
      (of_other & TENON_NUMERICS_FLUSHES_SUBNORMALS) != 0 && !call.only_moves();
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    const HostArray& input = *call.inputs[i];
    if (pads_or_masks && op.inputs[i].name != "mask" && op.inputs[i].name != "lse" &&
        any_element(input, dtypes::floating, [](double x) { return !std::isfinite(x); })) {
      return "padding or a mask may multiply a value that is not finite";
    }
    if (op.id == TENON_OP_FFT &&
        any_element(input, dtypes::floating, [](double x) { return !std::isfinite(x); })) {
      return "the transform of a value that is not finite may be anything";
    }
    if (other_flushes && any_element(input, dtypes::floating, [&](double x) {
          return x != 0 && std::abs(x) < format_of(input.dtype).smallest_normal();
        })) {
      return "the other backend flushes subnormal inputs";
    }
  }
  const auto is_wide = [](const HostArray& output) {
    return any_element(output, set_of(kInt64),
                       [](double x) { return x < INT32_MIN || x > INT32_MAX; });
  };
  if ((of_other & TENON_NUMERICS_NARROW_INT64) != 0 &&
      std::ranges::any_of(snapshot.outputs, is_wide)) {
    return "a result does not fit the other backend's int64";
  }
  return "";
}

/// The first wrong element. Empty if there is none.
std::string difference(const JudgedCall& call, const Expectation& expected, const HostArray& got,
                       bool other_flushes) {
  if (expected.bounds.empty() && got.bytes == expected.values.bytes) {
    return "";
  }
  const auto was_flushed = [&](int64_t i) {
    return other_flushes && is_floating_point(got.dtype) && expected.values.real(i) == 0 &&
           std::abs(got.real(i)) < format_of(got.dtype).smallest_normal();
  };
  int64_t first = -1;
  int64_t wrong = 0;
  for (int64_t i = got.size(); i-- > 0;) {
    if (!is_acceptable(expected, got, i) && !was_flushed(i)) {
      first = i;
      ++wrong;
    }
  }
  return wrong == 0
             ? ""
             : fmt::format("KERNEL-1: {} at {} is {}, {} ({} of {} elements are wrong)",
                           expected.name, IntArrayRef(index_of(first, got.shape)), got.show(first),
                           describe_expected(call.op, call.inputs, expected, first), wrong,
                           got.size());
}

/// Whether all zeros would pass for a result that is not.
bool hides_its_values(const Expectation& expected) {
  if (expected.bounds.empty()) {
    return false;
  }
  const auto exceeds = [&](double limit) {
    return any_element(expected.values, dtypes::floating,
                       [&](double x) { return std::abs(x) > limit; });
  };
  return exceeds(0) && !exceeds(std::ranges::min(expected.bounds));
}

}  // namespace

Opinion second_opinion(const Snapshot& snapshot, const TenonKernel& kernel, DeviceState& other) {
  using enum Opinion::Kind;
  const Job& job = snapshot.job;
  const DType wide = widest_float(other, job.dtype);
  const uint32_t of_other = numerics_in(other, job.call.op, wide);
  const JudgedCall call = judged_call(snapshot, kernel, of_other);
  if (const std::string_view why = why_open(snapshot, call, kernel, of_other); !why.empty()) {
    return {none, std::string(why)};
  }

  Opinion opinion;
  std::vector<DType> dtypes;
  for (const HostArray& output : snapshot.outputs) {
    dtypes.push_back(output.dtype);
  }
  const RouteProbe probe;
  try {
    opinion.expected = expect_results(call, dtypes, [&](Form form, const Arrays& values) {
      return repeat(job, other, form, values);
    });
  } catch (const IndexError& refusal) {
    return {differs, fmt::format("KERNEL-7: it succeeded, where {}", refusal.what())};
  } catch (const ZeroDivisionError& refusal) {
    return {differs, fmt::format("KERNEL-7: it succeeded, where {}", refusal.what())};
  } catch (const Error& error) {
    return {none, error.what()};
  }
  if (probe.route() == Route::host && &job.device == &host_device().state()) {
    return {none, "the other backend falls back to this one"};
  }

  // Unless the other works in more digits, it may be as far off to the other side.
  const bool both_err = wide == widened(job.dtype) || (of_other & kInexactKernels) != 0;
  for (size_t i = 0; i < dtypes.size() && opinion.text.empty(); ++i) {
    Expectation& expected = opinion.expected[i];
    for (double& bound : expected.bounds) {
      bound *= both_err ? 2 : 1;
    }
    expected.canonical_bools = true;
    opinion.text = difference(call, expected, snapshot.outputs[i],
                              (of_other & TENON_NUMERICS_FLUSHES_SUBNORMALS) != 0);
  }
  if (is_factorisation(call.op)) {
    opinion.text = flaw_in_factors(call, job.call.attrs, opinion.expected, snapshot.outputs);
  }
  if (opinion.text.empty() && std::ranges::all_of(opinion.expected, hides_its_values)) {
    return {none, "its inputs are so much larger than its results that any would pass"};
  }
  opinion.kind = opinion.text.empty() ? agrees : differs;
  return opinion;
}

}  // namespace tenon::detail
