#include "checks/oracle.hpp"

#include <cmath>
#include <tenon/tenon.hpp>

#include "cases/samples.hpp"
#include "checks/device_access.hpp"
#include "checks/verdict.hpp"
#include "dispatch/dispatch.hpp"

namespace tenon::conformance {
namespace {

std::vector<HostArray> download_all(const std::vector<Tensor>& tensors) {
  std::vector<HostArray> arrays;
  for (const Tensor& tensor : tensors) {
    arrays.push_back(download(tensor));
  }
  return arrays;
}

bool is_differentiable(const Tensor& input) {
  return input.defined() && !detail::is_number(input) && input.is_floating_point();
}

constexpr double kStep = 0x1p-24;

/// At a kink, such as a tie, any slope between the two sides will do.
void expect_slope(const std::string& what, double slope, double left, double right, double noise) {
  const double slack = 1e-5 * (1 + std::abs(slope)) + noise;
  if (slope < std::min(left, right) - slack || slope > std::max(left, right) + slack) {
    reject(
        "the fault is Tenon's, not the backend's: the oracle's {} is {}, but finite differences "
        "give {}",
        what, slope, (left + right) / 2);
  }
}

}  // namespace

detail::DeviceState& oracle_device() {
  static const Device device("reference");
  return device.state();
}

std::vector<Tensor> invoke(const Op& op, detail::Attrs attrs, std::span<const Tensor> inputs,
                           std::vector<Tensor> outputs) {
  const std::vector<detail::TensorRef> references(inputs.begin(), inputs.end());
  std::vector<Tensor*> targets;
  for (Tensor& output : outputs) {
    targets.push_back(&output);
  }
  detail::dispatch({op, references, attrs, targets});
  return outputs;
}

void require_grads(std::span<const Tensor> inputs) {
  for (const Tensor& input : inputs) {
    if (is_differentiable(input)) {
      input.requires_grad_();
    }
  }
}

std::vector<Tensor> gradients(const Tensor& result, std::span<const Tensor> inputs,
                              const Tensor& start) {
  std::vector<Tensor> wanted;
  std::ranges::copy_if(inputs, std::back_inserter(wanted), is_differentiable);
  const std::vector<Tensor> found = autograd::grad({result}, wanted, {start}, {}, false, true);
  std::vector<Tensor> all;
  auto next = found.begin();
  for (const Tensor& input : inputs) {
    all.push_back(is_differentiable(input) ? *next++ : Tensor());
  }
  return all;
}

Tensor tangent_of(const Op& op, detail::Attrs attrs, std::span<const Tensor> inputs,
                  std::vector<Tensor> outputs, std::span<const Tensor> tangents) {
  std::vector<size_t> varied;
  func::Tensors primals;
  func::Tensors directions;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (tangents[i].defined() && is_differentiable(inputs[i])) {
      varied.push_back(i);
      primals.push_back(inputs[i]);
      directions.push_back(tangents[i]);
    }
  }
  const auto first_result = [&](const func::Tensors& given) {
    func::Tensors all(inputs.begin(), inputs.end());
    for (size_t i = 0; i < varied.size(); ++i) {
      all[varied[i]] = given[i];
    }
    return invoke(op, attrs, all, outputs)[0];
  };
  return func::jvp(first_result, primals, directions).second[0];
}

TenonStatus status_of(const Error& error) {
  if (dynamic_cast<const IndexError*>(&error) != nullptr) {
    return TENON_BAD_INDEX;
  }
  return dynamic_cast<const ZeroDivisionError*>(&error) != nullptr ? TENON_DIVISION_BY_ZERO
                                                                   : TENON_FAILED;
}

std::vector<Tensor> Oracle::tensors(Form form) const {
  std::vector<Tensor> all;
  for (size_t i = 0; i < case_.inputs.size(); ++i) {
    const HostOperand& input = inputs_[i];
    if (input.layout == Layout::absent) {
      all.emplace_back();
      continue;
    }
    const HostArray values =
        form == Form::own ? input.values : widen(input.values, form == Form::magnitudes);
    const bool number = input.layout == Layout::number && case_.tier == Tier::op;
    all.push_back(number ? detail::make_number(values.at(0)) : upload(oracle_device(), values));
  }
  return all;
}

std::vector<Tensor> Oracle::outputs(Form form) const {
  std::vector<Tensor> all(case_.outputs.size());
  if (op_.needs_output) {
    const OperandSpec& spec = case_.outputs[0];
    const bool wide = form != Form::own && is_floating_point(spec.dtype);
    all[0] = detail::allocate(oracle_device(), wide ? kFloat64 : spec.dtype, spec.shape);
  }
  return all;
}

std::vector<Tensor> Oracle::run(Form form, std::span<const Tensor> inputs) const {
  const AttrValues attrs(op_, case_, form == Form::magnitudes);
  return invoke(op_, attrs.get(), inputs, outputs(form));
}

std::vector<HostArray> Oracle::results() {
  const AutocastGuard autocast(case_.autocast().value_or(kBFloat16), case_.autocast().has_value());
  const std::vector<Tensor> inputs = tensors(Form::own);
  const std::vector<Tensor> outputs = run(Form::own, inputs);
  gives_view_ = std::ranges::any_of(inputs, [&](const Tensor& input) {
    return input.defined() &&
           detail::impl(input).storage.get() == detail::impl(outputs[0]).storage.get();
  });
  return download_all(outputs);
}

