#include <tenon/autocast.hpp>
#include <tenon/autograd.hpp>

#include "cases/numerics.hpp"
#include "cases/samples.hpp"
#include "checks/checks.hpp"
#include "checks/expectation.hpp"
#include "checks/kernel_watch.hpp"
#include "checks/own_generator.hpp"
#include "checks/scene.hpp"
#include "checks/verdict.hpp"
#include "dispatch/dispatch.hpp"

namespace tenon::conformance {
namespace {

/// Makes the call in the case's mode, and waits. Gives its results, in a backward case the
/// inputs' gradients, and in a tangent case the first result's tangent.
std::vector<Tensor> perform(DeviceState& device, const Op& op, const Case& c, const Scene& scene,
                            Reach& reach) {
  std::vector<Tensor> inputs;
  for (size_t i = 0; i < c.inputs.size(); ++i) {
    inputs.push_back(scene.input(i));
  }
  std::vector<Tensor> outputs;
  for (size_t i = 0; i < c.outputs.size(); ++i) {
    const OperandSpec& spec = c.outputs[i];
    outputs.push_back(spec.layout == Layout::in_place ? inputs[spec.shares] : scene.output(i));
  }
  if (c.is_backward() || c.mode == Mode::inference) {
    require_grads(inputs);
  }
  const AttrValues attrs(op, c);
  const InferenceMode inference(c.mode == Mode::inference);
  const AutocastGuard autocast(c.autocast().value_or(kBFloat16), c.autocast().has_value());
  const detail::RouteProbe probe;
  KernelWatch watch(op.id);
  const auto note_reach = [&] {
    reach = {probe.route(),      watch.any_ran, watch.own_ran,
             watch.own_declined, watch.inexact, watch.met_unfit_value};
  };
  try {
    std::vector<Tensor> tangents;
    for (size_t i = 0; i < inputs.size() && c.mode == Mode::tangent; ++i) {
      tangents.push_back(scene.input(inputs.size() + i));
    }
    outputs = c.mode == Mode::tangent
                  ? std::vector{tangent_of(op, attrs.get(), inputs, outputs, tangents)}
                  : invoke(op, attrs.get(), inputs, outputs);
    if (c.is_backward()) {
      outputs = gradients(outputs[0], inputs, scene.input(inputs.size()));
    }
    device.current_stream().synchronize();
    note_reach();
  } catch (const Error&) {
    note_reach();
    discard_failure(device);
    throw;
  }
  return outputs;
}

/// The backend must refuse what the oracle refuses. That is a pass only if the case meant it.
void check_refusal(const Op& op, const Case& c, HostOperands& operands, const Error& refusal,
                   Reach& reach) {
  Case plain = c;
  std::vector<HostArray> given;
  for (OperandSpec& output : plain.outputs) {
    output.layout = op.needs_output ? Layout::contiguous : Layout::fresh;
    given.emplace_back(output.dtype, output.shape);
  }
  operands.outputs = make_outputs(op, plain, operands.inputs, given);
  plain.mode = c.is_derivative() ? Mode::forward : c.mode;
  DeviceState& device = default_device().state();
  Scene scene(device, operands);
  try {
    perform(device, op, plain, scene, reach);
  } catch (const Error& error) {
    scene.check_untouched();
    if (!has_planted_value(c) || status_of(refusal) == TENON_FAILED) {
      inapplicable(refusal.what());
    }
    if (status_of(error) != status_of(refusal)) {
      reject("KERNEL-7: it failed with \"{}\", expected \"{}\"", error.what(), refusal.what());
    }
    return;
  }
  reject("{}the call succeeded, but the oracle refuses it: {}",
         has_planted_value(c) ? "KERNEL-7: " : "", refusal.what());
}

/// Whether a view exists depends on the strides, so the oracle gets the same ones.
bool oracle_refuses_layouts(const Op& op, const Case& c, const HostOperands& operands) {
  try {
    Reach ignored;
    perform(oracle_device(), op, c, Scene(oracle_device(), operands), ignored);
    return false;
  } catch (const Error&) {
    return true;
  }
}

/// What the oracle says of one of the tensors that perform() gives in a case of derivatives.
struct WideDerivative {
  std::string name;
  DType dtype;
  std::optional<HostArray> values;
};

/// Adds the gradient to start from, or the tangents, to the operands.
std::vector<WideDerivative> pose_derivatives(const Case& c, const Oracle& oracle,
                                             const HostArray& result, HostOperands& operands) {
  if (!is_floating_point(result.dtype)) {
    inapplicable("the op is not differentiable");
  }
  if (c.mode == Mode::tangent) {
    const std::vector<HostOperand> tangents = make_tangents(c, operands.inputs);
    operands.inputs.insert(operands.inputs.end(), tangents.begin(), tangents.end());
    return {{"the tangent", result.dtype, oracle.wide_tangent(tangents)}};
  }
  operands.inputs.push_back(make_gradient(c, result));
  const HostArray& start = operands.inputs.back().values;
  const std::vector<std::optional<HostArray>> wide = oracle.wide_gradients(start);
  if (c.mode == Mode::differences) {
    oracle.check_by_differences(start, wide);
  }
  std::vector<WideDerivative> all;
  for (size_t i = 0; i < wide.size(); ++i) {
    all.push_back(
        {"the gradient of " + operands.inputs[i].name, operands.inputs[i].values.dtype, wide[i]});
  }
  return all;
}

}  // namespace

void check_op(const Op& op, const Case& c, HostOperands& operands, Reach& reach) {
  DeviceState& device = default_device().state();
  if (c.mode == Mode::statistics) {
    const KernelWatch watch(op.id);
    const detail::RouteProbe probe;
    check_statistics(op, c);
    reach = {probe.route(), watch.any_ran, watch.own_ran};
    return;
  }
  operands.inputs = make_inputs(op, c);
  Oracle oracle(op, c, operands.inputs);
  std::vector<HostArray> results;
  try {
    results = oracle.results();
  } catch (const Error& refusal) {
    check_refusal(op, c, operands, refusal, reach);
    return;
  }
  for (const HostArray& result : results) {
    if (!detail::contains(device.info.dtypes, result.dtype)) {
      inapplicable("the device lacks the result's dtype");
    }
  }
  if (has_own_words(op, c)) {
    results = {own_words(op, c)};
  }
  operands.outputs = make_outputs(op, c, operands.inputs, results);
  const std::vector<WideDerivative> derivatives =
      c.is_derivative() ? pose_derivatives(c, oracle, results[0], operands)
                        : std::vector<WideDerivative>();

  Scene scene(device, operands);
  std::vector<Tensor> got;
  try {
    got = perform(device, op, c, scene, reach);
  } catch (const Error& error) {
    const bool unfit = reach.met_unfit_value;
    if (unfit && has_unfit_scalar(op, c)) {
      scene.check_untouched();
      return;
    }
    if ((unfit && may_overflow(op, c, results)) ||
        (oracle.gives_view() && oracle_refuses_layouts(op, c, operands))) {
      inapplicable(error.what());
    }
    throw;
  }
  // On the host a scalar needs no narrowing, but the result that comes back does.
  if (has_unfit_scalar(op, c) && reach.route != Route::host) {
    reject("KERNEL-1: the call succeeded, but its scalar does not fit the device's int64");
  }
  scene.check_untouched();

  const Case judged = as_judged(c, reach.inexact);
  if (judged.declares(TENON_NUMERICS_APPROXIMATE_FUNCTIONS) && !op.has_kernels() &&
      !c.inputs.empty() && c.inputs[0].spread != Spread::ordinary) {
    inapplicable("these values lie where an approximate quotient may be rounded either way");
  }
  std::vector<std::optional<Expectation>> expected;
  for (const auto& [name, dtype, values] : derivatives) {
    expected.push_back(
        values ? std::optional(expect_derivative(op, judged, operands, name, dtype, *values))
               : std::nullopt);
  }
  if (!c.is_derivative()) {
    std::ranges::move(expect_results(op, judged, operands, oracle, std::move(results)),
                      std::back_inserter(expected));
  }
  for (size_t i = 0; i < expected.size(); ++i) {
    if (!expected[i]) {
      continue;
    }
    if (!got[i].defined() || detail::impl(got[i]).device != &device) {
      reject("{} is missing, or on another device", expected[i]->name);
    }
    compare(op, operands, *expected[i], download(got[i]), [&](const std::byte* element) {
      return !c.is_derivative() && scene.is_unwritten(i, element);
    });
  }
  if (is_factorisation(op) && !c.is_derivative()) {
    std::vector<Expectation> wanted;
    std::vector<HostArray> factors;
    for (size_t i = 0; i < got.size(); ++i) {
      wanted.push_back(std::move(*expected[i]));
      factors.push_back(download(got[i]));
    }
    compare_factors(op, judged, operands, wanted, factors);
  }
}

}  // namespace tenon::conformance