std::vector<HostArray> Oracle::wide_results() const {
  return download_all(run(Form::wide, tensors(Form::wide)));
}

std::vector<HostArray> Oracle::magnitudes() const {
  return download_all(run(Form::magnitudes, tensors(Form::magnitudes)));
}

std::vector<std::optional<HostArray>> Oracle::wide_gradients(const HostArray& start) const {
  const std::vector<Tensor> inputs = tensors(Form::wide);
  require_grads(inputs);
  const Tensor result = run(Form::wide, inputs)[0];
  if (!result.requires_grad()) {
    inapplicable("the op is not differentiable");
  }
  const Tensor weights = upload(oracle_device(), result.dtype() == kFloat64 ? widen(start) : start);
  std::vector<std::optional<HostArray>> all;
  for (const Tensor& gradient : gradients(result, inputs, weights)) {
    all.push_back(gradient.defined() ? std::optional(download(gradient)) : std::nullopt);
  }
  return all;
}

void Oracle::check_by_differences(const HostArray& start,
                                  const std::vector<std::optional<HostArray>>& found) const {
  constexpr int64_t kProbes = 6;
  std::vector<Tensor> inputs = tensors(Form::wide);
  if (run(Form::wide, inputs)[0].dtype() != kFloat64) {
    return;
  }
  Random random(case_.seed, "differences");
  for (size_t i = 0; i < found.size(); ++i) {
    const Tensor original = inputs[i];
    for (int64_t probe = 0; found[i] && probe < std::min(kProbes, found[i]->size()); ++probe) {
      const int64_t element = random.below(found[i]->size());
      const auto result_at = [&](double step) {
        HostArray moved = widen(inputs_[i].values);
        moved.set(element, moved.real(element) + step);
        inputs[i] = upload(oracle_device(), moved);
        return download(run(Form::wide, inputs)[0]);
      };
      const std::array around = {result_at(-kStep), result_at(0), result_at(kStep)};
      double left = 0;
      double right = 0;
      double noise = 0;
      for (int64_t j = 0; j < start.size(); ++j) {
        left += start.real(j) * (around[1].real(j) - around[0].real(j)) / kStep;
        right += start.real(j) * (around[2].real(j) - around[1].real(j)) / kStep;
        noise += std::abs(start.real(j) * around[1].real(j)) * 0x1p-50 / kStep;
      }
      expect_slope(fmt::format("gradient by element {} of {}", element, inputs_[i].name),
                   found[i]->real(element), left, right, noise);
    }
    inputs[i] = original;
  }
}

void Oracle::check_against_gradients(std::span<const HostOperand> tangents,
                                     const HostArray& tangent, const HostArray& start,
                                     const std::vector<std::optional<HostArray>>& found) const {
  double scale = 0;
  const auto dot = [&](const HostArray& a, const HostArray& b) {
    double sum = 0;
    for (int64_t j = 0; j < a.size(); ++j) {
      sum += a.real(j) * b.real(j);
      scale += std::abs(a.real(j) * b.real(j));
    }
    return sum;
  };
  const double forward = dot(start, tangent);
  double backward = 0;
  for (size_t i = 0; i < found.size(); ++i) {
    if (const std::optional<HostArray>& gradient = found[i];
        gradient && tangents[i].layout != Layout::absent) {
      backward += dot(*gradient, tangents[i].values);
    }
  }
  if (tangent.dtype == kFloat64 && std::abs(forward - backward) > 1e-11 * (1 + scale)) {
    reject(
        "the fault is Tenon's, not the backend's: for the oracle, u . jvp(v) is {} but "
        "vjp(u) . v is {}",
        forward, backward);
  }
}

HostArray Oracle::wide_tangent(std::span<const HostOperand> tangents) const {
  const std::vector<Tensor> inputs = tensors(Form::wide);
  std::vector<Tensor> directions;
  for (const HostOperand& tangent : tangents) {
    directions.push_back(tangent.layout == Layout::absent
                             ? Tensor()
                             : upload(oracle_device(), widen(tangent.values)));
  }
  const AttrValues attrs(op_, case_);
  const Tensor found = tangent_of(op_, attrs.get(), inputs, outputs(Form::wide), directions);
  HostArray tangent = download(found);
  const HostArray start = make_gradient(case_, tangent).values;
  const std::vector<std::optional<HostArray>> by_input = wide_gradients(start);
  check_against_gradients(tangents, tangent, start, by_input);
  if (case_.dtype != kFloat32 || tangent.dtype != kFloat64) {
    return tangent;
  }
  const auto result_at = [&](double step) {
    std::vector<Tensor> moved = inputs;
    for (size_t i = 0; i < moved.size(); ++i) {
      // An op may hold an input constant, as batch norm does its running statistics.
      moved[i] =
          directions[i].defined() && by_input[i] ? inputs[i] + directions[i] * step : inputs[i];
    }
    return download(run(Form::wide, moved)[0]);
  };
  const std::array around = {result_at(-kStep), result_at(0), result_at(kStep)};
  for (int64_t j = 0; j < tangent.size(); ++j) {
    expect_slope(fmt::format("tangent at element {}", j), tangent.real(j),
                 (around[1].real(j) - around[0].real(j)) / kStep,
                 (around[2].real(j) - around[1].real(j)) / kStep,
                 std::abs(around[1].real(j)) * 0x1p-50 / kStep);
  }
  return tangent;
}

}  // namespace tenon::conformance
